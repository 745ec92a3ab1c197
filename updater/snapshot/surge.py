"""What a Deployment's surge depends on outside the Deployment, and how that is found out."""

import math
from collections.abc import Sequence
from functools import partial

import msgspec

from updater.snapshot.workload import SurgeSupport
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.kinds import DEPLOYMENT, Kind
from vpa.kube.permission import Permission
from vpa.kube.reflector import Cache
from vpa.model.pod import Pod
from vpa.model.settings import Settings
from vpa.model.state import StateRecord

_REVIEW = Kind("SelfSubjectAccessReview", "authorization.k8s.io/v1", "selfsubjectaccessreviews")
_TRUSTED_SECONDS = 60.0


class _Status(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Status


class SurgeObserver:
    def __init__(
        self, cluster: Cluster, view: CachedClusterView, records: Cache[StateRecord]
    ) -> None:
        self._cluster, self._view, self._records = cluster, view, records
        # By namespace, since a Role may grant it in some only: the answer, and when it came.
        self._answers: dict[str, tuple[bool, float]] = {}
        self._may_patch = Permission(
            f"patch {DEPLOYMENT}", needed_for="replace-by: rollout", clock=cluster.clock
        )

    async def support(self, settings: Settings, pods: Sequence[Pod]) -> SurgeSupport | None:
        """None unless the settings ask for rollouts."""
        if settings.replace_by != "rollout" or not pods:
            return None
        namespace, claims = pods[0].namespace, {claim for pod in pods for claim in pod.claims}
        is_shared = partial(self._view.is_shared, namespace)
        exclusive = tuple(sorted(each for each in claims if not is_shared(each, read_only=False)))
        return SurgeSupport(
            await self._is_permitted(namespace),
            self._records.available,
            exclusive,
            frozenset(each for each in exclusive if is_shared(each, read_only=True)),
        )

    async def _is_permitted(self, namespace: str) -> bool:
        """In doubt it is: a refused patch does no harm, and an eviction in its place may."""
        client, now = self._cluster.client, self._cluster.clock.monotonic()
        allowed, asked_at = self._answers.get(namespace, (True, -math.inf))
        # The command line only reads, and would be told of its user's rights.
        if client.read_only or now - asked_at < _TRUSTED_SECONDS:
            return allowed
        what = {"verb": "patch", "group": DEPLOYMENT.group, "resource": DEPLOYMENT.plural}
        review = {"spec": {"resourceAttributes": what | {"namespace": namespace}}}
        try:
            answer = await client.create(_REVIEW.path(), review)
        except ApiError:
            return allowed
        allowed = msgspec.json.decode(answer, type=_Review).status.allowed
        if not allowed:
            self._may_patch.note_denial()
        recent = {k: v for k, v in self._answers.items() if now - v[1] < _TRUSTED_SECONDS}
        self._answers = recent | {namespace: (allowed, now)}
        return allowed
