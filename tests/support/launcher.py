"""`launcher.py PROGRAM FLAG...` runs a program with waits that suit passes of under a second.

`$CLOCK_OFFSET` may name a file with the seconds by which the host's clock is to be ahead.
"""

import importlib
import os
import sys
from pathlib import Path

from vpa.kube.reflector import Waits
from vpa.program import run
from vpa.runtime.clock import Clock


class OffsetClock(Clock):
    def __init__(self, offset_file):
        self._offset_file = offset_file

    def host_time(self):
        return super().host_time() + float(self._offset_file.read_text())


async def serve_recommender(flags, context):
    """Its `main` keeps its own to itself, so as to load numpy late."""
    from recommender.loop import Recommender

    await context.lead(Recommender(flags, context).run)


def launch(program):
    flags = importlib.import_module(f"{program}.flags").Flags
    if program == "recommender":
        serve = serve_recommender
    else:
        serve = importlib.import_module(f"{program}.main").serve
    offset = os.environ.get("CLOCK_OFFSET")
    run(
        "vpa-admission-controller" if program == "admission" else f"vpa-{program}",
        flags,
        serve,
        clock=OffsetClock(Path(offset)) if offset else Clock(),
        waits=Waits(discovery_seconds=1, longest_pause_seconds=1),
    )


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    launch(sys.argv.pop(1))
