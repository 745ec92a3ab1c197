"""Carries out the plan for the VPAs that policies ask for."""

from collections.abc import Awaitable
from http import HTTPStatus

from recommender.policies.plan import (
    Plan,
    Planner,
    Write,
    autoscaler_name,
    controller_of,
    in_order,
    status_of,
)
from vpa.kube import kinds
from vpa.kube.client import ApiError, Patch
from vpa.kube.cluster import Cluster
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.guardrails import APPLIED_ANNOTATION
from vpa.model.policy import Policy
from vpa.runtime.logs import Logger
from vpa.runtime.workers import in_slices

log = Logger(__name__)

# A workload that is deleted and applied again keeps its VPA, and so its history.
_PATIENCE_PASSES = 60
# Of each kind of write, so that a policy for a large cluster does not hold up advice.
_MOST_IN_A_PASS = 500
# Few, since thousands of policies may select each workload.
_WORKLOADS_A_SLICE = 25
_STATUSES_A_SLICE = 250


class PolicyController:
    """Creates, changes and deletes the VPAs of AutoscalingPolicies, and writes their statuses."""

    def __init__(self, cluster: Cluster, policies: Policies) -> None:
        self._cluster = cluster
        self._client = cluster.client
        self._policies = policies
        self._waited: dict[str, int] = {}
        self._failures: dict[str, str] = {}

    async def run_pass(self) -> None:
        cluster, policies = self._cluster, self._policies
        if not policies.cache and not any(vpa.manifest for vpa in cluster.autoscalers):
            return
        # Before the plan, so that no status claims a generation that the plan has not seen.
        seen = list(policies.cache)
        if (planned := await self._plan()) is None:
            return
        earlier, self._failures = self._failures, {}
        self._waited = {vpa.uid: self._waited.get(vpa.uid, 0) + 1 for vpa in planned.waiting}
        abandoned = [vpa for vpa in planned.waiting if self._waited[vpa.uid] > _PATIENCE_PASSES]

        for write in planned.create[:_MOST_IN_A_PASS]:
            namespace = policies.namespaces.get("", write.target.namespace)
            if namespace and not namespace.deleting:
                await self._attempt(write.policy.name, self._create(write))
        for vpa, write in planned.change[:_MOST_IN_A_PASS]:
            await self._attempt(write.policy.name, self._change(vpa, write))
        for vpa in (planned.delete + abandoned)[:_MOST_IN_A_PASS]:
            await self._attempt(controller_of(vpa), self._delete(vpa))

        # A recommender that sees one namespace would contradict its peers.
        if not cluster.scope.namespace:
            await self._write_statuses(seen, planned)
        for name, failure in self._failures.items() - earlier.items():
            log.warning("Could not follow an AutoscalingPolicy", policy=name, cause=failure)

    async def _plan(self) -> Plan | None:
        cluster, policies = self._cluster, self._policies
        planner = Planner(cluster.autoscalers, policies.selecting, cluster)
        listed = (each for cache in cluster.workloads.values() for each in cache)
        every = in_order(filter(planner.concerns, listed))
        async for some in in_slices(every, _WORKLOADS_A_SLICE):
            if not self._sees_all():
                return None
            for workload in some:
                # One that is unseen, or whose namespace is, counts as gone for the moment, and
                # not as no longer selected.
                if not policies.lacks_labels(workload.ref):
                    planner.add(workload)
        return planner.finish() if self._sees_all() else None

    def _sees_all(self) -> bool:
        """Not seeing a policy must never look like its removal."""
        policies = self._policies
        return (
            policies.cache.available and policies.namespaces.available and not self._cluster.stale
        )

    async def _write_statuses(self, policies: list[Policy], planned: Plan) -> None:
        outdated = []
        async for some in in_slices(policies, _STATUSES_A_SLICE):
            for policy in some:
                failure = self._failures.get(policy.name, "")
                status = status_of(policy, planned.matches[policy.name], failure)
                if status != policy.status:
                    outdated.append((policy, status))
        # Whoever has edited a policy is waiting for its status.
        outdated.sort(
            key=lambda each: each[0].status.get("observedGeneration") == each[0].generation
        )
        for policy, status in outdated[:_MOST_IN_A_PASS]:
            path = kinds.POLICY.path(name=policy.name, subresource="status")
            await self._attempt(
                policy.name, self._client.patch(path, {"status": status}, Patch.MERGE)
            )

    async def _create(self, write: Write) -> None:
        target, name = write.target, autoscaler_name(write.target)
        taken = self._cluster.autoscalers.get(target.namespace, name)
        if taken and taken.target != target:
            message = f"{target} gets no VPA, because the name {name} is taken"
            raise ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, message)
        annotations = {APPLIED_ANNOTATION: write.applied} if write.applied else {}
        metadata = {"name": name, "ownerReferences": write.owners, "annotations": annotations}
        body = {"metadata": metadata, "spec": write.spec}
        head = {"apiVersion": kinds.VPA.api_version, "kind": kinds.VPA.name}
        await self._client.create(kinds.VPA.path(target.namespace), head | body)
        log.info("Created a VPA", vpa=f"{target.namespace}/{name}", policy=write.policy.name)

    async def _change(self, vpa: Autoscaler, write: Write) -> None:
        metadata = {
            "resourceVersion": vpa.resource_version,
            "ownerReferences": write.owners,
            "annotations": {APPLIED_ANNOTATION: write.applied},
        }
        # In a merge patch, it takes a null to remove a field.
        update = {"minReplicas": None} | write.spec.get("updatePolicy", {})
        spec = {"updatePolicy": update, "resourcePolicy": write.spec.get("resourcePolicy")}
        path = kinds.VPA.path(vpa.namespace, vpa.name)
        await self._client.patch(path, {"metadata": metadata, "spec": spec}, Patch.MERGE)

    async def _delete(self, vpa: Autoscaler) -> None:
        # Only as we saw it: a person may have taken it over since.
        options = {"preconditions": {"uid": vpa.uid, "resourceVersion": vpa.resource_version}}
        await self._client.delete(kinds.VPA.path(vpa.namespace, vpa.name), options)
        log.info("Deleted a VPA that no policy asks for any more", vpa=vpa)

    async def _attempt(self, policy: str, request: Awaitable[object]) -> None:
        try:
            await request
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):  # The cache lags.
                self._failures.setdefault(policy, error.message)
