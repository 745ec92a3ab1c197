"""Long work on the one event loop that probes and the Lease share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")

_ITEMS_A_TURN = 10


async def in_slices(items: Iterable[T], size: int) -> AsyncIterator[list[T]]:
    """Other tasks get their turn between two slices."""
    rest = iter(items)
    while some := list(islice(rest, size)):
        yield some
        await asyncio.sleep(0)


async def one_by_one(items: Iterable[T]) -> AsyncIterator[T]:
    """For items of which any one may take long. Other tasks get their turn between two."""
    for item in items:
        yield item
        await asyncio.sleep(0)


async def for_each(
    items: Iterable[T], work: Callable[[T], Awaitable[None]], *, workers: int
) -> None:
    """Start the items in order, with at most `workers` under way."""
    queue = iter(items)

    async def worker(first: T) -> None:
        for count, item in enumerate(chain([first], queue), 1):
            await work(item)
            if count % _ITEMS_A_TURN == 0:  # Work that writes nothing would never yield.
                await asyncio.sleep(0)

    async with asyncio.TaskGroup() as tasks:
        for first in islice(queue, workers):
            tasks.create_task(worker(first))
