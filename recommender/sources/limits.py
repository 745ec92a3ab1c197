"""Which memory limit a container had when it was killed, which resizes make a question.

Where that is in doubt, the lower one is blamed. If that is wrong the next kill corrects it,
whereas blaming the higher one would raise the advice, and then the limit, for ever.
"""

from typing import NamedTuple

from vpa.model.footprint import amount_in
from vpa.model.pod import Kill, Pod
from vpa.model.resources import MEMORY, Resources
from vpa.model.unconfirmed import UnconfirmedLimits, enforced

# A kill takes a moment to be counted, and it is dated by another clock than the raise.
_SLACK_SECONDS = 10.0


class Memory(NamedTuple):
    """In bytes; 0 where there is none."""

    request: int
    limit: int


class _Raise(NamedTuple):
    """The latest time at which a limit rose, and the least that the container had in that run."""

    at: float
    before: Memory
    running_since: float | None


class MemoryLimits:
    """Follows each container's memory limit through its resizes."""

    def __init__(self) -> None:
        self._unconfirmed = UnconfirmedLimits(writes_annotation=False)
        # By pod UID and container.
        self._raises: dict[str, dict[str, _Raise]] = {}

    def follow(self, old: Pod | None, new: Pod | None, *, now: float) -> None:
        same = old and new and old.uid == new.uid
        changed = (
            old and new and same and (old.actual is not new.actual or self._unconfirmed.of(old))
        )
        had = {c.name: self._of(old, c.name) for c in old.actual.lasting} if old and changed else {}
        self._unconfirmed.follow(old, new)
        if old and not same:
            self._raises.pop(old.uid, None)
        for container, before in had.items():
            if old and new and before.limit < self._of(new, container).limit:
                self._note_raise(old, container, before, now)

    def hit(self, old: Pod, new: Pod, container: str, kill: Kill) -> Memory:
        """For a kill that this change of the pod shows. Ask before the change is followed."""
        if kill.of_child:
            return self.lowest(old, container, since=kill.started_at)
        status = old.status_of(container)
        # A stopped container reports the size of its next run, so only `old` tells of this one.
        if status and status.running_since == kill.started_at:
            return self._of(old, container)
        return _lower(self._of(old, container), self._of(new, container))

    def lowest(self, pod: Pod, container: str, *, since: float) -> Memory:
        has, latest = self._of(pod, container), self._raises.get(pod.uid, {}).get(container)
        return _lower(has, latest.before) if latest and latest.at + _SLACK_SECONDS >= since else has

    def _note_raise(self, old: Pod, container: str, before: Memory, now: float) -> None:
        raises, status = self._raises.setdefault(old.uid, {}), old.status_of(container)
        running_since = status.running_since if status else None
        if (earlier := raises.get(container)) and earlier.running_since == running_since:
            before = _lower(before, earlier.before)
        raises[container] = _Raise(now, before, running_since)

    def _of(self, pod: Pod, name: str) -> Memory:
        container = pod.actual.container(name)
        has = enforced(container, self._unconfirmed.of(pod)) if container else Resources()
        return Memory(amount_in(has.requests, MEMORY), amount_in(has.limits, MEMORY))


def _lower(first: Memory, second: Memory) -> Memory:
    return min(first, second, key=lambda each: each.limit)
