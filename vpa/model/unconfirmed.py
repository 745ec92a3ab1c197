"""Limits that a node reports, but may not enforce.

A kubelet that takes a resize while the container is stopped, as it is in a crash loop, reports it
as done and leaves the pod's cgroup at the old limit. Only a resize of a running container, or a
new pod, sets that right. No one state of the pod shows this, so its changes are followed.
"""

from collections.abc import Mapping

from vpa.model.footprint import amount_in
from vpa.model.pod import UNCONFIRMED_ANNOTATION, Container, Pod, PodSpec, ResizeState
from vpa.model.resources import MEMORY, RESOURCES, Resources
from vpa.model.resources_json import dump_by_container, load_by_container

# By container: for each resource whose raised limit is in doubt, what it had before.
Unconfirmed = Mapping[str, Resources]
# A kubelet also refuses a lower limit when it does not know the usage, which shows nothing.
_IN_USE = "below current usage"


class UnconfirmedLimits:
    """Give `follow` every change of a pod.

    The updater keeps what it knows in an annotation, for whoever starts later. Others take each
    new value of that as the truth; the updater itself would only hear its own echo.
    """

    def __init__(self, *, writes_annotation: bool) -> None:
        self._writes_annotation = writes_annotation
        self._by_uid: dict[str, Unconfirmed] = {}

    def of(self, pod: Pod) -> Unconfirmed:
        return self._by_uid.get(pod.uid, {})

    def follow(self, old: Pod | None, new: Pod | None) -> None:
        known = self._by_uid.pop(old.uid, {}) if old else {}
        if new is None:
            return
        if old and old.uid != new.uid:
            old = None
        text = new.annotations.get(UNCONFIRMED_ANNOTATION, "")
        rewritten = old and text != old.annotations.get(UNCONFIRMED_ANNOTATION, "")
        if old is None or (rewritten and not self._writes_annotation):
            known = load_by_container(text)
        if (known or (old and old.actual is not new.actual)) and (
            known := unconfirmed_after(old or new, new, known)
        ):
            self._by_uid[new.uid] = known


def unconfirmed_after(old: Pod, new: Pod, known: Unconfirmed) -> Unconfirmed:
    confirmed = [name for name in RESOURCES if _is_confirmed(name, old, new, known)]
    return raised(old.actual, new.actual, known, but=confirmed)


def raised(old: PodSpec, new: PodSpec, known: Unconfirmed, *, but: list[str]) -> Unconfirmed:
    """The limits of `new` that are above what was last known to be enforced."""
    # A pod's cgroup follows its containers only if each has a limit, and the pod none of its own.
    bounded = [
        name
        for name in RESOURCES
        if name not in new.resources.limits
        and all(name in each.resources.limits for each in new.containers)
    ]
    found = {}
    for container in new.lasting:
        had, has = enforced(old.container(container.name) or container, known), container.resources
        names = [
            name
            for name in bounded
            if name not in but and 0 < amount_in(had.limits, name) < amount_in(has.limits, name)
        ]
        if names:
            found[container.name] = had.only(names)
    return found


def enforced(container: Container, unconfirmed: Unconfirmed) -> Resources:
    """What the container is known to have."""
    before = unconfirmed.get(container.name)
    return container.resources.updated(before) if before else container.resources


def annotation(unconfirmed: Unconfirmed) -> str | None:
    return dump_by_container(unconfirmed) if unconfirmed else None


def _is_confirmed(resource: str, old: Pod, new: Pod, known: Unconfirmed) -> bool:
    """Whether this change shows the pod's cgroup to be right, which is then so for all of it."""
    for has in new.actual.lasting:
        had = old.actual.container(has.name) or has
        if had.resources.amounts(resource) != has.resources.amounts(resource) and _was_running(
            has, resource, old, new
        ):
            return True
        # The node refuses a limit for being below the usage, so that has passed the old limit.
        if resource == MEMORY and new.resize is ResizeState.ERROR and _IN_USE in new.resize_message:
            sizes = enforced(has, known), (new.spec.container(has.name) or has).resources
            before, asked, now = (amount_in(s.limits, MEMORY) for s in (*sizes, has.resources))
            if before < asked < now:
                return True
    return False


def _was_running(container: Container, resource: str, old: Pod, new: Pod) -> bool:
    was, now = old.status_of(container.name), new.status_of(container.name)
    if was is None or now is None:
        return True  # It has yet to be created, and its pod's cgroup with it.
    if was.running_since is None:
        return False
    died = now.kill is not None and now.kill != was.kill and not now.kill.of_child
    restarted_for_it = resource in container.restarts_for and not died
    return now.running_since == was.running_since or restarted_for_it
