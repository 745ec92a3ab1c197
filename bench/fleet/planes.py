"""The two things that the programs can be measured against."""

import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Protocol

import msgspec

from bench.fleet import objects
from bench.fleet.mix import Mix
from vpa.sandbox import Sandbox, SandboxError
from vpa.sandbox.control_plane import ControlPlane
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.processes import Supervisor, scratch_directory, tail

PROGRAMS = ("recommender", "updater", "admission-controller")
_VERBS = {"reads": ["get", "list", "watch"], "writes": ["create", "update", "patch", "delete"]}
_DISPATCHED = re.compile(
    r'apiserver_flowcontrol_dispatched_requests_total\{flow_schema="bench-([\w-]+)".*\} (\S+)'
)
_DONE = re.compile(
    r'apiserver_request_total\{code="20.",.*dry_run="",.*subresource="(eviction|resize)".*\} (\S+)'
)
# Replicas are asked about one after the other, and the recommender is kept waiting meanwhile.
_waves = lru_cache(objects.waves)


class Plane(Protocol):
    label: str
    kubeconfig: Path
    ca_file: Path
    cert_file: Path
    key_file: Path

    def kubeconfig_of(self, program: str) -> Path: ...

    def flags_of(self, program: str) -> list[str]: ...

    def requests(self) -> Counter[str]:
        """So far, by `<program>-reads`, `<program>-writes`, `eviction` and `resize`."""


class RealPlane:
    label = "a real API server, etcd, controller-manager and scheduler"

    def __init__(self, sandbox: Sandbox, fleet: Mix) -> None:
        self._sandbox = sandbox
        self.kubeconfig, self.ca_file = sandbox.kubeconfig, sandbox.ca_file
        self.cert_file, self.key_file = sandbox.cert_file, sandbox.key_file
        for program in PROGRAMS:
            sandbox.apply(*_account(program))
        for number in range(fleet.nodes):
            node = objects.node(number)
            meta, size = node["metadata"], node["status"]["allocatable"]
            sandbox.nodes.add(
                meta["name"], labels=meta["labels"], **size | {"pods": int(size["pods"])}
            )
        for member in fleet.members:
            for container in objects.CONTAINERS:
                used = partial(_used, member.number, container)
                cpu, memory = partial(used, 0), partial(used, 1)
                sandbox.usage.set(
                    member.namespace, f"{member.name}-", container, cpu=cpu, memory=memory
                )

    def kubeconfig_of(self, program: str) -> Path:
        return self._sandbox.kubeconfig_for("default", program)

    def flags_of(self, program: str) -> list[str]:
        return []

    def requests(self) -> Counter[str]:
        text, counts = self._sandbox.kubectl("get", "--raw", "/metrics"), Counter[str]()
        for name, count in _DISPATCHED.findall(text) + _DONE.findall(text):
            counts[name] += int(float(count))
        return counts


class ScriptedPlane:
    label = "a SCRIPTED list-and-watch server in place of the control plane"

    def __init__(
        self, directory: Path, supervisor: Supervisor, fleet: Mix, clock: Path | None
    ) -> None:
        # Only for its certificates and its address: none of its programs is started.
        self._plane = plane = ControlPlane(directory, supervisor)
        self.kubeconfig, self.ca_file = plane.kubeconfig, plane.ca_file
        self.cert_file, self.key_file = plane.cert_file, plane.key_file
        self.lease_gaps: dict[str, float] = {}
        command = [sys.executable, "-m", "bench.fleet.stand_in_server", str(plane.endpoint.port)]
        command += [str(fleet.nodes), plane.cert_file, plane.key_file, plane.ca_file]
        self._clock = [clock] if clock else []
        self.server = supervisor.start("stand-in", command + self._clock, endpoint=plane.endpoint)
        self.server.wait_until_ready("/apis")

    def kubeconfig_of(self, program: str) -> Path:
        path = self.kubeconfig.with_name(f"{program}.kubeconfig")
        self._plane.write_kubeconfig(path, token=program)
        return path

    def flags_of(self, program: str) -> list[str]:
        # No Lease outlasts a clock that jumps by a minute.
        elect = f"--leader-elect={'false' if self._clock else 'true'}"
        return {
            "recommender": [elect],
            # The stand-in is told where the webhook is, and has no use for a registration.
            "updater": [elect, "--use-admission-controller-status=false"],
            "admission-controller": ["--register-webhook=false", "--disable-guards=webhook"],
        }[program]

    def requests(self) -> Counter[str]:
        """Also notes the longest times between renewals of each Lease, since the last call."""
        counts = msgspec.json.decode(self._plane.endpoint.request("/bench/counts")[1])
        self.lease_gaps = counts["leaseGaps"]
        return Counter(counts["requests"])

    def tell(self, order: str, body: object = "") -> None:
        """`order` is the last part of one of the server's paths under /bench."""
        status, _ = self._plane.endpoint.request(f"/bench/{order}", str(body).encode(), timeout=600)
        if status != HTTPStatus.OK:
            raise SandboxError(f"the scripted server failed at {order}:\n{tail(self.server.log())}")


@contextmanager
def open_plane(fleet: Mix, *, scripted: bool, clock: Path | None) -> Iterator[Plane]:
    if scripted:
        with scratch_directory() as directory, Supervisor(directory) as supervisor:
            yield ScriptedPlane(directory, supervisor, fleet, clock)
    else:
        with Sandbox(nodes=0) as sandbox:
            yield RealPlane(sandbox, fleet)


def _used(number: int, container: str, resource: int, at: float) -> str:
    amount = _waves(number, container, at)[resource] * random.uniform(*objects.NOISE)
    return f"{int(amount) >> 10}Ki" if resource else f"{int(amount * 1e6)}n"


def _account(program: str) -> Iterator[Manifest]:
    """With FlowSchemas of its own, by which the API server counts its requests."""
    account = {"namespace": "default", "name": program}
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}
    yield {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"bench-{program}"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    everything = {"apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": True}
    for name, verbs in _VERBS.items():
        rule = {
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
            "resourceRules": [{"verbs": verbs, **everything}],
        }
        yield {
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
            "kind": "FlowSchema",
            "metadata": {"name": f"bench-{program}-{name}"},
            "spec": {"priorityLevelConfiguration": {"name": "workload-low"}, "rules": [rule]},
        }
