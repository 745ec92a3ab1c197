"""The requests that change a pod, and the Events that tell of them."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from updater.plan.actions import Action, Evict, Resize
from updater.plan.in_place.patch import ResizePatch
from vpa.kube.client import ApiError, Client, Patch
from vpa.kube.events import Events
from vpa.kube.kinds import POD, VPA
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import BOOST_ANNOTATION_PREFIX, RESIZED_ANNOTATION, Pod
from vpa.model.reasons import Hold, Reason
from vpa.runtime.logs import Logger

log = Logger(__name__)


class Unanswered(Hold):
    """The request may have been carried out all the same, or may yet be."""


class PodRequests:
    def __init__(self, client: Client, events: Events) -> None:
        self._client, self._events = client, events

    async def send(self, action: Action, vpa: Autoscaler) -> Hold | None:
        """Gives why not, if it was not done."""
        pod = action.pod
        if isinstance(action, Resize):
            if not (hold := await self.resize(pod, action.patch, action.candidate.unboosts)):
                log.info("Asked for a resize", vpa=vpa, change=action.summary)
            return hold
        if hold := await self.ask_to_evict(pod, dry_run=False):
            return hold
        log.info("Evicted a pod", vpa=vpa, change=action.summary)
        # The first two are upstream's, word for word.
        emit, purpose = self._events.emit, "to apply resource recommendation."
        await emit(POD, pod, "EvictedByVPA", f"Pod was evicted by VPA Updater {purpose}")
        await emit(VPA, vpa, "EvictedPod", f"VPA Updater evicted Pod {pod.name} {purpose}")
        why = action.no_rollout if isinstance(action, Evict) else ""
        note = f"; no rollout is tried since {why}" if why else ""
        await emit(VPA, vpa, "Replacing", f"Replacing {action.summary}{note}")
        return None

    async def ask_to_evict(self, pod: Pod, *, dry_run: bool) -> Hold | None:
        # The UID keeps a StatefulSet's next pod, which has the same name, from being hit instead.
        options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else None}
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": options,
        }
        try:
            # One attempt: a budget's refusal comes with Retry-After too, but means "not this pass".
            path = POD.path(pod.namespace, pod.name, "eviction")
            await self._client.request("POST", path, body=eviction, attempts=1)
        except ApiError as error:
            return _eviction_hold(pod, error)
        return None

    async def resize(
        self, pod: Pod, patch: ResizePatch, unboosts: Sequence[str] = ()
    ) -> Hold | None:
        """`ResizeInfeasible` is a definite refusal. Any other hold may pass."""
        same_pod = {"op": "test", "path": "/metadata/uid", "value": pod.uid}
        try:
            if patch.operations:
                path = POD.path(pod.namespace, pod.name, "resize")
                await self._client.patch(path, [same_pod, *patch.operations], Patch.JSON)
        except ApiError as error:
            passing = error.transient or error.status == HTTPStatus.NOT_FOUND
            reason = Reason.REQUEST_FAILED if passing else Reason.RESIZE_INFEASIBLE
            return _failure(error, reason, f"the resize of pod {pod.name}")
        unboosted = {BOOST_ANNOTATION_PREFIX + name: None for name in unboosts}
        await self.annotate(pod, {RESIZED_ANNOTATION: "true", **patch.annotations, **unboosted})
        return None

    async def annotate(self, pod: Pod, annotations: Mapping[str, str | None]) -> None:
        """None removes one."""
        change = {"metadata": {"uid": pod.uid, "annotations": annotations}}
        try:
            await self._client.patch(POD.path(pod.namespace, pod.name), change, Patch.MERGE)
        except ApiError as error:
            log.warning("Could not annotate a resized pod", pod=pod.name, cause=error)

    async def confirm_resize(self, pod: Pod, vpa: Autoscaler, summary: str) -> None:
        """Called once the node has done it, which is when it is true."""
        log.info("Resized a pod", vpa=vpa, change=summary)
        message = "Pod was resized in place by VPA Updater."
        await self._events.emit(POD, pod, "InPlaceResizedByVPA", message)
        if vpa.name:
            await self._events.emit(VPA, vpa, "Resized", f"Resized {summary}")


def _failure(error: ApiError, reason: Reason, request: str) -> Hold:
    # 502 and 504 are how something in between says that it got no answer.
    unknown = error.status in (0, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
    return (Unanswered if unknown else Hold)(reason, f"{request} failed: {error.message}")


def _eviction_hold(pod: Pod, error: ApiError) -> Hold:
    budget = next((each.message for each in error.causes if each.reason == "DisruptionBudget"), "")
    # A pod under two budgets is refused too, with a plain server error.
    if not budget and "PodDisruptionBudget" not in error.message:
        return _failure(error, Reason.REQUEST_FAILED, f"the eviction of pod {pod.name}")
    message = f"a PodDisruptionBudget refuses: {budget or error.message}"
    if not pod.ready:
        message += (
            "; to let pods that are not Ready go, set unhealthyPodEvictionPolicy: AlwaysAllow"
        )
    return Hold(Reason.DISRUPTION_BUDGET, message)
