"""The sandbox's one error."""

from vpa.runtime.errors import FatalError


class SandboxError(FatalError):
    """The sandbox could not do what was asked. The message is meant for the user."""
