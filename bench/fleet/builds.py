"""What is measured: a source tree of Snug, or a folder of commands."""

import compileall
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.fleet import launcher
from vpa.sandbox import SandboxError

ROOT = Path(__file__).parents[2]
_SETTINGS = "import vpa.model.settings as s; print(*s.Settings.model_fields)"


@dataclass(frozen=True)
class Build:
    label: str
    folder: Path
    is_source: bool = True

    @property
    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.folder)} if self.is_source else {}

    def command(self, program: str) -> list[str | Path]:
        if self.is_source:
            return [sys.executable, "-P", launcher.__file__, program.partition("-")[0]]
        for name in (f"vpa-{program}", program):
            if (self.folder / name).is_file():
                return [(self.folder / name).absolute()]
        raise SandboxError(f"{self.folder} has neither vpa-{program} nor {program}")

    def knows(self, setting: str) -> bool:
        """Commands cannot be asked, and are given all."""
        return not self.is_source or setting.replace("-", "_") in self._settings

    @cached_property
    def _settings(self) -> list[str]:
        return _output([sys.executable, "-P", "-c", _SETTINGS], env=self.environment).split()


def source(label: str, folder: Path) -> Build:
    for package in launcher.PACKAGES:
        if not (folder / package).is_dir():
            raise SandboxError(f"{label} is no source tree of Snug: it has no {package}/")
        # Or compiling would count as the CPU and memory of a start.
        compileall.compile_dir(folder / package, quiet=2)
    return Build(label, folder.resolve())


def folder_or_revision(name: str, scratch: Path) -> Build:
    if Path(name).is_dir():
        return source(name, Path(name))
    archive = scratch / "build.tar"
    _output(["git", "-C", ROOT, "archive", f"--output={archive}", "--end-of-options", name])
    _output(["tar", "-xf", archive, "-C", scratch])
    return source(name, scratch)


def _output(command: list[str | Path], env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        raise SandboxError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
