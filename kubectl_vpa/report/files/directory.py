"""A directory that a flag fills with YAML. Only files that the same flag wrote are replaced."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kubectl_vpa.output.terminal import clean
from vpa.runtime.errors import FatalError


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes text of several lines as a block, which a diff can show."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> Any:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


@dataclass(frozen=True, slots=True)
class Directory:
    """Names are relative to `root`."""

    root: Path
    flag: str

    def text(self, documents: Iterable[Any], comments: Iterable[str] = ()) -> str:
        lines = [self._mark, *(f"# {clean(comment)}" for comment in comments)]
        return "\n".join([*lines, yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False)])

    def earlier(self, pattern: str) -> dict[Path, str]:
        """What earlier runs wrote. To drop it would send workloads back to their old sizes."""
        with self._explained():
            return {
                path.relative_to(self.root): path.read_text(encoding="utf-8", errors="replace")
                for path in self.root.glob(pattern)
                if self._is_ours(path)
            }

    def write(self, files: Mapping[Path, str], *, rivals: Iterable[Path] = ()) -> None:
        """Nothing, if someone else's file has one of these names or a rival's."""
        with self._explained():
            for path in (self.root / name for name in (*files, *rivals)):
                if (path.exists() or path.is_symlink()) and not self._is_ours(path):
                    raise FatalError(
                        f"{path} is not from `vpa report {self.flag}`, so nothing was written; "
                        f"give {self.flag} a directory of its own"
                    )
            for name, text in files.items():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.root / name).write_text(text, encoding="utf-8")

    @property
    def _mark(self) -> str:
        return (
            f"# Written by `vpa report {self.flag}`, "
            "which replaces only files that start with this line."
        )

    def _is_ours(self, path: Path) -> bool:
        plain = path.is_file() and not path.is_symlink()
        return plain and path.read_bytes().startswith(self._mark.encode())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            what = self.flag.removeprefix("--")
            raise FatalError(f"cannot write {what}: {error.filename}: {error.strerror}") from None
