"""Child processes and scratch folders that never outlive the process that made them."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from vpa.sandbox import loopback
from vpa.sandbox.errors import SandboxError
from vpa.sandbox.loopback import Endpoint
from vpa.sandbox.waiting import wait_for

_START_TIMEOUT_SECONDS = 120
_TAIL_LINES = 15


def tail(log: str) -> str:
    return "\n".join(log.splitlines()[-_TAIL_LINES:])


class _Watchdog:
    """Runs a shell command when this process dies, even by SIGKILL, unless dismissed first.

    It waits for the end of a pipe. Linux's parent-death signal would fire when the starting
    *thread* ends, and setting it takes a `preexec_fn`, which can deadlock beside other threads.
    """

    def __init__(self, script: str, argument: str) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; {script}", "snug-watchdog", argument],
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        with self._shell:
            self._shell.kill()
            self._shell.wait()


class Process:
    """A child in a process group of its own, so that Ctrl-C reaches only its parent."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        log_file: Path,
        endpoint: Endpoint | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.log_file = log_file
        self._endpoint = endpoint
        try:
            with log_file.open("ab") as log:
                self._child = subprocess.Popen(
                    command,
                    env={**loopback.environment(), **(env or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise SandboxError(f"cannot start {name}: {error}") from error
        self._watchdog = _Watchdog('kill -s KILL -- "-$1"', str(self.pid))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if a signal ended it."""
        code = self._child.poll()
        if code is not None:
            self._watchdog.dismiss()  # The id is free now, and may go to another process.
        return code

    @property
    def endpoint(self) -> Endpoint:
        if self._endpoint is None:
            raise SandboxError(f"{self.name} serves no HTTP")
        return self._endpoint

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def metrics(self) -> str:
        """Return the text of its /metrics page."""
        return self.endpoint.request("/metrics")[1]

    def check(self) -> None:
        """Raise a SandboxError with the end of the log if the process has ended."""
        if (code := self.exit_code) is not None:
            raise SandboxError(f"{self.name} exited with code {code}; {self._last_words()}")

    def wait_until_ready(self, path: str) -> None:
        """Wait for HTTP 200 on the path. Failing that, kill it and raise with its log's end."""

        def settled() -> bool:
            return self.exit_code is not None or self.endpoint.answers(path)

        try:
            wait_for(f"{self.name} to answer on {path}", settled, _START_TIMEOUT_SECONDS)
        except SandboxError as error:
            self.kill()
            raise SandboxError(f"{error}; {self._last_words()}") from None
        self.check()

    def stop(self, timeout: float = 15) -> int:
        """Send SIGTERM, then SIGKILL if that is not enough, and return the exit code."""
        self._signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        return self.kill()

    def kill(self) -> int:
        self._signal(signal.SIGKILL)
        code = self._child.wait()
        self._watchdog.dismiss()
        return code

    def _last_words(self) -> str:
        return f"its log ends:\n{tail(self.log())}"

    def _signal(self, number: signal.Signals) -> None:
        if self.exit_code is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)


class Supervisor:
    """Starts processes with their logs in one folder, and ends them in reverse order."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Their state is about to be deleted, and an API server takes a minute to stop politely.
        for process in reversed(self._processes):
            process.kill()

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        endpoint: Endpoint | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        earlier = sum(process.name == name for process in self._processes)
        log_file = self._directory / (f"{name}.{earlier + 1}.log" if earlier else f"{name}.log")
        process = Process(name, command, log_file=log_file, endpoint=endpoint, env=env)
        self._processes.append(process)
        return process


@contextmanager
def scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Make a folder that only this user can read, and remove it however this process ends."""
    directory = Path(tempfile.mkdtemp(prefix="snug-sandbox-", dir=parent))
    # The pause lets the other watchdogs end the processes that still write there.
    watchdog = _Watchdog('sleep 1; rm -rf -- "$1"', str(directory))
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        watchdog.dismiss()


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Let SIGTERM unwind the stack as Ctrl-C does, unless the program handles it itself."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
