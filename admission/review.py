"""From an AdmissionReview's request to its answer."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw, Struct, structs

from admission.first_pods import FirstPods
from admission.flags import Flags
from admission.jobs import job_patch
from admission.pod_patches import PodPatches
from admission.pods import check_container_count, guard_new_pod, without_inherited_annotations
from admission.scheduling import Scheduling
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.kinds import JOB, POD, VPA
from vpa.kube.policies import Policies
from vpa.kube.validation import MOST_FINDINGS, Violation, violations, warnings
from vpa.kube.wire import pod as wire_pod
from vpa.kube.wire.autoscaler import decode_autoscaler, decode_wire_autoscaler
from vpa.kube.wire.common import Wire
from vpa.model.autoscaler import Mode
from vpa.model.guards import kueue
from vpa.model.lint import lint
from vpa.model.node import Placement
from vpa.model.ownership import owner_chain
from vpa.model.patches import Operation, add
from vpa.model.reference import Ref
from vpa.runtime.logs import Logger

log = Logger(__name__)

_NULL = Raw(b"null")
_PODS, _JOBS, _VPAS = ((kind.group, kind.plural) for kind in (POD, JOB, VPA))
# Well inside the API server's wait, so that a slow look-up costs a patch at most.
_LOOK_UP_SECONDS = 2.5


class _Resource(Wire):
    group: str = ""
    resource: str = ""


class Request(Wire):
    """An AdmissionRequest."""

    uid: str = ""
    resource: _Resource = msgspec.field(default_factory=_Resource)
    sub_resource: str = ""
    namespace: str = ""
    operation: str = "CREATE"
    dry_run: bool = False
    object: Raw = _NULL
    old_object: Raw = _NULL


class Review(Wire):
    """An AdmissionReview."""

    request: Request | None = None


class Answer(Struct):
    """An AdmissionResponse, with what the metrics say of it."""

    subject: str = "unknown"
    patch: list[Operation] = []
    warnings: list[str] = []
    denial: dict[str, Any] | None = None
    failed: bool = False

    def encode(self, uid: str) -> bytes:
        response: dict[str, Any] = {"uid": uid, "allowed": self.denial is None}
        if self.patch:  # msgspec writes bytes as base64.
            response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(self.patch)}
        if self.warnings:
            response["warnings"] = self.warnings
        if self.denial:
            response["status"] = self.denial
        head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return msgspec.json.encode(head | {"response": response})


class Reviewer:
    """Answers admission requests for pods, Jobs and VPAs."""

    def __init__(self, flags: Flags, cluster: Cluster) -> None:
        self._flags = flags
        self._cluster = cluster
        self._policies = Policies(cluster, flags.settings)
        self._view = CachedClusterView(
            cluster, flags.disable_guards, flags.largest_node, self._policies
        )
        self.resize_discovery = self._view.resize_discovery
        self._first_pods = FirstPods(self._view)
        self._patches = PodPatches()
        self._scheduling = Scheduling(
            cluster, self._policies.namespaces, kube_system=flags.scheduling_policies_in_kube_system
        )

    async def answer(self, request: Request) -> Answer:
        resource = request.resource.group, request.resource.resource
        if request.sub_resource or request.operation not in ("CREATE", "UPDATE"):
            return Answer()
        if resource == _VPAS:
            with log.containing("Could not check a VPA", namespace=request.namespace):
                return self._answer_vpa(request)
            return _unreadable("it could not be checked; the webhook's log says why")
        if resource == _JOBS:
            with log.containing("Could not size a Job", namespace=request.namespace):
                return self._answer_job(request)
            return Answer("Job", failed=True)
        if resource != _PODS:
            return Answer()
        return await self._answer_pod(request)

    async def _answer_pod(self, request: Request) -> Answer:
        """Whatever goes wrong the pod is allowed, and placing and sizing fail each by itself."""
        placed = sized = Answer("Pod", failed=True)
        placement = None
        with log.containing("Could not place a pod", namespace=request.namespace):
            placed, placement = await self._place_pod(request)
        with log.containing("Could not size a pod", namespace=request.namespace):
            sized = await self._size_pod(request, placement)
        failed = placed.failed or sized.failed
        return Answer("Pod", placed.patch + sized.patch, placed.warnings, failed=failed)

    async def _place_pod(self, request: Request) -> tuple[Answer, Placement | None]:
        if request.operation != "CREATE":
            return Answer("Pod"), None
        try:
            placed = await self._scheduling.place(request.namespace, request.object)
        except (ValueError, RecursionError) as error:
            log.warning("Could not place a pod", namespace=request.namespace, cause=error)
            warning = f"no scheduling policy was applied: {error}"
            return Answer("Pod", warnings=[warning], failed=True), None
        if placed is None:
            return Answer("Pod"), None
        return Answer("Pod", placed.patch, placed.warnings), placed.placement

    async def _size_pod(self, request: Request, placement: Placement | None) -> Answer:
        try:
            wire = wire_pod.decode_wire_pod(request.object)
            check_container_count(wire.spec)
            wire.metadata.namespace = request.namespace or wire.metadata.namespace
            pod = wire_pod.pod(wire)
        except (ValueError, RecursionError) as error:
            log.warning("Could not read a pod", namespace=request.namespace, cause=error)
            return Answer("Pod", failed=True)
        # A patch to an existing pod's resources would get the whole update refused.
        if (
            request.operation != "CREATE"
            or not pod.owner
            or pod.namespace not in self._cluster.scope
        ):
            return Answer("Pod")
        top = owner_chain(pod.owner, self._cluster)[-1]
        if not (top.built_in and self._cluster.workload(top)):
            await self._look_up(pod.owner)
        if placement:
            pod = structs.replace(pod, placement=placement)
        settings_of, now = self._policies.settings_of, self._cluster.clock.now()
        is_first = partial(self._first_pods.claim, pod=pod, dry_run=request.dry_run)
        view = self._view
        guarded = guard_new_pod(pod, self._flags, view, settings_of, now=now, is_first=is_first)
        if guarded is None:
            return Answer("Pod")
        patch = self._patches.patch_for(wire, guarded)
        return Answer("Pod", without_inherited_annotations(pod, view) + patch)

    def _answer_job(self, request: Request) -> Answer:
        cluster, flags = self._cluster, self._flags
        wanted = request.operation == "CREATE" and kueue.NAME not in flags.disable_guards
        if not wanted or request.namespace not in cluster.scope:
            return Answer("Job")
        try:
            patch = job_patch(
                request.object,
                request.namespace,
                flags,
                self._view,
                self._policies.settings_of,
                kueue_installed=kueue.GROUP in cluster.groups,
                now=cluster.clock.now(),
            )
        except (ValueError, RecursionError) as error:
            log.warning("Could not read a Job", namespace=request.namespace, cause=error)
            return Answer("Job", failed=True)
        return Answer("Job", patch)

    async def _look_up(self, owner: Ref) -> None:
        cluster = self._cluster
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                await cluster.read_missing_owners(owner)
                if owner_chain(owner, cluster)[-1].group:
                    await cluster.scales.refresh(set(cluster.custom_targets(owner.namespace)))

    def _answer_vpa(self, request: Request) -> Answer:
        if request.namespace and request.namespace not in self._cluster.scope:
            return Answer("VPA")
        try:
            new = decode_wire_autoscaler(request.object)
            old = (
                None if request.old_object == _NULL else decode_wire_autoscaler(request.old_object)
            )
            found = violations(new, old, self._flags.feature_gates)
        except (ValueError, RecursionError) as error:
            return _unreadable(str(error))
        answer = Answer("VPA", warnings=list(islice(warnings(new, found), MOST_FINDINGS)))
        if found:
            return structs.replace(answer, denial=_denial(new.metadata.name, found), failed=True)
        findings = lint(decode_autoscaler(request.object), self._cluster)
        answer.warnings += [each.message for each in findings]
        if new.spec.update_policy is None:
            answer.patch.append(add("/spec/updatePolicy", {"updateMode": Mode.RECREATE}))
        return answer


def _unreadable(why: str) -> Answer:
    denial = _denial("", [Violation("spec", "FieldValueInvalid", why)])
    return Answer("VPA", denial=denial, failed=True)


def _denial(name: str, found: list[Violation]) -> dict[str, Any]:
    listed = ", ".join(f"{each.field}: {each.message}" for each in found)
    listed = f"[{listed}]" if len(found) > 1 else listed
    causes = [each._asdict() for each in found]
    return {
        "status": "Failure",
        "reason": "Invalid",
        "code": 422,
        "message": f'{VPA.name}.{VPA.group} "{name}" is invalid: {listed}',
        "details": {"name": name, "group": VPA.group, "kind": VPA.name, "causes": causes},
    }
