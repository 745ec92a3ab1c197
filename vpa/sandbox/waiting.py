"""Waiting for a state that nothing announces."""

import time
from collections.abc import Callable
from typing import TypeVar

from vpa.sandbox.errors import SandboxError

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.2


def wait_for(description: str, probe: Callable[[], T | None], timeout: float = 60) -> T:
    """Return the probe's first truthy value, or raise a SandboxError that names the wait."""
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE_SECONDS
    while not (value := probe()):
        if time.monotonic() >= deadline:
            raise SandboxError(f"gave up after {timeout:g} s of waiting for {description}")
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    return value
