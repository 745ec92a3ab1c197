"""A values file for each release. Its comments say whose each path is, for the next run."""

import re
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

from kubectl_vpa.report.files.directory import Directory, parsed
from kubectl_vpa.report.files.helm.paths import parse_keys
from kubectl_vpa.report.files.helm.releases import Release
from kubectl_vpa.report.files.helm.values import Size, values_of
from kubectl_vpa.report.words import count
from vpa.model.reference import Ref
from vpa.runtime.errors import FatalError

# A `Size` as text, and the comments below it.
_SIZE = re.compile(r"^# ([^/\s]+)/(\w+)/([^:\s]+):([^=\s]+)=(.+)\n((?:#   .*\n)*)", re.MULTILINE)
_NULLS = (
    "`null` removes only a limit that the chart has by default; "
    "if your own values set it, delete it there and the `null` here"
)


def write_values(root: Path, sizes: dict[Release, list[Size]]) -> list[str]:
    """Gives the notes for whoever ran it."""
    directory, files, notes = Directory(root, "--helm-values"), {}, []
    for release, new in sorted(sizes.items()):
        name = Path(release.namespace, f"{release.name}.yaml")
        earlier = directory.earlier(name.as_posix())
        old = _sizes_in(earlier[name], root / name) if name in earlier else []
        latest = {(each.workload, each.container): each for each in old}
        for size in new:
            key = size.workload, size.container
            if size.resources is None:
                latest.setdefault(key, size)
            else:
                latest[key] = size.after(latest.get(key))
        every = sorted(latest.values(), key=str)
        try:
            values = values_of(every)
        except ValueError as error:
            kept = f"; {root / name} stays as it is, so delete it to start anew" if old else ""
            notes.append(f"no values for release {release}: {error}{kept}")
            continue
        every = [each for each in every if each.resources is not None]
        if any(each.nulls for each in every):
            notes.append(f"{root / name}: {_NULLS}")
        comments = [line for s in every for line in (str(s), *(f"  {c}" for c in s.comments))]
        files[name] = directory.text([values], comments)
    directory.write(files)
    notes.append(f"wrote values for {count(len(files), 'release')} to {root}")
    if files:
        notes.append("give each to `helm upgrade` as its last -f, and check with `helm template`")
    return notes


def _sizes_in(text: str, path: Path) -> list[Size]:
    with suppress(ValueError, TypeError):
        values, sizes = parsed(text, path) or {}, []
        for namespace, kind, name, container, at, below in _SIZE.findall(text):
            keys, comments = (
                parse_keys(at.rstrip()),
                [line[4:].rstrip() for line in below.splitlines()],
            )
            with suppress(KeyError):  # Someone has dropped this size.
                resources = reduce(getitem, keys, values)
                sizes.append(Size(Ref(namespace, kind, name), container, keys, resources, comments))
        if values_of(sizes) == values and all(map(_is_sound, sizes)):
            return sizes
    raise FatalError(
        f"{path} holds more than the sizes that it lists, so nothing was written; mend or delete it"
    )


def _is_sound(size: Size) -> bool:
    sides = size.resources
    return isinstance(sides, dict) and all(
        isinstance(sides.get(side) or {}, dict) for side in ("requests", "limits")
    )
