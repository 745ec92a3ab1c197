"""`vpa plan`."""

import asyncio
from typing import BinaryIO

import click
import msgspec

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options, completer
from kubectl_vpa.output.terminal import console, print_json
from kubectl_vpa.plan.document import FleetPlan
from kubectl_vpa.plan.hypothesis import Hypothesis, setting_texts
from kubectl_vpa.plan.planning import make_plan
from kubectl_vpa.plan.policy_file import read_policies
from kubectl_vpa.plan.view import show
from vpa.kube.kinds import VPA
from vpa.model.autoscaler import Mode
from vpa.runtime.errors import UsageError


@click.command()
@click.argument("name", metavar="[WORKLOAD]", required=False, shell_complete=completer(VPA))
@cluster_options(many=True)
@click.option(
    "--mode",
    type=click.Choice([each.value for each in Mode if each is not Mode.AUTO]),
    help="The mode of every VPA. Otherwise Off is taken as InPlaceOrRecreate, except with -f.",
)
@click.option(
    "--settings",
    metavar="NAME=VALUE,...",
    multiple=True,
    help="Settings on top of all others, as in profile=careful.",
)
@click.option(
    "-f",
    "--filename",
    "files",
    type=click.File("rb"),
    multiple=True,
    help="AutoscalingPolicies to take as applied; - is standard input.",
)
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Format.")
def command(
    *,
    access: ClusterOptions,
    name: str | None,
    mode: str | None,
    settings: tuple[str, ...],
    files: tuple[BinaryIO, ...],
    output: str,
) -> None:
    """Show what would change if VPAs were switched on, or a policy applied.

    WORKLOAD is such as deployment/web or deploy/web, or a VPA's name. Without one, all VPAs in the
    namespace are planned.

    It runs the code of the updater and the webhook on what the cluster holds now, with the flags of
    their Deployments, and shows where each workload ends. Nothing is changed.
    """
    if name and access.all_namespaces:
        raise UsageError("a WORKLOAD is in one namespace; give -n in place of -A")
    try:
        texts = setting_texts(",".join(settings))
    except ValueError as error:
        raise UsageError(f"--settings: {error}") from None
    policies, passed_over = read_policies(files)
    hypothesis = Hypothesis(Mode(mode) if mode else None, texts, policies)
    plan = asyncio.run(_plan(access, hypothesis, name))
    if passed_over:
        plan.notes.insert(0, f"Only policies are read from -f, not: {', '.join(passed_over)}.")
    if output == "json":
        print_json(msgspec.to_builtins(plan))
    else:
        show(plan, console())


async def _plan(access: ClusterOptions, hypothesis: Hypothesis, name: str | None) -> FleetPlan:
    async with access.open() as cluster:
        return await make_plan(cluster, hypothesis, access.selector, name)
