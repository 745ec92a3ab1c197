"""Custom workload kinds, read through their scale subresource."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from vpa.kube.client import ApiError, Client
from vpa.kube.kinds import Kind
from vpa.kube.wire.workload import decode_scale
from vpa.model.reference import Ref
from vpa.model.workload import Workload
from vpa.runtime.clock import Clock
from vpa.runtime.workers import for_each

_TRUSTED_SECONDS = 60.0
_RETRY_SECONDS = 5.0
_DISCOVERY_SECONDS = 300.0
_UNUSED_SECONDS = 3600.0
_DEADLINE_SECONDS = 5.0
_WORKERS = 20


class _Version(Struct, rename="camel"):
    group_version: str


class _Resource(Struct):
    name: str
    kind: str


class _Discovery(Struct):
    versions: list[_Version] = []
    resources: list[_Resource] = []


@dataclass(frozen=True, slots=True)
class _Reading:
    """The last answer for one scale subresource."""

    at: float
    workload: Workload | None
    error: str = ""


class Scales:
    """A scale cannot be watched, so it is read when needed and believed for a while."""

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._readings: dict[Ref, _Reading] = {}
        self._kinds: dict[tuple[str, str], tuple[float, Kind]] = {}

    def get(self, ref: Ref) -> Workload | None:
        reading = self._readings.get(ref)
        return reading.workload if reading else None

    def error(self, ref: Ref) -> str:
        reading = self._readings.get(ref)
        return reading.error if reading else ""

    async def refresh(self, refs: set[Ref], *, force: bool = False) -> None:
        now = self._clock.monotonic()
        due = [ref for ref in refs if force or self._expired(ref, now)]
        if due:
            await for_each(due, self._read, workers=_WORKERS)
            self._readings = {
                ref: each for ref, each in self._readings.items() if now - each.at < _UNUSED_SECONDS
            }

    def _expired(self, ref: Ref, now: float) -> bool:
        reading = self._readings.get(ref)
        if reading is None:
            return True
        return now - reading.at > (_RETRY_SECONDS if reading.error else _TRUSTED_SECONDS)

    async def _read(self, ref: Ref) -> None:
        workload, problem = None, ""
        try:
            path = (await self._kind_of(ref)).path(ref.namespace, ref.name, "scale")
            workload = decode_scale(ref, await self._client.get(path, timeout=_DEADLINE_SECONDS))
        except ApiError as error:
            workload = self.get(ref) if error.transient else None
            problem = error.message or str(error)
        except (msgspec.DecodeError, ValueError) as error:
            problem = str(error)
        self._readings[ref] = _Reading(self._clock.monotonic(), workload, problem)

    async def _kind_of(self, ref: Ref) -> Kind:
        now = self._clock.monotonic()
        found_at, kind = self._kinds.get((ref.group, ref.kind), (0.0, None))
        if kind and now - found_at < _DISCOVERY_SECONDS:
            return kind
        # Versions are listed best first. The one in the reference may no longer be served.
        for version in (await self._discover(ref.group)).versions if ref.group else ():
            for resource in (await self._discover(version.group_version)).resources:
                if resource.kind == ref.kind and "/" not in resource.name:
                    kind = Kind(ref.kind, version.group_version, resource.name)
                    self._kinds[ref.group, ref.kind] = now, kind
                    return kind
        raise ValueError(f'no matches for kind "{ref.kind}" in group "{ref.group}"')

    async def _discover(self, under: str) -> _Discovery:
        if not all(part.replace(".", "").replace("-", "").isalnum() for part in under.split("/")):
            raise ValueError(f"{under!r} is not an API group")
        body = await self._client.get(f"/apis/{under}", timeout=_DEADLINE_SECONDS)
        return msgspec.json.decode(body, type=_Discovery)
