"""A directory that a flag fills with YAML. Only files that the same flag wrote are replaced."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kubectl_vpa.output.terminal import clean
from vpa.runtime.errors import FatalError


def parsed(text: str, path: Path) -> Any:
    """A file of an earlier run, which someone may have edited."""
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise FatalError(
            f"{path}{where}: {cause}, so nothing was written; mend or delete it"
        ) from None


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
            found = ((path, self._ours(path)) for path in self.root.glob(pattern))
            return {path.relative_to(self.root): text for path, text in found if text}

    def write(self, files: Mapping[Path, str], *, rivals: Iterable[Path] = ()) -> None:
        """Nothing, if someone else's file has one of these names or a rival's."""
        with self._explained():
            for path in (self.root / name for name in (*files, *rivals)):
                if (path.exists() or path.is_symlink()) and not self._ours(path):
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

    def _ours(self, path: Path) -> str:
        """Its text; empty if it is someone else's."""
        if not path.is_file() or path.is_symlink():
            return ""
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        above, mark, _ = text.partition(self._mark)
        # A formatter may add the line that starts a document.
        if mark and above.strip() not in ("", "---"):
            raise FatalError(
                f'{path} has text above "# Written by", so nothing was written; '
                "delete that text, or move the file elsewhere"
            )
        return text if mark else ""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            what = self.flag.removeprefix("--")
            raise FatalError(f"cannot write {what}: {error.filename}: {error.strerror}") from None
