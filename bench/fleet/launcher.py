"""Runs a program of the build on PYTHONPATH. Its arguments are the package and the flags.

It is run as a script, since `bench` would be that build's too. SIGUSR2 starts a profile, and the
next writes it to BENCH_PROFILE. With BENCH_CLOCK the program's clock is moved: it creates the file
BENCH_PASSES whenever it is ready for a pass, and makes one on SIGUSR1.
"""

import asyncio
import importlib
import mmap
import os
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

PACKAGES = "vpa", "recommender", "updater", "admission"


class MovedTime:
    """Stands in for the module `time` in all processes that share the file of 8 bytes.

    It stands still between moves, so that a slow machine makes no pass miss a deadline.
    """

    def __init__(self, file: Path) -> None:
        with file.open("r+b") as opened:
            self._now = memoryview(mmap.mmap(opened.fileno(), 8)).cast("d")

    def time(self) -> float:
        return self._now[0]

    monotonic = time

    def advance(self, seconds: float) -> None:
        self._now[0] += seconds


async def _when_told(_clock: object, _seconds: float) -> AsyncIterator[None]:
    told = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, told.set)
    while True:
        Path(os.environ["BENCH_PASSES"]).touch()  # noqa: ASYNC240
        await told.wait()
        told.clear()
        yield


async def _at_once(_limit: object, **_: object) -> bool:
    return True


def _profile_on_signal() -> None:
    running = []

    def toggle() -> None:
        import cProfile  # Only now, so that it adds nothing to the memory that is measured.

        if running:
            running.pop().dump_stats(os.environ["BENCH_PROFILE"])
        else:
            running.append(cProfile.Profile())
            running[0].enable()

    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, toggle)


def _check_origins() -> None:
    """An editable install supplies whatever the build lacks."""
    build = os.environ["PYTHONPATH"]
    for name, module in sys.modules.items():
        if name.partition(".")[0] in PACKAGES and not Path(module.__file__).is_relative_to(build):
            sys.exit(f"{name} was loaded from {module.__file__}, not from {build}")


def main() -> None:
    from vpa import program
    from vpa.runtime import clock, rate

    package, run = sys.argv.pop(1), program.run
    if file := os.environ.get("BENCH_CLOCK"):
        clock.time = MovedTime(Path(file))
        # Not by its flags, which also decide how many checkpoints a pass may write.
        rate.RateLimit.acquire = _at_once
        if package != "admission":
            clock.Clock.every = _when_told

    def checked_run(name: str, flags: Any, serve: Any) -> None:
        async def serve_with_profile(*arguments: object) -> None:
            _profile_on_signal()
            await serve(*arguments)

        _check_origins()
        run(name, flags, serve_with_profile)

    program.run = checked_run
    importlib.import_module(f"{package}.main").main()


if __name__ == "__main__":
    main()
