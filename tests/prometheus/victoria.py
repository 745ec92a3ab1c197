"""A real VictoriaMetrics, which is written to and asked as the sandbox's Prometheus is."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from vpa.sandbox.loopback import HOST
from vpa.sandbox.processes import Supervisor, scratch_directory
from vpa.sandbox.programs import cache_directory
from vpa.sandbox.prometheus import Prometheus

NAME = "victoria-metrics"

on_both = pytest.mark.parametrize("prometheus", ["prometheus", NAME], indirect=True)


def find():
    """On PATH, or unpacked from Debian's package. Installing that would start a public service."""
    program = Path(shutil.which(NAME) or cache_directory() / NAME / NAME)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=program.parent) as folder:
            options = {"cwd": folder, "check": True, "capture_output": True, "text": True}
            subprocess.run(["apt-get", "download", NAME], **options)
            subprocess.run(["dpkg-deb", "-x", *Path(folder).glob("*.deb"), "."], **options)
            Path(folder, "usr/bin", NAME).replace(program)
    return program


class VictoriaMetrics(Prometheus):
    def start(self):
        command = [
            find(),
            f"-httpListenAddr={HOST}:{self.endpoint.port}",
            f"-httpAuth.username={self.username}",
            f"-httpAuth.password={self.password}",
            f"-storageDataPath={self._directory}",
            "-memory.allowedBytes=256MiB",
        ]
        self._supervisor.start(NAME, command, endpoint=self.endpoint).wait_until_ready("/health")

    def write(self, series):
        super().write(series)
        assert self.endpoint.answers("/internal/force_flush")


@contextmanager
def running():
    try:
        find()
    except (OSError, subprocess.CalledProcessError) as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs {NAME} on PATH, or Debian's apt-get: {getattr(error, 'stderr', error)}")
    with scratch_directory() as directory, Supervisor(directory) as supervisor:
        server = VictoriaMetrics(directory / "data", supervisor)
        server.start()
        yield server
