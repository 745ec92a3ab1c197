"""Finds the programs that the sandbox runs: on PATH, or else installed once from conda-forge."""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from vpa.sandbox.errors import SandboxError
from vpa.sandbox.processes import tail

INSTALLERS = ("micromamba", "mamba", "conda")


@dataclass(frozen=True, slots=True)
class Bundle:
    """Programs that come from one place, so that their versions fit together."""

    folder: str
    programs: tuple[str, ...]
    packages: tuple[str, ...]


_KUBERNETES = Bundle(
    folder="kubernetes-1.34",
    programs=("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"),
    packages=("etcd", "kubernetes-server=1.34", "kubernetes-client=1.34"),
)
_BUNDLES = (
    _KUBERNETES,
    Bundle(folder="prometheus", programs=("prometheus",), packages=("prometheus",)),
    Bundle(folder="helm", programs=("helm",), packages=("kubernetes-helm",)),
)
_BUNDLE_OF = {program: bundle for bundle in _BUNDLES for program in bundle.programs}
PROGRAMS = tuple(_BUNDLE_OF)


def find(program: str) -> Path:
    """Return the program's path, installing it first if need be."""
    if program == "kubectl":
        # The first kubectl on PATH may be a vendor's wrapper, or too old for this server.
        sibling = find("kube-apiserver").with_name(program)
        if sibling.exists():
            return sibling
    bundle = _BUNDLE_OF[program]
    on_path = {name: Path(path) for name in bundle.programs if (path := shutil.which(name))}
    if len(on_path) == len(bundle.programs):
        return on_path[program]
    return _installed(bundle) / "bin" / program


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "snug"


def _installed(bundle: Bundle) -> Path:
    cache = cache_directory()
    prefix = cache / bundle.folder
    # A conda environment cannot be moved into place, so a marker tells a finished one.
    marker = prefix / ".complete"
    if marker.exists():
        return prefix
    installer = _installer(bundle)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f"{bundle.folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install(bundle, prefix, installer, lock.fileno())
                marker.touch()
    except OSError as error:
        raise SandboxError(
            f"cannot install into {prefix}: {error}; set XDG_CACHE_HOME to a writable folder"
        ) from error
    return prefix


def _installer(bundle: Bundle) -> str:
    for name in INSTALLERS:
        if path := shutil.which(name):
            return path
    missing = ", ".join(name for name in bundle.programs if not shutil.which(name))
    raise SandboxError(
        f"the sandbox needs {missing} on PATH; or install micromamba, mamba or conda, "
        "and it fetches what it needs from conda-forge"
    )


def _install(bundle: Bundle, prefix: Path, installer: str, lock: int) -> None:
    packages = ", ".join(bundle.packages)
    print(f"Installing {packages} from conda-forge into {prefix} (once)", file=sys.stderr)
    command = [installer, "create", "--yes", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *bundle.packages]
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        # An installer that outlives this process keeps the lock until it is done.
        pass_fds=[lock],
    )
    if result.returncode or not all((prefix / "bin" / name).exists() for name in bundle.programs):
        raise SandboxError(f"{installer} could not install {packages}:\n{tail(result.stdout)}")
