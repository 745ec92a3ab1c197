"""The command `vpa-updater`."""

from updater.flags import Flags
from updater.loop import Updater
from vpa.program import Context, run


async def serve(flags: Flags, context: Context) -> None:
    await context.lead(Updater(flags, context).run)


def main() -> None:
    run("vpa-updater", Flags, serve)
