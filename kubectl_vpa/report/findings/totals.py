"""Rows put together: their order, and their totals by namespace."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubectl_vpa.report.findings.rows import Finding, Measure, Money, Prices, Row
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES


@dataclass(frozen=True, slots=True)
class Sum:
    """Of one resource over all pods, in millicores or bytes. None if no row has a figure."""

    requested: int | None
    # The part of that for which there is advice.
    compared: int | None
    waste: int | None
    shortfall: int | None

    @property
    def waste_share(self) -> float | None:
        return (self.waste or 0) / self.compared if self.compared else None


@dataclass(frozen=True, slots=True)
class Total:
    """The rows of a namespace, or of all, added up."""

    containers: int
    findings: Counter[Finding]
    sums: Mapping[str, Sum]
    money: Money | None


@dataclass(frozen=True, slots=True)
class Heading:
    """When a report was made, of what, and from which source."""

    at: float
    # Empty for all of them.
    namespace: str = ""
    selector: str = ""
    # Prometheus's address without its login, if the advice comes from there.
    prometheus: str = ""
    # What is missing and why, a line each. In an empty report, the one line says what to try.
    notes: Sequence[str] = ()
    # The kubeconfig's context, or else the API server's host.
    cluster: str = ""
    # When the longest history in the report begins.
    since: float | None = None
    # The strategy, percentiles and margin behind the advice, in a line.
    tuning: str = ""


@dataclass(frozen=True, slots=True)
class Report:
    heading: Heading
    prices: Prices | None
    # The most wasteful first.
    rows: list[Row]
    namespaces: dict[str, Total]
    # In the order of their first rows.
    workloads: dict[Ref, Total]
    total: Total


def summarize(heading: Heading, rows: Iterable[Row], prices: Prices | None) -> Report:
    ordered = list(rows)
    total = _total(ordered)

    def weight(row: Row) -> tuple[float, float, int]:
        """Without prices, cores and bytes are compared by their share of all that is requested."""
        shares = (
            (row.measures[each].waste or 0) / (total.sums[each].requested or 1)
            for each in RESOURCES
        )
        return row.money.waste if row.money else 0, sum(shares), -list(Finding).index(row.finding)

    ordered.sort(key=weight, reverse=True)
    grouped: dict[str, list[Row]] = {}
    for row in ordered:
        grouped.setdefault(row.workload.namespace, []).append(row)
    namespaces = {name: _total(grouped[name]) for name in sorted(grouped)}
    owned: dict[Ref, list[Row]] = {}
    for row in ordered:
        owned.setdefault(row.workload, []).append(row)
    workloads = {ref: _total(own) for ref, own in owned.items()}
    return Report(heading, prices, ordered, namespaces, workloads, total)


def _total(rows: list[Row]) -> Total:
    priced = [row.money for row in rows if row.money]
    money = Money(sum(each.waste for each in priced), sum(each.shortfall for each in priced))
    return Total(
        containers=len(rows),
        findings=Counter(row.finding for row in rows),
        sums={each: _sum([row.measures[each] for row in rows]) for each in RESOURCES},
        money=money if priced else None,
    )


def _sum(measures: list[Measure]) -> Sum:
    return Sum(
        requested=_known_sum(each.requested for each in measures),
        compared=_known_sum(each.requested for each in measures if each.waste is not None),
        waste=_known_sum(each.waste for each in measures),
        shortfall=_known_sum(each.shortfall for each in measures),
    )


def _known_sum(amounts: Iterable[int | None]) -> int | None:
    known = [each for each in amounts if each is not None]
    return sum(known) if known else None
