"""`vpa explain`."""

import asyncio

import click
import msgspec

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options, completer
from kubectl_vpa.explain.document import Explanation
from kubectl_vpa.explain.inquiry import Inquiry
from kubectl_vpa.explain.view import show
from kubectl_vpa.output.terminal import console, print_json
from vpa.kube.kinds import VPA


@click.command()
@click.argument("name", metavar="WORKLOAD", shell_complete=completer(VPA))
@cluster_options()
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Format.")
def command(*, access: ClusterOptions, name: str, output: str) -> None:
    """Show how the advice for a WORKLOAD comes about, and what happens to each pod.

    WORKLOAD is such as deployment/web or deploy/web, or a VPA's name.

    It runs the code of the recommender, the webhook and the updater on what the cluster holds now,
    with the flags of their Deployments. Nothing is changed.
    """
    explanation = asyncio.run(_explain(access, name))
    if output == "json":
        print_json(msgspec.to_builtins(explanation))
    else:
        show(explanation, console())


async def _explain(access: ClusterOptions, name: str) -> Explanation:
    async with access.open() as cluster:
        return await Inquiry(cluster).explain(name)
