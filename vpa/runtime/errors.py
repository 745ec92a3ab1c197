"""The one kind of error that a person is shown without a traceback."""


class FatalError(Exception):
    """The program cannot go on. The message is one line that names the cause and the fix."""

    exit_code = 1


class UsageError(FatalError):
    """The command line is wrong."""

    exit_code = 2
