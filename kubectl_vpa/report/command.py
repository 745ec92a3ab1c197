"""`vpa report`."""

import asyncio
from pathlib import Path

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options
from kubectl_vpa.output.terminal import note
from kubectl_vpa.report.collect import read_report
from kubectl_vpa.report.files.helm.files import write_values
from kubectl_vpa.report.files.helm.paths import PathRule, parse_rules
from kubectl_vpa.report.files.helm.releases import read_releases
from kubectl_vpa.report.files.helm.values import place
from kubectl_vpa.report.files.kustomize import write_patches
from kubectl_vpa.report.files.patches import PatchSet, plan_patches
from kubectl_vpa.report.findings.rows import Prices
from kubectl_vpa.report.findings.totals import Report
from kubectl_vpa.report.flags import recommender_flags, recommender_options
from kubectl_vpa.report.formats.document import as_json, as_yaml
from kubectl_vpa.report.formats.markdown import as_markdown
from kubectl_vpa.report.formats.page import as_html
from kubectl_vpa.report.formats.spreadsheet import as_csv
from kubectl_vpa.report.formats.table import print_table
from kubectl_vpa.report.nodes.command import report_nodes
from kubectl_vpa.report.prices import price_options, prices_of
from kubectl_vpa.report.realised.command import report_realised
from kubectl_vpa.report.threshold import parse_threshold
from recommender.flags import Flags
from vpa.model.times import DAY, parse_span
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
  vpa report -n shop --helm-values=sizes --helm-path=deployment/web:app=server.resources
  vpa report -A --realised --since=7d

With --prometheus-address, the recommender's flags for labels, percentiles, margin, minimums and
rounding work here too. The exit code is 1 for an error, 2 for a wrong command line, and 3 for
--fail-above."""


@click.command(epilog=_EPILOG, context_settings={"allow_extra_args": True})
@cluster_options(many=True)
@click.option(
    "-o", "--output", type=click.Choice(["table", *_FORMATS]), default="table", help="The format."
)
@price_options
@click.option(
    "--patches",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the advice there, as Kustomize patches.",
)
@click.option(
    "--helm-values",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the advice there, as a values file for each Helm release.",
)
@click.option(
    "--helm-path",
    multiple=True,
    metavar="[KIND/NAME][:CONTAINER]=PATH",
    help="Where a chart keeps a container's resources. May be repeated.",
)
@click.option(
    "--fail-above",
    metavar="LIMIT",
    help="Exit with 3 if more is wasted: a share of CPU or memory, such as 30%, or money a month.",
)
@click.option("--nodes", is_flag=True, help="Show how many nodes could go instead, for each pool.")
@click.option("--realised", is_flag=True, help="Show what Snug has saved so far instead.")
@click.option(
    "--since",
    type=parse_span,
    metavar="DURATION",
    help="How far back --realised looks. Default: 30d.",
)
@recommender_options
def command(
    *,
    access: ClusterOptions,
    output: str,
    cpu_price: float | None,
    memory_price: float | None,
    currency: str,
    patches: Path | None,
    helm_values: Path | None,
    helm_path: tuple[str, ...],
    fail_above: str | None,
    nodes: bool,
    realised: bool,
    since: float | None,
    **recommender: tuple[str, ...],
) -> None:
    """Show each container's request, usage and advice, and what is wasted or at risk.

    The advice comes from the VPAs' statuses or, with --prometheus-address, from history alone.
    """
    if click.get_current_context().args:
        # Not quoted, as click would: it may be half of an unquoted password.
        raise UsageError("report takes no arguments; choose workloads with -n, -A and -l")
    prices = prices_of(cpu_price, memory_price, currency)
    threshold = None if fail_above is None else parse_threshold(fail_above, priced=bool(prices))
    flags = recommender_flags(recommender)
    paths = _helm_paths(helm_path, helm_values, patches)
    if realised:
        if flags or patches or helm_values or threshold or nodes:
            raise UsageError(
                "--realised looks back, so it goes with neither --nodes, --patches, "
                "--helm-values, --fail-above nor --prometheus-address"
            )
        if since is not None and since <= 0:
            raise UsageError("--since must be above 0, as in 7d")
        report_realised(access, prices, since or 30 * DAY, output)
        return
    if since is not None:
        raise UsageError("--since has no effect without --realised")
    for warning in flags.warnings() if flags else ():
        note(warning)
    if nodes:
        if prices or patches or threshold:
            raise UsageError("--nodes goes with neither prices, --patches nor --fail-above")
        if helm_values:
            raise UsageError("--nodes does not go with --helm-values")
        report_nodes(access, flags, output)
        return

    report, plan = asyncio.run(_read(access, flags, prices, patches=bool(patches or helm_values)))
    if output != "table":
        # As bytes, because these formats are UTF-8 whatever the locale is.
        click.echo(_FORMATS[output](report).encode(errors="replace"), nl=False)
    elif report.rows:
        print_table(report)
    for line in (*report.heading.notes, *plan.notes):
        note(line)
    if patches and report.rows:
        for line in write_patches(patches, plan.patches):
            note(line)
    if helm_values and report.rows:
        sizes, unplaced = place(plan.patches, asyncio.run(read_releases(access)), paths)
        for line in (*unplaced, *write_values(helm_values, sizes)):
            note(line)
    if threshold:
        threshold.check(report)


async def _read(
    access: ClusterOptions, flags: Flags | None, prices: Prices | None, *, patches: bool
) -> tuple[Report, PatchSet]:
    async with access.open() as cluster:
        report, targets = await read_report(cluster, access, flags, prices)
    plan = plan_patches(targets, report.rows, now=report.heading.at) if patches else PatchSet()
    return report, plan


def _helm_paths(
    texts: tuple[str, ...], values: Path | None, patches: Path | None
) -> list[PathRule]:
    if texts and not values:
        raise UsageError("--helm-path has no effect without --helm-values")
    if values and patches and values.resolve() == patches.resolve():
        raise UsageError("--helm-values and --patches each need a directory of their own")
    try:
        return parse_rules(texts)
    except ValueError as error:
        raise UsageError(f"--helm-path: {error}") from None
