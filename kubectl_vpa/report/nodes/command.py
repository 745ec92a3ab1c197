"""What `vpa report` does when it is given `--nodes`."""

import asyncio

import click

from kubectl_vpa.cluster.connection import ClusterOptions
from kubectl_vpa.output.terminal import note
from kubectl_vpa.report.collect import collect
from kubectl_vpa.report.findings.totals import Heading
from kubectl_vpa.report.nodes.collect import Estimator
from kubectl_vpa.report.nodes.formats import FORMATS, as_html, print_estimate
from kubectl_vpa.report.targets import TargetWorkload
from recommender.flags import Flags
from vpa.runtime.errors import UsageError


def report_nodes(access: ClusterOptions, flags: Flags | None, output: str) -> None:
    """`access` chooses whose advice is taken. Everybody's pods are packed."""
    if output not in FORMATS:
        raise UsageError(f"--nodes has no {output} format; give -o one of {', '.join(FORMATS)}")
    estimator, heading, targets = asyncio.run(_read(access, flags))
    estimate = estimator.estimate(targets, now=heading.at)
    if output == "html":
        # As bytes, because the page is UTF-8 whatever the locale is.
        click.echo(as_html(estimate, heading).encode(errors="replace"), nl=False)
        for line in heading.notes:
            note(line)
    else:
        print_estimate(estimate, output, heading.notes, now=heading.at)


async def _read(
    access: ClusterOptions, flags: Flags | None
) -> tuple[Estimator, Heading, list[TargetWorkload]]:
    async with access.open() as cluster:
        estimator = Estimator(cluster)
        return estimator, *await collect(cluster, access, flags, estimator.pods(), lasting=True)
