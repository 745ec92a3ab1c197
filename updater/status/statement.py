"""What a VPA's status and Events are to say."""

from typing import NamedTuple

from updater.progress.state import UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from updater.status.boost import withheld_boost
from updater.status.qos import class_change
from vpa.model.autoscaler import Autoscaler
from vpa.model.lint import Finding, lint
from vpa.model.reasons import Hold, Reason
from vpa.model.state import SizeHold
from vpa.model.status import LONGEST_MESSAGE


class Statement(NamedTuple):
    # As the API server has it.
    vpa: Autoscaler
    reason: Reason
    message: str
    findings: tuple[Finding, ...]
    size_hold: SizeHold | None
    # A pod has just been harmed, which is news even if the reason is the same.
    harmed: bool


def statement_on(workload: WorkloadSnapshot, state: UpdateState, hold: Hold) -> Statement:
    vpa, message = workload.stored, hold.message
    found = set(lint(vpa, workload.cluster.view.directory, workload.all_pods))
    notes = (
        ()
        if workload.problem or workload.override
        else (class_change(workload), withheld_boost(workload))
    )
    for note in filter(None, notes):
        found.add(note)
        if hold.reason is Reason.UP_TO_DATE:  # An Event lasts only an hour.
            message = f"{message}; {note.message}"
    return Statement(
        vpa,
        hold.reason,
        (message[:1].upper() + message[1:])[:LONGEST_MESSAGE],
        tuple(sorted(found)),
        state.back_off.size_hold if state.back_off else None,
        harmed=bool(state.probation.harms),
    )
