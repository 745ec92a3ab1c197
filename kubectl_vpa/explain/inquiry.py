"""Reads what the three programs would see of one VPA, and asks each in turn."""

from http import HTTPStatus

from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.cluster.installation import find_installation
from kubectl_vpa.cluster.names import autoscaler_named
from kubectl_vpa.cluster.programs import Programs
from kubectl_vpa.explain.derivation import Recomputation
from kubectl_vpa.explain.document import Explanation, HoldReason
from kubectl_vpa.explain.new_pod import new_pod
from kubectl_vpa.explain.next_pass import next_pass
from kubectl_vpa.explain.node_classes import classes_of
from recommender.checkpoints.codec import Checkpoint, reset_of
from recommender.checkpoints.store import Store
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import CHECKPOINT
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import autoscalers_of


class Inquiry:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._notes: list[str] = []

    async def explain(self, name: str) -> Explanation:
        cluster = self._cluster
        await fill(cluster)
        vpa = autoscaler_named(cluster, name)
        programs = Programs(cluster, await find_installation(cluster.client))
        recommending, acting = programs.recommending(vpa), await programs.stand_ins(vpa.namespace)
        observer, learning = acting.observer, Policies(cluster, recommending.default_settings())
        await programs.fill()
        checkpoints = await self._checkpoints(vpa)

        planned = await next_pass(vpa.name, observer, cluster, programs)
        # Also those that another VPA sizes.
        pods = [p for p in observer.pods if vpa in autoscalers_of(p.owner, p.labels, cluster)]
        now = cluster.clock.now()
        totals = acting.view.record(vpa).total_demand
        recomputation = Recomputation(
            vpa, pods, checkpoints, recommending, cluster, learning, totals
        )
        return Explanation(
            vpa.namespace,
            vpa.name,
            f"{vpa.target.kind}/{vpa.target.name}" if vpa.target else "",
            vpa.mode,
            recomputation.containers(),
            new_pod(vpa, pods, acting.admitting, acting.view, acting.policies.settings_of, now=now),
            planned.pods,
            HoldReason(*planned.summary),
            vpa.status.conditions,
            programs.notes + self._notes + planned.notes,
            planned.safety,
            classes_of(vpa, pods, observer),
        )

    async def _checkpoints(self, vpa: Autoscaler) -> list[Checkpoint]:
        try:
            every = [each async for each in Store(self._cluster).read({vpa.namespace})]
        except ApiError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            self._notes.append(f"No history is shown, as {CHECKPOINT} cannot be listed.")
            return []
        own = [each for each in every if each.spec.vpa_object_name == vpa.name]
        if vpa.reset and any(reset_of(each) != vpa.reset for each in own):
            self._notes.append("A reset is pending, so this history is about to be forgotten.")
        return own
