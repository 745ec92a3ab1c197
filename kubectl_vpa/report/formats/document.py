"""JSON and YAML: one shape, in cores, bytes and seconds. docs/report.md promises it to scripts."""

import json
from copy import deepcopy
from typing import Any

import yaml

from kubectl_vpa.report.findings.rows import Finding, Measure, Money, Row
from kubectl_vpa.report.findings.totals import Report, Total
from vpa.model.resources import CPU
from vpa.model.times import format_instant

Document = dict[str, Any]


def as_json(report: Report) -> str:
    return json.dumps(document(report), indent=2) + "\n"


def as_yaml(report: Report) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text: str = yaml.dump(document(report), Dumper=dumper, sort_keys=False)
    return text


def document(report: Report) -> Document:
    heading, prices = report.heading, report.prices
    return {
        "version": 1,
        "generatedAt": format_instant(heading.at),
        "source": "prometheus" if heading.prometheus else "statuses",
        "prices": prices
        and {
            "coreHour": prices.core_hour,
            "gibHour": prices.gib_hour,
            "currency": prices.currency or None,
        },
        "cluster": heading.cluster or None,
        "since": None if heading.since is None else format_instant(heading.since),
        "tuning": heading.tuning or None,
        "notes": list(heading.notes),
        "total": _total(report.total),
        "namespaces": [{"name": name} | _total(each) for name, each in report.namespaces.items()],
        "workloads": [
            {"namespace": ref.namespace, "kind": ref.kind, "name": ref.name} | _total(each)
            for ref, each in report.workloads.items()
        ],
        "containers": [container(row) for row in report.rows],
    }


def container(row: Row) -> Document:
    return {
        "namespace": row.workload.namespace,
        "kind": row.workload.kind,
        "workload": row.workload.name,
        "container": row.container or None,
        "vpa": row.vpa or None,
        "pods": row.pods,
        "finding": row.finding.value,
        "confidence": row.confidence and row.confidence.value,
        "historySeconds": None if row.history_seconds is None else round(row.history_seconds),
        **{resource: _measure(resource, each) for resource, each in row.measures.items()},
        "monthly": _money(row.money),
        "remark": row.remark or None,
        **({"nodeClass": row.node_class} if row.node_class else {}),
        "hpa": row.hpa or None,
        "injected": row.injected,
        "resources": deepcopy(row.resources) or None,
    }


def _measure(resource: str, measure: Measure) -> Document:
    usage = measure.usage
    peak = usage.peak if usage else None
    amounts = {
        "request": measure.request,
        "limit": measure.limit,
        "usage": usage.high if usage else None,
        "advice": measure.advice,
        "lowerBound": measure.lower,
        "upperBound": measure.upper,
        "requested": measure.requested,
        "waste": measure.waste,
        "shortfall": measure.shortfall,
    }
    return {
        "finding": measure.finding.value,
        **{name: _base(resource, amount) for name, amount in amounts.items()},
        "usageSource": usage and usage.source.value,
        "usageExact": usage and usage.high_above is None,
        "peak": _base(resource, peak),
        "peakExact": None if usage is None or peak is None else usage.peak_above is None,
        "advisedRequest": _base(resource, measure.advised_request),
        "advisedLimit": _base(resource, measure.advised_limit),
        "why": measure.why or None,
    }


def _total(total: Total) -> Document:
    return {
        "containers": total.containers,
        "findings": {each.value: total.findings[each] for each in Finding},
        **{
            resource: {
                "requested": _base(resource, each.requested),
                "waste": _base(resource, each.waste),
                "shortfall": _base(resource, each.shortfall),
                "wasteShare": each.waste_share and round(each.waste_share, 4),
            }
            for resource, each in total.sums.items()
        },
        "monthly": _money(total.money),
    }


def _money(money: Money | None) -> Document:
    names = ("waste", "shortfall", "saving")
    return {name: money and round(getattr(money, name), 2) for name in names}


def _base(resource: str, amount: float | None) -> float | None:
    if amount is None:
        return None
    return round(amount) / 1000 if resource == CPU else round(amount)
