"""OOM kills, noticed as they happen and held for the next pass."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from recommender.history.oom import Oom
from recommender.sources.limits import MemoryLimits
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Cache
from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.node import decode_node
from vpa.model.node import Node
from vpa.model.pod import RESIZED_ANNOTATION, Kill, Pod
from vpa.model.quantity import parse_quantity
from vpa.model.resources import MEMORY

_MOST_WAITING = 10_000
# The kubelet reports a SystemOOM on its own schedule, a little before or after the pod's status.
_SAME_INCIDENT_SECONDS = 120.0
# The kernel goes from one victim to the next in less time than this.
_SAME_SHORTAGE_SECONDS = 15.0
_MOST_SKEW_SECONDS = 600.0


@dataclass(frozen=True, slots=True)
class OomKill:
    """An OOM kill, with the pod and the container that it hit."""

    # The record itself, since the pod may be gone by the next pass.
    pod: Pod
    container: str
    oom: Oom
    # False if it may have happened before this process began to watch.
    witnessed: bool


class _Involved(Wire):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class _WireEvent(Wire):
    metadata: Meta
    involved_object: _Involved
    last_timestamp: datetime | None = None


class Event(Struct, frozen=True, gc=False):
    """A Kubernetes Event, such as `Evicted` or `SystemOOM`."""

    namespace: str
    name: str
    about: _Involved
    created_at: float
    last_at: float
    annotations: dict[str, str]


def decode_event(raw: Raw | bytes) -> Event:
    wire = msgspec.json.decode(raw, type=_WireEvent)
    meta = wire.metadata
    last_at = wire.last_timestamp.timestamp() if wire.last_timestamp else meta.created_at
    about, annotations = wire.involved_object, meta.annotations or {}
    return Event(meta.namespace, meta.name, about, meta.created_at, last_at, annotations)


def new_kills(old: Pod | None, new: Pod) -> Iterator[tuple[str, Kill]]:
    """The kills that `new` shows and `old` did not, however the container's state moved on."""
    if old is None and RESIZED_ANNOTATION in new.annotations:
        return  # The limit that it has now need not be the one that it hit.
    known = {status.name: status.kill for status in old.statuses} if old else {}
    for status in new.statuses:
        if status.kill and status.kill != known.get(status.name):
            yield status.name, status.kill


def starved_containers(event: Event) -> Iterator[tuple[str, Oom]]:
    """The containers that an `Evicted` event blames for using too much memory."""
    names, usages, resources = (
        event.annotations.get(key, "").split(",")
        for key in ("offending_containers", "offending_containers_usage", "starved_resource")
    )
    if len(resources) == 1:
        resources *= len(names)
    if len(names) == len(usages) == len(resources):
        for name, usage, resource in zip(names, usages, resources, strict=True):
            try:
                if resource == MEMORY:
                    yield name, Oom(event.created_at, parse_quantity(usage).whole, evicted=True)
            except ValueError:
                continue


def ran_out(node: Node, at: float, kills: list[OomKill]) -> bool:
    """Whether the node is too small for all its victims of that moment to have met their limits.

    The pods' common cgroup may run out without any Event or condition.
    """
    limits = {
        (each.pod.uid, each.container): each.oom.limit_hit_bytes or math.inf
        for each in kills
        if abs(each.oom.at - at) <= _SAME_SHORTAGE_SECONDS
    }
    return 0 < node.allocatable.memory_bytes < sum(limits.values())


class OomWatcher:
    """Watches pods and Events for OOM kills."""

    def __init__(self, cluster: Cluster, pods: Cache[Pod]) -> None:
        self._pods = pods
        self._clock = cluster.clock
        self._limits = MemoryLimits()
        self._waiting: deque[OomKill] = deque(maxlen=_MOST_WAITING)
        self._evictions: deque[tuple[Event, bool]] = deque(maxlen=_MOST_WAITING)
        self._departed: dict[tuple[str, str], Pod] = {}
        telling_apart = "telling a node's OOM from a container's"
        self.nodes = cluster.watch(kinds.NODE, decode_node, scoped=False, needed_for=telling_apart)
        self._system_ooms = cluster.watch(
            kinds.EVENT,
            decode_event,
            fields="reason=SystemOOM",
            scoped=False,
            index=lambda event: event.about.name,
            needed_for=telling_apart,
        )
        self._events = cluster.watch(
            kinds.EVENT, decode_event, fields="reason=Evicted", needed_for="learning from evictions"
        )
        self._events.listen(self._on_eviction)
        pods.listen(self._on_pod)

    def drain(self) -> list[OomKill]:
        by_node = defaultdict(list)
        for killed in self._waiting:
            by_node[killed.pod.node].append(killed)
        kills = [self._blame(killed, by_node[killed.pod.node]) for killed in self._waiting]
        for event, witnessed in self._evictions:
            key = event.about.namespace, event.about.name
            if pod := self._pods.get(*key) or self._departed.get(key):
                kills += [OomKill(pod, *each, witnessed) for each in starved_containers(event)]
        self._waiting.clear()
        self._evictions.clear()
        self._departed.clear()
        return [self._dated(killed) for killed in kills]

    def note_child_kill(
        self, namespace: str, pod: str, container: str, *, since: float, at: float
    ) -> None:
        """A process was killed at some time in this span, and its container ran on."""
        # A StatefulSet's next pod has the same name.
        named = self._pods.get(namespace, pod), self._departed.get((namespace, pod))
        found = next((each for each in named if each and each.created_at <= at), None)
        status = found.status_of(container) if found else None
        if status and status.kill and since <= status.kill.finished_at <= at:
            return  # It was the container itself, which its status has told.
        if found and found.actual.container(container):
            oom = Oom(at, *self._limits.lowest(found, container, since=since), child=True)
            self._waiting.append(OomKill(found, container, oom, witnessed=True))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None:
            same, witnessed = (
                old if old and old.uid == new.uid else None,
                self._pods.synced.is_set(),
            )
            for container, kill in new_kills(same, new):
                if new.actual.container(container):
                    oom = Oom(
                        kill.finished_at, *self._limits.hit(same or new, new, container, kill)
                    )
                    self._waiting.append(OomKill(new, container, oom, witnessed))
        elif old is not None and len(self._departed) < _MOST_WAITING:
            self._departed[old.namespace, old.name] = old
        self._limits.follow(old, new, now=self._clock.now())

    def _on_eviction(self, old: Event | None, new: Event | None) -> None:
        if old is None and new is not None and new.about.kind == "Pod":
            self._evictions.append((new, self._events.synced.is_set()))

    def _dated(self, killed: OomKill) -> OomKill:
        """A node's clock may be wrong, and one sample from the far future outweighs all history."""
        now, at = self._clock.now(), killed.oom.at
        if at > now + _MOST_SKEW_SECONDS or (at <= 0 and killed.witnessed):
            return replace(killed, oom=replace(killed.oom, at=now))
        return killed

    def _blame(self, killed: OomKill, on_its_node: list[OomKill]) -> OomKill:
        """A container that was killed because its node ran out did not hit its own limit."""
        node, oom = self.nodes.get("", killed.pod.node), killed.oom
        reported = any(
            abs(at - oom.at) <= _SAME_INCIDENT_SECONDS
            for event in self._system_ooms.where(killed.pod.node)
            for at in (event.created_at, event.last_at)
        )
        if reported or (node and (node.memory_pressure or ran_out(node, oom.at, on_its_node))):
            oom = replace(oom, limit_hit_bytes=0)
        return OomKill(killed.pod, killed.container, oom, killed.witnessed)
