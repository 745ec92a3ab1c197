"""The running totals of what is saved, to their record and back."""

import msgspec
from msgspec.structs import astuple

from updater.progress.savings import Rate, Savings, Totals
from updater.record import format as stored
from updater.record.format import instant
from vpa.model.state import StateRecord


class _Savings(stored.Fields):
    savings: stored.Savings | None = None


def encode(savings: Savings) -> stored.Savings:
    return stored.Savings(
        instant(savings.since),
        _totals(savings.totals),
        stored.Rate(*astuple(savings.rate)),
        list(map(_totals, savings.midnights)),
    )


def restore(fields: stored.Savings) -> Savings:
    return Savings(
        int(fields.since.timestamp()),
        _restored_totals(fields.totals),
        Rate(*astuple(fields.rate)),
        tuple(map(_restored_totals, fields.midnights)),
    )


def savings_in(record: StateRecord) -> Savings | None:
    """Raises ValueError if they cannot be read."""
    fields = msgspec.json.decode(record.updater, type=_Savings).savings
    return restore(fields) if fields else None


def _totals(totals: Totals) -> stored.Totals:
    return stored.Totals(instant(totals.at), *astuple(totals)[1:])


def _restored_totals(fields: stored.Totals) -> Totals:
    return Totals(int(fields.at.timestamp()), *astuple(fields)[1:])
