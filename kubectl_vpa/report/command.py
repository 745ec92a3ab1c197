"""`vpa report`."""

import asyncio
import math
from pathlib import Path

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options
from kubectl_vpa.output.terminal import note
from kubectl_vpa.report.collect import read_report
from kubectl_vpa.report.flags import recommender_flags, recommender_options
from kubectl_vpa.report.formats.document import as_json, as_yaml
from kubectl_vpa.report.formats.markdown import as_markdown
from kubectl_vpa.report.formats.page import as_html
from kubectl_vpa.report.formats.spreadsheet import as_csv
from kubectl_vpa.report.formats.table import print_table
from kubectl_vpa.report.kustomize import write_patches
from kubectl_vpa.report.nodes.command import report_nodes
from kubectl_vpa.report.patches import PatchSet, plan_patches
from kubectl_vpa.report.rows import Prices
from kubectl_vpa.report.threshold import parse_threshold
from kubectl_vpa.report.totals import Report
from kubectl_vpa.report.words import count
from recommender.flags import Flags
from vpa.runtime.errors import UsageError

_FORMATS = {
    "json": as_json,
    "yaml": as_yaml,
    "csv": as_csv,
    "markdown": as_markdown,
    "html": as_html,
}
_EPILOG = """\b
Examples:
  vpa report -A
  vpa report -A --prometheus-address=http://localhost:9090 -o html > report.html
  vpa report -n shop --patches=sizes --fail-above=30%

With --prometheus-address, the recommender's flags for labels, percentiles, margin, minimums and
rounding work here too. The exit code is 1 for an error, 2 for a wrong command line, and 3 for
--fail-above."""


@click.command(epilog=_EPILOG, context_settings={"allow_extra_args": True})
@cluster_options(many=True)
@click.option(
    "-o", "--output", type=click.Choice(["table", *_FORMATS]), default="table", help="The format."
)
@click.option("--cpu-price", type=float, metavar="PRICE", help="What a core costs an hour.")
@click.option("--memory-price", type=float, metavar="PRICE", help="What a GiB costs an hour.")
@click.option("--currency", default="", metavar="SIGN", help="Shown with money, such as $ or EUR.")
@click.option(
    "--patches",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the advice there, as Kustomize patches.",
)
@click.option(
    "--fail-above",
    metavar="LIMIT",
    help="Exit with 3 if more is wasted: a share of CPU or memory, such as 30%, or money a month.",
)
@click.option("--nodes", is_flag=True, help="Show how many nodes could go instead, for each pool.")
@recommender_options
def command(
    *,
    access: ClusterOptions,
    output: str,
    cpu_price: float | None,
    memory_price: float | None,
    currency: str,
    patches: Path | None,
    fail_above: str | None,
    nodes: bool,
    **recommender: tuple[str, ...],
) -> None:
    """Show each container's request, usage and advice, and what is wasted or at risk.

    The advice comes from the VPAs' statuses or, with --prometheus-address, from history alone.
    """
    if click.get_current_context().args:
        # Not quoted, as click would: it may be half of an unquoted password.
        raise UsageError("report takes no arguments; choose workloads with -n, -A and -l")
    prices = _prices(cpu_price, memory_price, currency)
    threshold = None if fail_above is None else parse_threshold(fail_above, priced=bool(prices))
    flags = recommender_flags(recommender)
    for warning in flags.warnings() if flags else ():
        note(warning)
    if nodes:
        if prices or patches or threshold:
            raise UsageError("--nodes goes with neither prices, --patches nor --fail-above")
        report_nodes(access, flags, output)
        return

    report, plan = asyncio.run(_read(access, flags, prices, patches=patches is not None))
    if output != "table":
        # As bytes, because these formats are UTF-8 whatever the locale is.
        click.echo(_FORMATS[output](report).encode(errors="replace"), nl=False)
    elif report.rows:
        print_table(report)
    for line in (*report.heading.notes, *plan.notes):
        note(line)
    if patches and report.rows:
        write_patches(patches, plan.patches)
        note(f"wrote patches for {count(len(plan.patches), 'workload')} to {patches}")
    if threshold:
        threshold.check(report)


async def _read(
    access: ClusterOptions, flags: Flags | None, prices: Prices | None, *, patches: bool
) -> tuple[Report, PatchSet]:
    report, targets = await read_report(access, flags, prices)
    plan = plan_patches(targets, report.rows, now=report.heading.at) if patches else PatchSet()
    return report, plan


def _prices(cpu: float | None, memory: float | None, currency: str) -> Prices | None:
    if cpu is None and memory is None and not currency:
        return None
    if cpu is None or memory is None:
        raise UsageError("money needs both --cpu-price and --memory-price, each for an hour")
    if not all(0 <= price < math.inf for price in (cpu, memory)):
        raise UsageError("--cpu-price and --memory-price must be 0 or more")
    return Prices(cpu, memory, currency)
