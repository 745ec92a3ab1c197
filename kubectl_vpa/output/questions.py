"""Asking before a command changes something."""

import sys

import click

from kubectl_vpa.output.terminal import clean
from vpa.runtime.errors import UsageError

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")


def need_terminal(*, yes: bool) -> None:
    if not (yes or sys.stdin.isatty()):
        raise UsageError("there is no terminal to ask for confirmation on; pass --yes")


def confirm(question: str, *, yes: bool) -> None:
    if not yes:
        click.confirm(clean(question), abort=True, err=True)
