import argparse
import asyncio
import sys
import time
from pathlib import Path

from bench.fleet import __doc__, programs, staging
from bench.fleet.objects import Fleet
from bench.fleet.planes import PROGRAMS, Plane, open_plane
from bench.fleet.run import Run
from vpa.kube.client import ApiError, connect
from vpa.sandbox import SandboxError

_MOST_REAL_VPAS = 3000


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.fleet", description=__doc__)
    add = parser.add_argument
    add("--vpas", type=_positive, default=1000, help="each has 10 pods (default: 1000)")
    add("--minutes", type=_positive, default=5, help="of the busy act (default: 5)")
    add("--scripted", action="store_true", help="use a scripted server, and force one relist")
    add(
        "--commands",
        type=Path,
        default=Path(sys.executable).parent,
        metavar="FOLDER",
        help=f"holds {', '.join(PROGRAMS)}, with or without vpa- in front (default: Snug's)",
    )
    options = parser.parse_args()
    if options.vpas > _MOST_REAL_VPAS and not options.scripted:
        parser.error(f"more than {_MOST_REAL_VPAS} VPAs need --scripted")
    return options


async def _measure(plane: Plane, fleet: Fleet, options: argparse.Namespace) -> None:
    async with connect(str(plane.kubeconfig), agent="bench", qps=0, burst=0) as client:
        print(f"Creating {fleet.vpas:,} VPAs and {fleet.pods:,} pods on {plane.label}", flush=True)
        started = time.monotonic()
        await staging.create(client, fleet)
        size = await staging.pod_bytes(client) / 1000
        print(f"That took {time.monotonic() - started:.0f} s. A pod is {size:.1f} KB.")
        run = Run(plane, client, fleet, options.commands, options.minutes)
        await run.new_histograms()
        await run.day_of_history()
        await run.webhook_under_load()


def main() -> None:
    options = _options()
    fleet = Fleet(options.vpas, namespaces=min(options.vpas, 100))
    try:
        for program in PROGRAMS:
            programs.find(options.commands, program)
        with open_plane(fleet, scripted=options.scripted) as plane:
            asyncio.run(_measure(plane, fleet, options))
    except (ApiError, SandboxError) as error:
        sys.exit(f"bench: {error}")


main()
