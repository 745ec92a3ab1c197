"""Events, with repeats folded into their count."""

import uuid
from collections import OrderedDict
from http import HTTPStatus
from typing import NamedTuple, Protocol

from vpa.kube.client import ApiError, Client, Patch
from vpa.kube.kinds import EVENT, Kind
from vpa.kube.reflector import Named
from vpa.model.times import format_instant
from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

_REMEMBERED = 4096
# The API server's default. After that there is no Event left to count a repeat on.
_LIFETIME_SECONDS = 3600.0
_LONGEST_MESSAGE = 1024


class Subject(Named, Protocol):
    """The object that an Event is about."""

    @property
    def uid(self) -> str: ...


class _Sent(NamedTuple):
    """The Event that a repeat is folded into."""

    name: str = ""
    times: int = 0
    at: float = 0.0


class Events:
    """Records Events, as client-go's EventRecorder does."""

    def __init__(self, client: Client, component: str, clock: Clock) -> None:
        self._client = client
        self._component = component
        self._clock = clock
        self._sent: OrderedDict[tuple[str, str, str], _Sent] = OrderedDict()

    async def emit(
        self, kind: Kind, subject: Subject, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """Best effort: what an Event reports has happened whether or not it is stored."""
        key = subject.uid, reason, message
        now = format_instant(self._clock.now())
        try:
            name, count, _ = self._sent.get(key, _Sent())
            if not (name and await self._repeat(subject.namespace, name, count + 1, now)):
                name, count = f"{subject.name[:230].rstrip('.-')}.{uuid.uuid4().hex[:16]}", 0
                event = {
                    "metadata": {"name": name},
                    "involvedObject": {
                        "apiVersion": kind.api_version,
                        "kind": kind.name,
                        "namespace": subject.namespace,
                        "name": subject.name,
                        "uid": subject.uid,
                    },
                    "type": "Warning" if warning else "Normal",
                    "reason": reason,
                    "message": message[:_LONGEST_MESSAGE],
                    "source": {"component": self._component},
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                    "count": 1,
                }
                await self._client.create(EVENT.path(subject.namespace), event)
        except ApiError as error:
            log.warning("Could not record an Event", reason=reason, cause=error)
            return
        self._sent[key] = _Sent(name, count + 1, self._clock.monotonic())
        self._sent.move_to_end(key)
        expired = self._clock.monotonic() - _LIFETIME_SECONDS
        while len(self._sent) > _REMEMBERED or next(iter(self._sent.values())).at < expired:
            self._sent.popitem(last=False)

    async def _repeat(self, namespace: str, name: str, count: int, now: str) -> bool:
        try:
            change = {"count": count, "lastTimestamp": now}
            await self._client.patch(EVENT.path(namespace, name), change, Patch.MERGE)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:  # It has expired.
                return False
            raise
        return True
