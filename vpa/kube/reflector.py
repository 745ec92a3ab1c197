"""A local copy of all objects of a kind, kept by a paged list and a watch."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, Generic, Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct

from vpa.kube.client import ApiError, Client, Params
from vpa.kube.kinds import CHECKPOINT, VPA, Kind
from vpa.kube.permission import Permission
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.workers import in_slices

log = Logger(__name__)

Key = tuple[str, str]  # Namespace and name.

# Several kinds are listed at once, and each page is held whole: 12 KB an object adds up.
PAGE_SIZE = 250
_OBJECTS_A_SLICE = 25
# What has worked is not given up at once, since a restarting API server refuses everything. If
# all permissions are gone, the other watches show that when they end, which is within a minute.
_PATIENCE_SECONDS: dict[int, float] = {HTTPStatus.FORBIDDEN: 60, HTTPStatus.NOT_FOUND: 5}


class Waits(Struct, frozen=True):
    """How soon the caches notice what no watch can tell them."""

    # A CRD that has been installed.
    discovery_seconds: float = 30.0
    # An API server that is back.
    longest_pause_seconds: float = 8.0


class Named(Protocol):
    """A record that a `Cache` can hold."""

    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)


class _Meta(Struct, rename="camel"):
    namespace: str = ""
    name: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Object(Struct):
    metadata: _Meta


class Page(Struct):
    """One response of a paged list."""

    metadata: _Meta = msgspec.field(default_factory=_Meta)
    # Raw, so that one bad object cannot sink its page.
    items: list[Raw] | None = None


class _WatchEvent(Struct):
    type: str
    object: Raw


_decode_object = msgspec.json.Decoder(_Object).decode
_decode_event = msgspec.json.Decoder(_WatchEvent).decode


async def pages(client: Client, path: str, params: Params = None) -> AsyncIterator[Page]:
    """The API server prepares the next page while the caller works through this one."""
    query = {**(params or {}), "limit": str(PAGE_SIZE)}
    page = await _page(client, path, query)
    while token := page.metadata.next_page:
        following = asyncio.create_task(_page(client, path, query | {"continue": token}))
        try:
            yield page
            page = await following
        finally:
            following.cancel()
    yield page


async def _page(client: Client, path: str, query: Params) -> Page:
    try:
        return msgspec.json.decode(await client.get(path, query), type=Page)
    except msgspec.DecodeError as error:
        raise ApiError(0, f"the answer to GET {path} is not a list: {error}") from None


class Cache(Generic[T]):
    """Holds what `decode` makes of each object; None means that it is of no interest.

    A cache that names what it is `needed_for` is optional: while its kind is forbidden or not
    installed it stays empty. Any other cache refuses to start in that case. A refusal says
    nothing about the kind while the cache of a kind that is never optional, `control`, fails too.
    """

    # The server ends each watch after about this long. One that outlives it is half open.
    watch_seconds = 50.0

    def __init__(
        self,
        client: Client,
        kind: Kind,
        decode: Callable[[Raw], T | None],
        *,
        namespace: str = "",
        params: Params = None,
        index: Callable[[T], Hashable] | None = None,
        needed_for: str = "",
        control: "Cache[Any] | None" = None,
        clock: Clock | None = None,
        waits: Waits | None = None,
    ) -> None:
        self.kind = kind
        self.synced = asyncio.Event()
        self.needed_for = needed_for
        self.available = True
        self.forbidden = False  # It has had to do without for lack of a permission, and said so.
        self.current = False  # False from a failure until the watch is open again.
        self._control = control
        self._client = client
        self._decode = decode
        self._path = kind.path(namespace)
        self._params = dict(params or {})
        self._index_of = index
        self._clock = clock or Clock()
        self._waits = waits or Waits()
        # By namespace and then by name, and by `id`: a Key for each would take more memory.
        self._items: dict[str, dict[str, T]] = {}
        self._index: dict[Hashable, dict[int, T]] = {}
        self._count = 0
        self._listeners: list[Callable[[T | None, T | None], None]] = []
        self._version = ""
        self._failures = 0  # Since a watch last worked.
        self._refused_since = math.inf  # With no other failure in between.
        self._hurried = False  # Whether a pause was skipped, since a watch last worked.
        self._warned = False
        self._permission = Permission(
            f"list and watch {kind}", needed_for=needed_for, clock=self._clock
        )

    def __iter__(self) -> Iterator[T]:
        """Iterate over a snapshot, so that the caller may await on the way."""
        return iter([each for own in self._items.values() for each in own.values()])

    def __len__(self) -> int:
        return self._count

    def get(self, namespace: str, name: str) -> T | None:
        own = self._items.get(namespace)
        return own.get(name) if own else None

    def where(self, value: Hashable) -> list[T]:
        """The objects for which `index` gave this value."""
        found = self._index.get(value)
        return list(found.values()) if found else []

    def listen(self, listener: Callable[[T | None, T | None], None]) -> None:
        """Call `listener(old, new)` on each change, with None for an absent side."""
        self._listeners.append(listener)

    @contextmanager
    def listening(self, listener: Callable[[T | None, T | None], None]) -> Iterator[None]:
        """`listen`, until the block ends."""
        self.listen(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def put(self, raw: Raw) -> Key:
        """Take in one object as the API server wrote it."""
        try:
            record = self._decode(raw)
        except Exception as error:  # Whatever it is, one object must not end the program.
            record = None
            log.warning("Skipping an unreadable object", object=self._path_of(raw), cause=error)
        key = _key_of(raw) if record is None else (record.namespace, record.name)
        self.store(key, record)
        return key

    def remove(self, key: Key) -> None:
        self.store(key, None)

    async def run(self) -> None:
        while True:
            try:
                if not self._version:
                    await self.fill()
                await self._watch()
            except ApiError as error:
                self._failures += 1
                await self._clock.sleep(self._recover(error))

    async def fill(self) -> None:
        """List once, or raise ApiError. A command that reads and exits needs no more."""
        gone = {namespace: set(own) for namespace, own in self._items.items()}
        async for page in pages(self._client, self._path, self._params):
            async for some in in_slices(page.items or (), _OBJECTS_A_SLICE):
                for namespace, name in map(self.put, some):
                    if namespace in gone:
                        gone[namespace].discard(name)
        self._remove_all(gone)
        self._version = page.metadata.resource_version
        self.available = self.current = True
        self.synced.set()

    async def _watch(self) -> None:
        seconds = self.watch_seconds * random.uniform(0.8, 1)
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(max(1, round(seconds))),
        }
        opened_at = self._clock.monotonic()
        async with self._client.stream(self._path, params, timeout=seconds * 1.2) as lines:
            self.current, self._refused_since = True, math.inf
            self._permission.note_success()
            async for line in lines:
                self._on_line(line)
                self._failures, self._warned, self._hurried = 0, False, False
        self._failures, self._warned, self._hurried = 0, False, False
        if self._clock.monotonic() - opened_at < 1:
            await self._clock.sleep(1)  # Do not spin on a server that hangs up at once.

    def _on_line(self, line: bytes) -> None:
        try:
            event = _decode_event(line)
            if event.type == "ERROR":
                raise ApiError.from_body(bytes(event.object))
            meta = _decode_object(event.object).metadata
        except msgspec.DecodeError as error:
            # There is no telling what was missed.
            raise ApiError(HTTPStatus.GONE, f"unreadable watch event: {error}") from None
        if event.type != "BOOKMARK":
            # A deletion carries the object's last state, which listeners may not have seen.
            key = self.put(event.object)
            if event.type == "DELETED":
                self.remove(key)
        self._version = meta.resource_version

    def _recover(self, error: ApiError) -> float:
        """Get ready to try again, and say how long to pause first."""
        absent = error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
        self.current = False
        # 504 is how a server that was restored from a backup says that our version is too new.
        if absent or error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
            self._version = ""
        now = self._clock.monotonic()
        telling = absent and (self._control is None or self._control.current)
        self._refused_since = min(self._refused_since, now) if telling else math.inf
        in_use = self.available and self.synced.is_set()
        lasting = now - self._refused_since >= _PATIENCE_SECONDS.get(error.status, math.inf)
        if absent and self.needed_for and (lasting or not in_use):
            self._do_without(error)
            return self._permission.pause
        if not self.synced.is_set() and (absent or error.status == HTTPStatus.UNAUTHORIZED):
            raise FatalError(explain_refusal(self.kind, error))
        if error.status == HTTPStatus.GONE and not self._hurried:
            # The server is back, so the pause that its outage built up would only keep us stale.
            # Just once, or a server that answers every watch with 410 would be listed to death.
            self._hurried, self._failures = True, 1
            return 0.0
        routine = error.status == HTTPStatus.GONE or (absent and self.needed_for)
        if not (self._warned or routine):
            self._warned = True
            log.warning("Cannot watch, retrying", kind=self.kind, cause=error)
        pause = min(self._waits.longest_pause_seconds, 0.1 * 2.0 ** min(self._failures, 10))
        return pause * random.uniform(0.5, 1)

    def _do_without(self, error: ApiError) -> None:
        self.forbidden = error.status == HTTPStatus.FORBIDDEN
        self._permission.note_denial(quietly=not self.forbidden)
        self._remove_all(self._items)
        self.available, self.current = False, True
        self.synced.set()

    def _remove_all(self, names: Mapping[str, Iterable[str]]) -> None:
        for key in [(namespace, name) for namespace, own in names.items() for name in own]:
            self.remove(key)

    def _path_of(self, raw: Raw) -> str:
        return self.kind.path(*_key_of(raw))

    def store(self, key: Key, new: T | None) -> None:
        """Take in a record that has been decoded already; None removes it."""
        namespace, name = key
        old = self.get(namespace, name)
        if new == old:  # As in most of a relist, and whenever a field changes that we do not read.
            return
        if new is None:
            _drop(self._items, namespace, name)
        else:
            self._items.setdefault(namespace, {})[name] = new
        self._count += (new is not None) - (old is not None)
        if self._index_of:
            if old is not None:
                _drop(self._index, self._index_of(old), id(old))
            if new is not None:
                self._index.setdefault(self._index_of(new), {})[id(new)] = new
        for listener in self._listeners:
            with log.containing("Failed to follow a change", kind=self.kind, name=name):
                listener(old, new)


def explain_refusal(kind: Kind, error: ApiError) -> str:
    if error.status == HTTPStatus.UNAUTHORIZED:
        return "the API server refused our credentials; check the token or its plugin"
    if error.status == HTTPStatus.FORBIDDEN:
        return f"not allowed to read {kind}; grant get, list and watch on them"
    fix = "install the CRDs with `kubectl apply -f crds/`"
    if kind not in (VPA, CHECKPOINT):
        fix = "check that the address is a Kubernetes API server's"
    return f"the cluster does not serve {kind}; {fix}"


def _drop(groups: dict[Any, dict[Any, T]], group: Hashable, member: Hashable) -> None:
    del groups[group][member]
    if not groups[group]:
        del groups[group]


def _key_of(raw: Raw) -> Key:
    try:
        meta = _decode_object(raw).metadata
    except msgspec.DecodeError:
        return "", ""
    return meta.namespace, meta.name
