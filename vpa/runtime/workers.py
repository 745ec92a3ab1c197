"""Long work on the one event loop that probes and the Lease share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")


async def in_slices(items: Iterable[T], size: int) -> AsyncIterator[list[T]]:
    """Other tasks get their turn between two slices."""
    rest = iter(items)
    while some := list(islice(rest, size)):
        yield some
        await asyncio.sleep(0)


async def for_each(
    items: Iterable[T], work: Callable[[T], Awaitable[None]], *, workers: int
) -> None:
    """Start the items in order, with at most `workers` under way."""
    queue = iter(items)

    async def worker(first: T) -> None:
        for item in chain([first], queue):
            await work(item)
            await asyncio.sleep(0)  # Work that writes nothing never yields; the Lease must renew.

    async with asyncio.TaskGroup() as tasks:
        for first in islice(queue, workers):
            tasks.create_task(worker(first))
