"""The estimate as a table and a page for people, and as one document for JSON and YAML."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
import yaml

from kubectl_vpa.output import terminal
from kubectl_vpa.output.html import render
from kubectl_vpa.report.findings.totals import Heading
from kubectl_vpa.report.nodes.estimate import Capacity, Estimate, PoolEstimate
from kubectl_vpa.report.nodes.records import Constraint
from kubectl_vpa.report.words import count
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import format_instant

FORMATS = ("table", "json", "yaml", "html")

_NUMBERS = ("PODS", "WITH ADVICE", "NODES", "REPACKED", "ADVISED", "COULD GO", "CPU", "MEMORY")
_WORDS = {
    Constraint.ANTI_AFFINITY: "required pod anti-affinity",
    Constraint.AFFINITY: "required pod affinity",
    Constraint.SPREAD: "topology spread constraints",
    Constraint.HOST_PORTS: "host ports",
    Constraint.VOLUMES: "persistent volumes' zones and attach limits",
    Constraint.HOST_PATHS: "hostPath volumes",
    Constraint.CLAIMS: "resource claims",
    Constraint.DO_NOT_EVICT: "annotations that forbid eviction",
    Constraint.NO_CONTROLLER: "no controller to replace the pod",
    Constraint.SCHEDULER: "another scheduler's rules",
}
_NEVER_COUNTED = (
    "disruption budgets",
    "pools' minimum sizes",
    "spare room for rollouts and peaks",
    "moves between pools",
)


def print_estimate(estimate: Estimate, output: str, notes: Sequence[str], *, now: float) -> None:
    if output == "json":
        terminal.print_json(document(estimate, notes, now=now))
    elif output == "yaml":
        click.echo(yaml.safe_dump(document(estimate, notes, now=now), sort_keys=False), nl=False)
    elif estimate.pools:
        _print_table(estimate)
    for line in notes if estimate.pools else (*notes, "the cluster has no nodes"):
        terminal.note(line)


def as_html(estimate: Estimate, heading: Heading) -> str:
    stages = (
        s for each in estimate.pools.values() for s in (each.now, each.repacked, each.advised)
    )
    return render(
        "kubectl_vpa.report",
        "nodes.html",
        estimate=estimate,
        heading=heading,
        outcome=list(_sentences(estimate)),
        caveats=list(_caveats(estimate)),
        most_nodes=max((each.nodes for each in stages), default=0),
        count=count,
    )


def document(estimate: Estimate, notes: Sequence[str], *, now: float) -> dict[str, Any]:
    return {
        "version": 1,
        "generatedAt": format_instant(now),
        "notes": list(notes),
        "total": _outcome(estimate.total),
        "pools": [
            {"name": pool.name, "label": pool.label or None} | _outcome(outcome)
            for pool, outcome in estimate.pools.items()
        ],
        "podsWithoutNode": estimate.unplaced,
        "leftOut": [{"constraint": each.value, "pods": n} for each, n in estimate.left_out.items()],
        "neverCounted": list(_NEVER_COUNTED),
    }


def _outcome(outcome: PoolEstimate) -> dict[str, Any]:
    return {
        "pods": outcome.pods,
        "podsWithAdvice": outcome.advised_pods,
        "podsWithoutRoom": outcome.misfits,
        "now": _capacity(outcome.now),
        "repacked": _capacity(outcome.repacked),
        "advised": _capacity(outcome.advised),
        "freed": {
            "byRepacking": outcome.freed_by_repacking,
            "byAdvice": outcome.freed_by_advice,
            "total": outcome.freed,
        },
    }


def _capacity(capacity: Capacity) -> dict[str, float]:
    size = capacity.allocatable
    return {"nodes": capacity.nodes, CPU: size.cpu_millis / 1000, MEMORY: size.memory_bytes}


def _print_table(estimate: Estimate) -> None:
    grid, console = terminal.table("POOL", *_NUMBERS, right=_NUMBERS), terminal.console()
    for pool, outcome in estimate.pools.items():
        grid.add_row(terminal.text(pool.name), *_cells(outcome))
    if len(estimate.pools) > 1:
        grid.add_row("total", *_cells(estimate.total), style="bold")
    console.print(grid)
    console.print()
    for line in (*_sentences(estimate), *_caveats(estimate)):
        console.print(line)


def _cells(outcome: PoolEstimate) -> list[str]:
    stages = (outcome.now, outcome.repacked, outcome.advised)
    numbers = (outcome.pods, outcome.advised_pods, *(each.nodes for each in stages), outcome.freed)
    freed = outcome.now.allocatable - outcome.advised.allocatable
    sizes = ((CPU, freed.cpu_millis), (MEMORY, freed.memory_bytes))
    return [*map(str, numbers), *(terminal.amount(*each) if each[1] else "0" for each in sizes)]


def _sentences(estimate: Estimate) -> Iterator[str]:
    total = estimate.total
    if total.freed > 0:
        yield f"{total.freed:,} of {count(total.now.nodes, 'node')} could go."
    elif total.freed < 0:
        yield f"The cluster would need {count(-total.freed, 'more node')}."
    else:
        yield "The number of nodes would stay."
    yield (
        f"Repacking at today's requests {_effect(total.freed_by_repacking)}, "
        f"and the advice then {_effect(total.freed_by_advice)}."
    )
    for pool, outcome in estimate.pools.items():
        if outcome.freed_by_advice < 0 and len(estimate.pools) > 1:
            name = terminal.clean(pool.name)
            yield f"In pool {name} the advice {_effect(outcome.freed_by_advice)}."


def _caveats(estimate: Estimate) -> Iterator[str]:
    if misfits := estimate.total.misfits:
        yield (
            f"No node that they may use has room for {count(misfits, 'pod')}; "
            "each counts as what its present node can give."
        )
    if estimate.unplaced:
        yield f"Not counted: {count(estimate.unplaced, 'pod')} without a node."
    if estimate.left_out:
        yield "Left out, so fewer nodes may be able to go:"
        yield from (f"  {_WORDS[c]} ({count(n, 'pod')})" for c, n in estimate.left_out.items())
    yield f"Never counted: {', '.join(_NEVER_COUNTED)}."


def _effect(freed: int) -> str:
    if freed < 0:
        return f"needs {count(-freed, 'more node')}"
    return f"frees {count(freed, 'node')}" if freed else "frees none"
