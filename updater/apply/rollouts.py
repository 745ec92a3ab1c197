"""The requests that start a Deployment's rollout or undo it, and the Events that tell of them."""

import dataclasses
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from updater.apply.revalidator import CHANGED
from updater.metrics import Metrics, RolloutStep
from updater.plan.actions import Rollout
from updater.plan.candidates import Selection
from updater.plan.context import PlanContext
from updater.progress.rollouts import to_undo
from updater.progress.state import PendingRollout
from updater.record.store import StateStore
from updater.snapshot.workload import WorkloadSnapshot
from vpa.kube.client import ApiError, Client, Patch
from vpa.kube.events import Events
from vpa.kube.kinds import DEPLOYMENT, VPA
from vpa.kube.wire.common import Meta, Wire
from vpa.kube.wire.workload import decode_workload
from vpa.model.deployment import RESTARTED_ANNOTATION
from vpa.model.reasons import Hold, Reason
from vpa.runtime.logs import Logger

log = Logger(__name__)

# So that the failure itself still fits into the condition's message.
_LONGEST_QUOTE = 300
_UNRECORDED = Hold(
    Reason.REQUEST_FAILED, "a rollout starts only once the VPA's record has it; see `vpa doctor`"
)


class _Object(Wire):
    metadata: Meta


class RolloutRequests:
    def __init__(
        self, client: Client, events: Events, states: StateStore, metrics: Metrics
    ) -> None:
        self._client, self._events, self._states, self._metrics = client, events, states, metrics

    async def start(self, action: Rollout, context: PlanContext) -> Rollout | Hold:
        """Gives why not, if it is sure not to have started. Otherwise the next review will see."""
        workload, after, sent = context.workload, context.after(action).state, False
        assert after.rollout
        try:
            if not (version := await self._version_as_seen(workload)):
                return CHANGED
            if not await self._states.save_for_certain(workload, after):
                return _UNRECORDED
            sent = True
            await self._annotate(workload, version, after.rollout.restarted_at)
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                return CHANGED
            self._metrics.rollout(RolloutStep.REQUEST_FAILED)
            if not sent or 0 < error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                return Hold(Reason.REQUEST_FAILED, f"the rollout was not started: {error.message}")
            log.warning("A rollout may or may not have started", vpa=workload.vpa, cause=error)
            return action
        log.info("Started a rollout", vpa=workload.vpa, change=action.summary)
        self._metrics.rollout(RolloutStep.STARTED)
        message = f"Started a rollout to replace {action.summary}"
        await self._events.emit(VPA, workload.vpa, "RolloutStarted", message)
        return dataclasses.replace(action, answered=True)

    async def undo_failed(self, selections: list[Selection]) -> None:
        """Notes in the selections how that went, for the rest of the pass to go by."""
        for index, selection in enumerate(selections):
            context = selection.context
            if rollout := to_undo(context.state, context.workload):
                with log.containing("Could not undo a rollout", vpa=context.vpa):
                    rollout = replace(rollout, undo_error=await self._undo(rollout, context))
                    context = replace(context, state=replace(context.state, rollout=rollout))
                    selections[index] = replace(selection, context=context)
                    self._states.remember(context.vpa, context.state)

    async def _undo(self, rollout: PendingRollout, context: PlanContext) -> str:
        """Gives the error that stands in its way, if any. The next pass comes to it again."""
        workload = context.workload
        # First, since the old ReplicaSet may have pods to make up, which need the size's hold.
        await self._states.save(workload, context.state)
        try:
            if not (version := await self._version_as_seen(workload)):
                return rollout.undo_error
            await self._annotate(workload, version, rollout.earlier or None)
        except ApiError as error:
            self._metrics.rollout(RolloutStep.REQUEST_FAILED)
            log.warning("Could not undo a rollout", vpa=workload.vpa, cause=error)
            if error.status == HTTPStatus.CONFLICT:
                return rollout.undo_error
            said = error.message[:_LONGEST_QUOTE] or "no answer"
            if not rollout.undo_error:
                message = f"Could not restore the Deployment's template ({said}); will try again"
                await self._events.emit(
                    VPA, workload.vpa, "RolloutNotUndone", message, warning=True
                )
            return said
        log.info("Undid a rollout", vpa=workload.vpa, cause=rollout.failure)
        self._metrics.rollout(RolloutStep.UNDONE)
        message = f"Restored the Deployment's template, since {rollout.failure}"
        await self._events.emit(VPA, workload.vpa, "RolloutUndone", message, warning=True)
        return ""

    async def _version_as_seen(self, workload: WorkloadSnapshot) -> str:
        """The Deployment's resourceVersion, unless it is no longer what the decision went by."""
        seen = workload.target
        assert seen
        body = await self._client.get(DEPLOYMENT.path(seen.namespace, seen.name))
        if decode_workload(DEPLOYMENT.name, body) != seen:
            return ""
        return msgspec.json.decode(body, type=_Object).metadata.resource_version

    async def _annotate(self, workload: WorkloadSnapshot, version: str, value: str | None) -> None:
        assert workload.target
        change = {
            "metadata": {"resourceVersion": version},
            "spec": {"template": {"metadata": {"annotations": {RESTARTED_ANNOTATION: value}}}},
        }
        # One attempt: a second could conflict with the first, which would pass for a refusal.
        await self._client.request(
            "PATCH",
            DEPLOYMENT.path(workload.target.namespace, workload.target.name),
            body=change,
            content_type=Patch.MERGE,
            params={"fieldManager": "vpa-updater"},
            attempts=1,
        )
