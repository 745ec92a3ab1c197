"""The virtual machine's refusals, which need no virtual machine."""

import socket

import pytest

from tests.vm import host
from tests.vm.machine import Machine
from vpa.sandbox import SandboxError


def test_it_does_not_start_beside_a_network(monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(SandboxError, match="here there is eth0"):
        Machine(tmp_path, tmp_path / "console.log")
    assert list(tmp_path.iterdir()) == []


def test_what_a_machine_lacks_is_named_with_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(host.platform, "machine", lambda: "x86_64")
    assert "qemu-system-x86_64 (Debian: apt-get install qemu-system-x86)" in host.lacking()
    monkeypatch.setattr(host.platform, "machine", lambda: "aarch64")
    assert host.lacking() == ["Linux on x86_64; this is Linux on aarch64"]
