"""How a server starts and stops, be it that of the probes or the webhook's."""

from collections.abc import Iterator
from contextlib import contextmanager

from vpa.runtime.errors import FatalError

# How long open requests get to finish on the way out.
DRAIN_SECONDS = 5.0


@contextmanager
def binding(host: str, port: int, *, flag: str) -> Iterator[None]:
    """Turn a failure to listen into one line that names the flag to change."""
    try:
        yield
    except (OSError, UnicodeError) as error:  # The latter for a name that IDNA cannot encode.
        cause = getattr(error, "strerror", None) or error
        raise FatalError(f"cannot listen on {host}:{port}: {cause}; change {flag}") from None
