"""The journal's entries, to their record and back."""

import msgspec

from updater.progress.journal.entry import Entry, Journal, Method, Outcome, Why
from updater.record import format as stored
from updater.record.format import instant
from vpa.kube.wire.state import pod_size, wire_size
from vpa.model.state import StateRecord


class _Journal(stored.Fields):
    journal: tuple[stored.Change, ...] = ()


def encode(entry: Entry) -> stored.Change:
    return stored.Change(
        entry.number,
        instant(entry.at),
        wire_size(entry.before),
        wire_size(entry.after),
        entry.why,
        entry.method,
        entry.outcome,
        entry.pods,
        None if entry.last_at == entry.at else instant(entry.last_at),
        entry.steps,
        entry.message,
    )


def restore(change: stored.Change) -> Entry:
    return Entry(
        change.number,
        int(change.at.timestamp()),
        int((change.last_at or change.at).timestamp()),
        pod_size(change.before),
        pod_size(change.after),
        Why(change.cause),
        Method(change.method),
        Outcome(change.outcome),
        change.pods,
        change.steps,
        change.message,
    )


def journal_in(record: StateRecord) -> Journal:
    """Raises ValueError if it cannot be read."""
    return tuple(map(restore, msgspec.json.decode(record.updater, type=_Journal).journal))
