"""A directory of patches, as Kustomize components. Only files that we wrote are ever replaced."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from kubectl_vpa.output.terminal import clean
from kubectl_vpa.report.patches import Patch
from vpa.model.reference import Ref
from vpa.runtime.errors import FatalError

_MARK = "# Written by `vpa report --patches`, which replaces only files that start with this line."
_INDEX = "kustomization.yaml"
_OTHER_INDEXES = ("kustomization.yml", "Kustomization")
_LONGEST_STEM = 200


def write_patches(directory: Path, patches: list[Patch]) -> None:
    """Earlier patches stay listed: dropping one would send its workload back to its old size."""
    try:
        files = {_path(each.target): _text(each.body, each.comments) for each in patches}
        targets = {_path(each.target): each.target for each in patches}
        for path in directory.glob("*/*.yaml"):
            name = path.relative_to(directory)
            if name not in files and name.name != _INDEX and _is_ours(path):
                targets[name] = _target_of(path)
        files |= _indexes(dict(sorted(targets.items())))
        _refuse_strangers(directory, files)
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise FatalError(f"cannot write patches: {error.filename}: {error.strerror}") from None


def _path(target: Ref) -> Path:
    stem = f"{target.kind.lower()}-{target.name}"
    if len(stem) > _LONGEST_STEM:  # A name may be longer than a file's.
        stem = f"{stem[:_LONGEST_STEM]}-{hashlib.sha256(stem.encode()).hexdigest()[:12]}"
    return Path(target.namespace, f"{stem}.yaml")


def _indexes(targets: dict[Path, Ref]) -> dict[Path, str]:
    """One for everything, and one for each namespace that also fits manifests which name none."""
    lists: dict[Path, list[dict[str, Any]]] = {Path(_INDEX): []}
    for path, ref in targets.items():
        # Kustomize reads the name as a regular expression.
        target = {"kind": ref.kind, "name": ref.name.replace(".", r"\.")}
        placed = target | {"namespace": ref.namespace}
        lists[Path(_INDEX)].append({"path": path.as_posix(), "target": placed})
        lists.setdefault(path.with_name(_INDEX), []).append({"path": path.name, "target": target})
    head = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    return {path: _text(head | {"patches": entries}) for path, entries in lists.items()}


def _text(body: dict[str, Any], comments: Iterable[str] = ()) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    lines = [_MARK, *(f"# {clean(comment)}" for comment in comments)]
    return "\n".join([*lines, yaml.dump(body, Dumper=dumper, sort_keys=False)])


def _is_ours(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.read_bytes().startswith(_MARK.encode())


def _target_of(path: Path) -> Ref:
    try:
        body = yaml.safe_load(path.read_bytes())
        return Ref(body["metadata"]["namespace"], body["kind"], str(body["metadata"]["name"]))
    except (yaml.YAMLError, LookupError, TypeError):
        raise FatalError(f"{path} is no longer a patch; mend or delete it") from None


def _refuse_strangers(directory: Path, names: Iterable[Path]) -> None:
    for name in names:
        # Kustomize refuses a directory that has two indexes.
        rivals = map(name.with_name, _OTHER_INDEXES if name.name == _INDEX else ())
        for path in (directory / each for each in (name, *rivals)):
            if (path.exists() or path.is_symlink()) and not _is_ours(path):
                raise FatalError(
                    f"{path} is not from `vpa report`, so nothing was written; "
                    "give --patches a directory of its own"
                )
