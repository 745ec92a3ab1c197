"""The commands `vpa` and `kubectl-vpa`."""

import importlib
from typing import Any

import click
from click.shell_completion import CompletionItem

from vpa import __version__
from vpa.runtime.errors import FatalError

# Each is the `command` in NAME/command.py, imported only when it is run so that --help is quick.
COMMANDS = {
    "report": "Show what is wasted and what is at risk.",
    "dashboard": "Serve the report, with a page for each workload.",
    "plan": "Show what would change if VPAs were switched on, or a policy applied.",
    "explain": "Show how a VPA's advice comes about, and what happens to each pod.",
    "history": "Show what was changed, why, and how that went.",
    "stop": "Touch no more pods of a workload, a namespace or the cluster.",
    "revert": "Take a workload back to its template's size, or to an earlier one.",
    "resume": "End a stop or a revert.",
    "doctor": "Check an installation, and say how to mend it.",
    "simulate": "Replay usage history, and compare strategies.",
    "reset": "Forget one VPA's history.",
    "demo": "Watch Snug work on a real local control plane.",
}


class _Commands(click.Group):
    """A group that imports a command only when it is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"kubectl_vpa.{cmd_name}.command").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Without importing every command for its help, as a plain group would."""
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name]) for name in names), *options]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FatalError as error:
            from kubectl_vpa.output.terminal import note  # Only now, since it loads rich.

            note(" ".join(str(error).split()))
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="Snug")
def main() -> None:
    """Snug, a vertical pod autoscaler for Kubernetes."""
