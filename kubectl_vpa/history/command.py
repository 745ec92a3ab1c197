"""`vpa history`."""

import asyncio
import math

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options, completer, fill
from kubectl_vpa.cluster.names import autoscaler_named
from kubectl_vpa.cluster.records import journal_of, read_records
from kubectl_vpa.history.formats import Change, as_document, show
from kubectl_vpa.output.terminal import console, note, print_json
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.model.autoscaler import Autoscaler
from vpa.model.selector import Selector
from vpa.model.times import parse_span
from vpa.runtime.errors import FatalError, UsageError


@click.command()
@click.argument("workload", required=False, shell_complete=completer(kinds.VPA))
@cluster_options(many=True)
@click.option(
    "--since", type=parse_span, metavar="DURATION", help="Only so far back, as in 12h or 7d."
)
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Format.")
def command(
    *, access: ClusterOptions, workload: str | None, since: float | None, output: str
) -> None:
    """Show each change that Snug has made to a WORKLOAD, a namespace or, with -A, the cluster.

    WORKLOAD is such as deployment/web, or a VPA's name.
    """
    if workload and access.all_namespaces:
        raise UsageError(f"name the namespace of {workload} with -n, in place of -A")
    changes = asyncio.run(_read(access, workload, math.inf if since is None else since))
    if output == "json":
        print_json(as_document(changes))
    elif changes:
        show(changes, console(), namespaces=access.all_namespaces, workloads=not workload)
    else:
        note(f"no change is on record{'' if since is None else ' for that time'}")


async def _read(access: ClusterOptions, workload: str | None, seconds: float) -> list[Change]:
    async with access.open() as cluster:
        by_workload = workload or access.selector.requirements
        await fill(cluster, skipped=() if by_workload else kinds.WORKLOADS)
        only = autoscaler_named(cluster, workload).name if workload else None
        earliest, changes = cluster.clock.now() - seconds, []
        for record in await read_records(cluster):
            own = record.node_class
            name = own.vpa if own else record.name
            vpa = cluster.autoscalers.get(record.namespace, name)
            if only not in (None, name) or not _matches(access.selector, vpa, cluster):
                continue
            try:
                changes += [
                    Change(
                        record.namespace,
                        name,
                        vpa.target if vpa else None,
                        entry,
                        own.nodes if own else None,
                    )
                    for entry in journal_of(record)
                    if entry.last_at >= earliest
                ]
            except FatalError as error:
                if only:
                    raise
                note(error)
        return sorted(changes, key=lambda each: (each.entry.at, each.namespace, each.vpa))


def _matches(selector: Selector, vpa: Autoscaler | None, cluster: Cluster) -> bool:
    workload = cluster.workload(vpa.target) if vpa and vpa.target else None
    return selector.matches(workload.labels if workload else {})
