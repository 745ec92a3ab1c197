"""Decoding a JSON list while it arrives, for an API that does not page.

The answer is cut where one item seems to end and the next to begin. If what lies before the cut,
with its brackets closed, is a list of items, the cut was right: one inside an item or a string
leaves something open. What remains is made a list again, and so is checked like a whole answer.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from vpa.kube.reflector import Page
from vpa.runtime.logs import Logger

log = Logger(__name__)

T = TypeVar("T")

PART_BYTES = 2**17
# What has been searched is searched again this far back, since a chunk may end within a cut.
_OVERLAP_BYTES = 128
_OPENING = b'{"items":['
# The null shows that the array which was open at the cut is `items`.
_CLOSING = b",null]}"


class _List(Struct, Generic[T]):
    items: list[T | None] | None = None


class ListParts(Generic[T]):
    """Hands the items of one answer to `receive`, some at a time, without the unreadable ones.

    They count only once `finish` has returned, since the answer may still turn out to be cut off.
    """

    def __init__(
        self, item: type[T], keys: Iterable[str], receive: Callable[[Iterable[T]], None]
    ) -> None:
        """An item begins with one of the `keys`. Any other does no harm, but is no place to cut."""
        self._decode_list = msgspec.json.Decoder(_List[item]).decode  # type: ignore[valid-type]
        self._decode_item = msgspec.json.Decoder(item).decode
        self._between = re.compile(rb'}\s*,\s*(?={\s*"(?:%b)")' % "|".join(keys).encode())
        self._receive = receive
        self._look_from = PART_BYTES
        self._misses = 0

    def consume(self, body: bytearray) -> None:
        """Take whole items out of what has arrived."""
        while cut := self._between.search(body, self._look_from):
            if items := self._items_of_part(body[: cut.start() + 1]):
                self._receive(filter(None, items))
                body[: cut.end()] = _OPENING
                self._look_from, self._misses = PART_BYTES, 0
            else:  # Ever further on, or a malformed answer would be decoded once for each item.
                self._look_from, self._misses = cut.end() + 2**self._misses, self._misses + 1
        self._look_from = max(self._look_from, len(body) - _OVERLAP_BYTES)

    def finish(self, rest: bytes) -> None:
        """Take what `consume` has left. Raises DecodeError unless the answer was a whole list."""
        self._receive(filter(None, self._items(rest)))

    def _items_of_part(self, part: bytearray) -> list[T | None]:
        with suppress(msgspec.DecodeError):
            if (items := self._items(part + _CLOSING)) and items[-1] is None:
                return items
        return []

    def _items(self, document: bytes | bytearray) -> list[T | None]:
        with suppress(msgspec.DecodeError, UnicodeError):  # Perhaps just one item is bad.
            return self._decode_list(document).items or []
        items: list[T | None] = []
        for raw in msgspec.json.decode(document, type=Page).items or ():
            try:
                items.append(None if bytes(raw) == b"null" else self._decode_item(raw))
            except (msgspec.DecodeError, UnicodeError) as error:
                log.debug("Skipping an unreadable item of a list", cause=error)
        return items
