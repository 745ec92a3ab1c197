"""`vpa demo`."""

import click

from kubectl_vpa.demo.run import run_demo


@click.command()
@click.option("--prometheus", is_flag=True, help="Learn from eight days in a real Prometheus.")
@click.option("--keep", is_flag=True, help="Leave the sandbox up to play in, until Ctrl-C.")
def command(*, prometheus: bool, keep: bool) -> None:
    """Watch Snug work on a real local control plane, with simulated nodes and usage.

    It needs etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kubectl on PATH,
    or else micromamba, mamba or conda to install them once.
    """
    run_demo(click.echo, prometheus=prometheus, keep=keep)
