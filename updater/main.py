"""The command `vpa-updater`."""

from updater import outcome, resizes, rollout
from updater.flags import Flags
from updater.loop import Updater
from vpa.program import Context, run


async def serve(flags: Flags, context: Context) -> None:
    rollout.PATIENCE_PASSES = resizes.ANSWER_PASSES = flags.patience_passes
    vars(outcome)["PATIENCE_PASSES"] = flags.patience_passes
    await context.lead(Updater(flags, context).run)


def main() -> None:
    run("vpa-updater", Flags, serve)
