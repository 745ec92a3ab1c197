"""An event loop on its own thread, which lets synchronous callers use the simulators."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any, Self, TypeVar

from vpa.sandbox.errors import SandboxError

T = TypeVar("T")


class _Finished(Exception):
    """Ends the task group, which has no other way to cancel all of its tasks."""


class Background:
    """An event loop on a thread of its own."""

    def __init__(self) -> None:
        self._thread = threading.Thread(target=self._main, name="sandbox", daemon=True)
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._resources = AsyncExitStack()
        self._tasks = asyncio.TaskGroup()
        self._finish = asyncio.Event()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # A failed task has closed the loop already.
            self._loop.result().call_soon_threadsafe(self._finish.set)
        self._thread.join()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop and wait for its result."""
        if not self._thread.is_alive():
            coroutine.close()
            raise SandboxError("the sandbox has stopped")
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop.result()).result()

    def enter(self, resource: AbstractAsyncContextManager[T]) -> T:
        """Open a resource that stays open until every task has ended."""
        return self.run(self._resources.enter_async_context(resource))

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine until the end. If it fails, so does the sandbox."""
        self._loop.result().call_soon_threadsafe(self._tasks.create_task, coroutine)

    def _main(self) -> None:
        asyncio.run(self._serve())

    async def _serve(self) -> None:
        try:
            async with self._resources, self._tasks:
                self._loop.set_result(asyncio.get_running_loop())
                await self._finish.wait()
                raise _Finished
        except* _Finished:
            pass
