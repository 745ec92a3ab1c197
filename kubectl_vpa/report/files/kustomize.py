"""A directory of patches, listed as Kustomize transformers and as components.

Kustomize runs an overlay's components first, then its own patches, prefix and namespace, and its
transformers last. So only a transformer is sure to have the last word.
"""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from kubectl_vpa.report.files.directory import Directory, parsed
from kubectl_vpa.report.files.patches import Patch
from kubectl_vpa.report.words import count
from vpa.model.reference import Ref
from vpa.runtime.errors import FatalError

_INDEX = "kustomization.yaml"
# Kustomize refuses a directory that has two indexes.
_OTHER_INDEXES = ("kustomization.yml", "Kustomization")
# No namespace has this name. It is a directory, since an overlay may list no file outside its own.
_TRANSFORMERS = "_transformers"
_LONGEST_STEM = 200
_WEAKNESS = "under `components:` they lose to an overlay's own patches, and miss what it renames"


class _File(NamedTuple):
    target: Ref
    text: str


class _Listed(NamedTuple):
    """A patch as an index has it."""

    path: Path
    selector: dict[str, str]
    file: _File


def write_patches(root: Path, patches: list[Patch]) -> list[str]:
    """Gives the notes for whoever ran it."""
    directory = Directory(root, "--patches")
    found = {
        _path(each.target): _File(each.target, directory.text([each.body], each.comments))
        for each in patches
    }
    earlier = directory.earlier("[!_]*/*.yaml")
    for name, text in earlier.items():
        if name not in found and name.name != _INDEX:
            found[name] = _File(_target_of(text, root / name), text)
    files = {name: each.text for name, each in found.items()}
    # A namespace whose last patch was deleted must lose the copy too.
    folders: dict[Path, list[_Listed]] = {name.parent: [] for name in earlier}
    for folder, listed in (folders | _by_folder(found)).items():
        files |= {folder / name: text for name, text in _indexes(listed, directory).items()}
    indexes = [name for name in files if name.name == _INDEX]
    directory.write(files, rivals=[n.with_name(other) for n in indexes for other in _OTHER_INDEXES])
    return [
        f"wrote patches for {count(len(patches), 'workload')} to {root}",
        f"list {root / _TRANSFORMERS} under `transformers:`; {_WEAKNESS}",
    ]


def _path(target: Ref) -> Path:
    stem = f"{target.kind.lower()}-{target.name}"
    if len(stem) > _LONGEST_STEM:  # A name may be longer than a file's.
        stem = f"{stem[:_LONGEST_STEM]}-{hashlib.sha256(stem.encode()).hexdigest()[:12]}"
    return Path(target.namespace, f"{stem}.yaml")


def _by_folder(found: dict[Path, _File]) -> dict[Path, list[_Listed]]:
    """One for everything, and one for each namespace that also fits manifests which name none."""
    lists: dict[Path, list[_Listed]] = {Path(): []}
    for path, file in sorted(found.items()):
        # Kustomize reads the name as a regular expression.
        selector = {"kind": file.target.kind, "name": file.target.name.replace(".", r"\.")}
        lists[Path()].append(_Listed(path, selector | {"namespace": file.target.namespace}, file))
        lists.setdefault(path.parent, []).append(_Listed(Path(path.name), selector, file))
    return lists


def _indexes(listed: list[_Listed], directory: Directory) -> dict[Path, str]:
    group, copies = "kustomize.config.k8s.io", "patches.yml"
    entries = [{"path": each.path.as_posix(), "target": each.selector} for each in listed]
    component = {"apiVersion": f"{group}/v1alpha1", "kind": "Component", "patches": entries}
    index = {"apiVersion": f"{group}/v1beta1", "kind": "Kustomization", "resources": [copies]}
    advice = [
        f"List {_TRANSFORMERS}, beside this file, under `transformers:` to apply these patches;",
        f"{_WEAKNESS}.",
    ]
    return {
        Path(_INDEX): directory.text([component], advice),
        Path(_TRANSFORMERS, _INDEX): directory.text([index]),
        Path(_TRANSFORMERS, copies): directory.text(
            map(_transformer, listed), ["Each run copies the patches here. Review those instead."]
        ),
    }


def _transformer(listed: _Listed) -> dict[str, Any]:
    """With the patch in it, because a path would be read from the overlay's directory."""
    ref = listed.file.target
    return {
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": f"{ref.namespace}.{ref.kind.lower()}.{ref.name}"},
        "target": listed.selector,
        "patch": listed.file.text.partition("\n")[2],
    }


def _target_of(text: str, path: Path) -> Ref:
    try:
        body = parsed(text, path)
        meta = body["metadata"]
        return Ref(str(meta["namespace"]), str(body["kind"]), str(meta["name"]))
    except (LookupError, TypeError):
        raise FatalError(f"{path} is no longer a patch; mend or delete it") from None
