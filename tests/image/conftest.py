from collections.abc import Iterator

import pytest

from tests.image import build, services
from tests.image.relay import relay_into
from tests.image.release import install
from tests.vm.machine import Machine
from tests.vm.node import RealNode
from vpa.sandbox import Sandbox
from vpa.sandbox.loopback import free_port
from vpa.sandbox.processes import scratch_directory


@pytest.fixture(scope="session")
def real_node() -> Iterator[RealNode]:
    """In place of the plain one: a node with Services, and with the chart running on it."""
    port = free_port()
    with scratch_directory() as scratch:
        drive, log_file = build.write_inputs(scratch), scratch / "console.log"
        with Machine(build.machine_disk(), log_file, ports=[port], drive=drive) as machine:
            machine.wait_until_booted()
            build.mount_inputs(machine)
            # Before the kubelet starts, which would take processor time from it.
            build.build_image(machine)
            with (
                relay_into(machine, scratch) as flag,
                # The CRDs are the chart's to install.
                Sandbox(nodes=0, crds=False, extras=services.control_plane_extras(flag)) as sandbox,
            ):
                node = RealNode(sandbox, machine, port)
                services.route_services(node)
                install(sandbox)
                yield node
