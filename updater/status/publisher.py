"""Telling users why: the condition `RecommendationApplied`, Events and the log."""

import math
from http import HTTPStatus
from typing import NamedTuple

from msgspec.structs import replace

from updater.status.statement import Statement
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.events import Events
from vpa.kube.kinds import VPA
from vpa.kube.permission import NamespacedPermission
from vpa.kube.status import patch_status
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards.size_hold import as_condition
from vpa.model.lint import Finding
from vpa.model.reasons import Reason
from vpa.model.status import (
    APPLIED,
    SIZE_HELD,
    Condition,
    Status,
    condition,
    merge_conditions,
)
from vpa.model.times import format_instant
from vpa.runtime.logs import Logger

log = Logger(__name__)

# Where every VPA begins. Saying so would be an Event for each of them at each start.
_UNEVENTFUL = (Reason.UP_TO_DATE, Reason.NO_RECOMMENDATION, Reason.NO_PODS, Reason.UPDATE_MODE)


class Published(NamedTuple):
    # What the VPA has now, unless someone else has written too.
    status: Status
    # For how long there is no need to publish the same again.
    quiet_seconds: float


class Publisher:
    def __init__(self, cluster: Cluster, events: Events) -> None:
        self._cluster, self._events = cluster, events
        # By UID, the latest reason and findings.
        self._said: dict[str, tuple[str, tuple[Finding, ...]]] = {}
        self._may_write = NamespacedPermission(
            f"patch {VPA.plural}/status",
            needed_for=f"the condition {APPLIED} and guard size-hold",
            clock=cluster.clock,
        )

    def keep_only(self, uids: set[str]) -> None:
        self._said = {uid: each for uid, each in self._said.items() if uid in uids}

    async def publish(self, statement: Statement) -> Published:
        vpa, reason, message, findings, held, harmed = statement
        stored = vpa.status.condition(APPLIED)
        before, known = self._said.get(vpa.uid, (stored.reason if stored else "", ()))
        self._said[vpa.uid] = reason, findings
        uneventful = reason in _UNEVENTFUL and before in ("", *_UNEVENTFUL)
        if (reason != before and not uneventful) or harmed:
            log.info("A VPA's state has changed", vpa=vpa, reason=reason, detail=message)
            await self._events.emit(VPA, vpa, reason, message, warning=not reason.routine)
        for finding in (each for each in findings if each not in known):
            await self._events.emit(VPA, vpa, finding.reason, finding.message, warning=True)
        applied = condition(APPLIED, reason is Reason.UP_TO_DATE, reason, message)
        return await self._write(vpa, [applied, as_condition(held)] if held else [applied])

    async def _write(self, vpa: Autoscaler, ours: list[Condition]) -> Published:
        stored = (each for each in vpa.status.conditions if each.type in (APPLIED, SIZE_HELD))
        if set(map(_gist, stored)) == set(map(_gist, ours)):
            return Published(vpa.status, math.inf)
        if not self._may_write.worth_trying(vpa.namespace):
            return Published(vpa.status, self._may_write.pause(vpa.namespace))
        instant = format_instant(self._cluster.clock.now())

        def merged(latest: Autoscaler) -> tuple[Condition, ...]:
            return merge_conditions(
                latest.status, ours, owned=(APPLIED, SIZE_HELD), instant=instant
            )

        try:
            await patch_status(self._cluster, vpa, lambda latest: {"conditions": merged(latest)})
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                self._may_write.note_denial(vpa.namespace)
            else:
                log.warning("Could not write a condition", vpa=vpa, cause=error)
            return Published(vpa.status, 0)
        self._may_write.note_success(vpa.namespace)
        # The condition SizeHeld bears on the next plan.
        quiet = 0 if vpa.status.condition(SIZE_HELD) else math.inf
        return Published(replace(vpa.status, conditions=merged(vpa)), quiet)


def _gist(said: Condition) -> tuple[str, ...]:
    return said.type, said.status, said.reason, said.message
