"""A real local control plane with simulated nodes and usage, for the demo, tests and benchmarks."""

from vpa.sandbox.errors import SandboxError
from vpa.sandbox.processes import Process
from vpa.sandbox.sandbox import Sandbox
from vpa.sandbox.waiting import wait_for

__all__ = ["Process", "Sandbox", "SandboxError", "wait_for"]
