"""From patches to each release's values. A path is never guessed among several."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

from kubectl_vpa.report.files.helm.paths import (
    ANNOTATION,
    Keys,
    PathRule,
    format_keys,
    parse_annotation,
    path_for,
)
from kubectl_vpa.report.files.helm.releases import Member, Release, Releases
from kubectl_vpa.report.files.patches import Patch
from kubectl_vpa.report.words import count
from vpa.model.reference import Ref

_USUAL_PATH = ("resources",)
_ASSUMED = "This path is assumed, since the release has one container. --helm-path sets another."


class Size(NamedTuple):
    """One container's `resources`, and where its chart keeps them."""

    workload: Ref
    container: str
    keys: Keys
    # None for a container that has a path but no size.
    resources: Any
    comments: list[str]
    # The resources that the container has a limit for now.
    limited: Collection[str] = ()

    @property
    def nulls(self) -> list[str]:
        return [k for k, v in (self.resources.get("limits") or {}).items() if v is None]

    def after(self, earlier: "Size | None") -> "Size":
        """Without needless nulls: Helm leaves one that removes no default, and it reads as 0."""
        needed = {*self.limited, *(earlier.nulls if earlier else ())}
        limits = self.resources.get("limits", {}).items()
        sides = self.resources | {"limits": {k: v for k, v in limits if v or k in needed}}
        return self._replace(resources={side: each for side, each in sides.items() if each})

    def __str__(self) -> str:
        ref = self.workload
        return f"{ref.namespace}/{ref.kind}/{ref.name}:{self.container}={format_keys(self.keys)}"


def place(
    patches: list[Patch], releases: Releases, flags: list[PathRule]
) -> tuple[dict[Release, list[Size]], list[str]]:
    """The sizes of each release, and notes on those that have no place."""
    sizes: dict[Release, list[Size]] = {}
    notes = list(_unused(flags, releases))
    containers = Counter(m.release for m in releases.members.values() for _ in m.containers)
    for patch in patches:
        if not (member := releases.members.get(ref := patch.target)):
            continue
        try:
            annotated = parse_annotation(member.annotation)
        except ValueError as error:
            notes.append(f"no values for {ref}: {ANNOTATION}: {error}")
            continue
        release = member.release
        seen_whole = releases.complete and releases.namespace in ("", release.namespace)
        for container, resources in _resources_in(patch):
            keys, comments = path_for(ref, container, flags, annotated), patch.comments
            if not keys and seen_whole and containers[release] == 1:
                keys, comments = _USUAL_PATH, [*comments, _ASSUMED]
            if keys:
                limited = member.containers.get(container, ())
                size = Size(ref, container, keys, resources, comments, limited)
                sizes.setdefault(release, []).append(size)
                notes += (
                    f"init container {init} of {ref} may get the size of {container} too, if the "
                    f"chart gives both {format_keys(keys)}; check with `helm template`"
                    for init in member.alike.get(container, ())
                )
                continue
            where = "" if releases.namespace else f"{ref.namespace}/"
            notes.append(
                f"no values for container {container} of {ref}: release {release} "
                f"{'has' if containers[release] > 1 else 'may have'} other containers; add "
                f"--helm-path={where}{ref.kind.lower()}/{ref.name}:{container}=PATH, "
                "where PATH is like server.resources"
            )
    for ref, member in releases.members.items():
        if placed := sizes.get(member.release):
            placed += _without_size(ref, member, placed, flags)
    if others := [each.target for each in patches if each.target not in releases.members]:
        notes.append(
            f"no values for {count(len(others), 'workload')} in no Helm release, "
            f"such as {others[0]}"
        )
    return sizes, notes


def _without_size(
    ref: Ref, member: Member, placed: list[Size], flags: list[PathRule]
) -> list[Size]:
    annotated = []
    with suppress(ValueError):
        annotated = parse_annotation(member.annotation)
    sized = {each.container for each in placed if each.workload == ref}
    return [
        Size(ref, name, keys, None, [])
        for name in member.containers
        if name not in sized and (keys := path_for(ref, name, flags, annotated))
    ]


def values_of(sizes: Iterable[Size]) -> dict[str, Any]:
    """Raises ValueError if no one file can hold them all."""
    sizes = list(sizes)
    for one, other in combinations(sizes, 2):
        if one.resources is other.resources is None:
            continue
        shorter, longer = sorted((one.keys, other.keys), key=len)
        if shorter == longer and one.resources != other.resources:
            unsized = None in (one.resources, other.resources)
            cause = "only one has a size in this report" if unsized else "differ in size"
            raise ValueError(f"{one} and {other} share a path, but {cause}")
        if shorter != longer and longer[: len(shorter)] == shorter:
            raise ValueError(f"of {one} and {other}, one path lies inside the other")
    values: dict[str, Any] = {}
    for size in (each for each in sizes if each.resources is not None):
        parent = values
        for key in size.keys[:-1]:
            parent = parent.setdefault(key, {})
        parent[size.keys[-1]] = size.resources
    return values


def _unused(flags: list[PathRule], releases: Releases) -> Iterator[str]:
    every = [(ref, name) for ref, member in releases.members.items() for name in member.containers]
    for rule in flags:
        if not any(rule.fits(*each) for each in every):
            yield f"--helm-path={rule.text} matches no container of a Helm release"


def _resources_in(patch: Patch) -> Iterator[tuple[str, Any]]:
    spec = patch.body["spec"]
    pod = (spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec)["template"]["spec"]
    for entry in (*pod.get("initContainers", ()), *pod.get("containers", ())):
        if "resources" in entry:
            # Many a chart takes its values in place of a preset, so they must lack nothing.
            whole, own = patch.blocks.get(entry["name"], {}), entry["resources"]
            sides = {side: {**whole.get(side, {}), **each} for side, each in own.items()}
            yield entry["name"], {**whole, **sides}
