"""A real Prometheus behind basic auth, which takes back-dated series."""

import base64
import functools
import itertools
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import yaml

from vpa.sandbox import programs
from vpa.sandbox.errors import SandboxError
from vpa.sandbox.loopback import HOST, Endpoint, free_port
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.processes import Process, Supervisor

# The login is there to exercise clients, not to keep a secret. A fixed hash spares a dependency.
_PASSWORD_BCRYPT = "$2b$04$7hjWAgYVzvvH6.ekvQ1KZubzWCHCR0nki6Fk09Uo.nR8HTn2QBTdG"
_SERIES_A_REQUEST = 50


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    labels: Mapping[str, str]
    samples: Sequence[tuple[float, float]]
    """Pairs of Unix seconds and value, oldest first."""


class Prometheus:
    username = "snug"
    password = "sandbox"

    def __init__(self, directory: Path, supervisor: Supervisor) -> None:
        self._directory = directory
        self._supervisor = supervisor
        self._process: Process | None = None
        self._scrape_configs: list[Manifest] = []
        login = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        self.endpoint = Endpoint(free_port(), headers={"Authorization": f"Basic {login}"})

    @property
    def url(self) -> str:
        return self.endpoint.url

    def start(self) -> None:
        """Start the server unless it is running. Its port and its data survive a stop."""
        if self._process and self._process.exit_code is None:
            return
        self._directory.mkdir(exist_ok=True)
        config, web_config = self._directory / "config.yaml", self._directory / "web.yaml"
        config.write_text(yaml.safe_dump({"scrape_configs": self._scrape_configs}))
        web_config.write_text(
            yaml.safe_dump({"basic_auth_users": {self.username: _PASSWORD_BCRYPT}})
        )
        command: list[str | Path] = [
            programs.find("prometheus"),
            f"--config.file={config}",
            f"--web.config.file={web_config}",
            f"--web.listen-address={HOST}:{self.endpoint.port}",
            "--web.enable-remote-write-receiver",
            f"--storage.tsdb.path={self._directory / 'data'}",
            # Samples older than half a block are refused; this admits 15 days before the newest.
            "--storage.tsdb.min-block-duration=30d",
            "--storage.tsdb.max-block-duration=30d",
        ]
        self._process = self._supervisor.start("prometheus", command, endpoint=self.endpoint)
        self._process.wait_until_ready("/-/ready")

    def stop(self) -> None:
        if self._process:
            self._process.stop()

    def scrape(self, config: Manifest) -> None:
        """Add a job, unless it is there."""
        if config not in self._scrape_configs:
            self._scrape_configs.append(config)
            self.stop()
            self.start()

    def write(self, series: Iterable[Series]) -> None:
        """Store the series. A later write to the same series must carry later samples."""
        headers = {
            **self.endpoint.headers,
            "Content-Type": "application/x-protobuf",
            "Content-Encoding": "snappy",
        }
        receiver = Endpoint(self.endpoint.port, headers)
        remaining = iter(series)
        while batch := list(itertools.islice(remaining, _SERIES_A_REQUEST)):
            body = _snappy(b"".join(map(_write_request, batch)))
            status, text = receiver.request("/api/v1/write", body)
            if status != HTTPStatus.NO_CONTENT:
                raise SandboxError(f"Prometheus refused a series: {status} {text.strip()}")


# Remote write is protobuf inside snappy. The little of each that it needs follows.


def _write_request(series: Series) -> bytes:
    labels = (
        _field(1, _field(1, name.encode()) + _field(2, value.encode()))
        for name, value in sorted({**series.labels, "__name__": series.name}.items())
    )
    samples = (_sample_at(seconds) + struct.pack("<d", value) for seconds, value in series.samples)
    return _field(1, b"".join([*labels, *samples]))


@functools.lru_cache(maxsize=2**15)
def _sample_at(seconds: float) -> bytes:
    """A Sample but for its last eight bytes: field 2 is milliseconds, and field 1 a double."""
    return _field(2, b"\x10" + _varint(round(seconds * 1000)) + b"\x09" + bytes(8))[:-8]


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _snappy(data: bytes) -> bytes:
    """Wrap the data, uncompressed, as one literal with a four-byte length."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
