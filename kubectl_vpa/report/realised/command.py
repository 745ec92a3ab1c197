"""What `vpa report` does when it is given `--realised`."""

import asyncio

import click

from kubectl_vpa.cluster.connection import ClusterOptions
from kubectl_vpa.output.terminal import note
from kubectl_vpa.report.findings.rows import Prices
from kubectl_vpa.report.realised.collect import collect
from kubectl_vpa.report.realised.figures import line_of, start_of, total_of
from kubectl_vpa.report.realised.formats import FORMATS, Realised, print_table


def report_realised(
    access: ClusterOptions, prices: Prices | None, seconds: float, output: str
) -> None:
    report = asyncio.run(_read(access, prices, seconds))
    if output != "table":
        click.echo(FORMATS[output](report).encode(errors="replace"), nl=False)
    elif report.lines:
        print_table(report)
    for line in report.notes:
        note(line)


async def _read(access: ClusterOptions, prices: Prices | None, seconds: float) -> Realised:
    async with access.open() as cluster:
        counted, notes = await collect(cluster, access)
    now = int(cluster.clock.now())
    start = start_of(seconds, now=now)
    lines = [line_of(each, start=start, now=now) for each in counted]
    lines.sort(
        key=lambda each: (-(each.saved.money(prices) or each.saved.core_hours or 0), each.workload)
    )
    if not lines:
        notes.append("no workload here has a VPA that is switched on; try -n, -A or another -l")
    namespace, selector = cluster.scope.namespace, str(access.selector)
    name = access.cluster_name(cluster.client.server)
    return Realised(now, start, name, namespace, selector, prices, lines, total_of(lines), notes)
