import argparse
import asyncio
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

from bench.fleet import __doc__, builds, staging
from bench.fleet.builds import Build
from bench.fleet.launcher import MovedTime
from bench.fleet.mix import Mix
from bench.fleet.planes import PROGRAMS, Plane, open_plane
from bench.fleet.run import QuickRun, Run
from bench.fleet.side import WEBHOOK, Side
from vpa.kube.client import ApiError, connect
from vpa.model.times import DAY
from vpa.sandbox import SandboxError
from vpa.sandbox.processes import scratch_directory

_LEAST_VPAS, _MOST_REAL_VPAS = 10, 3000
_MOST_NODES, _MOST_REAL_NODES = 2000, 200
_NAMES = {"recommender": "recommender", "updater": "updater", "webhook": WEBHOOK}


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.fleet", description=__doc__)
    add = parser.add_argument
    add("--vpas", type=_positive, default=1000, help="with about 10 pods each (default: 1000)")
    add(
        "--nodes",
        type=_positive,
        help=f"(default: two a VPA, up to {_MOST_NODES} if scripted and else {_MOST_REAL_NODES})",
    )
    add("--minutes", type=_positive, help="of the busy act (default: 5, or 10 with --quick)")
    add("--scripted", action="store_true", help="use a scripted server, and force one relist")
    add("--quick", action="store_true", help="use a scripted server, and never wait for the clock")
    add("--against", metavar="REV_OR_FOLDER", help="run this source tree too, and print ratios")
    add("--only", choices=_NAMES, help="leave out the figures and the acts of the other programs")
    add(
        "--profile",
        type=Path,
        metavar="FILE",
        help="write a cProfile of more busy passes or reviews; without --only, to FILE.PROGRAM",
    )
    add(
        "--commands",
        type=Path,
        metavar="FOLDER",
        help=f"holds {', '.join(PROGRAMS)}, with or without vpa- in front (default: this tree's)",
    )
    options = parser.parse_args()
    options.scripted |= options.quick
    if options.vpas < _LEAST_VPAS:
        parser.error(f"the fleet needs {_LEAST_VPAS} VPAs or more")
    if options.vpas > _MOST_REAL_VPAS and not options.scripted:
        parser.error(f"more than {_MOST_REAL_VPAS} VPAs need --scripted")
    if options.commands and (options.quick or options.profile):
        parser.error("--quick and --profile need a source tree, not --commands")
    if options.profile and not options.profile.parent.is_dir():
        parser.error(f"--profile: there is no folder {options.profile.parent}")
    options.minutes = options.minutes or (10 if options.quick else 5)
    if not options.nodes:
        options.nodes = min(2 * options.vpas, _MOST_NODES)
        if not options.scripted and options.nodes > _MOST_REAL_NODES:
            print(f"A real control plane gets {_MOST_REAL_NODES} nodes, not {options.nodes:,}.")
            options.nodes = _MOST_REAL_NODES
    return options


def _profiles(options: argparse.Namespace) -> dict[str, Path]:
    if options.profile and options.only:
        return {_NAMES[options.only]: options.profile}
    return {_NAMES[name]: Path(f"{options.profile}.{name}") for name in _NAMES if options.profile}


async def _measure(
    staged: list[tuple[Build, Plane, Mix]], clock: Path | None, options: argparse.Namespace
) -> None:
    # Each program of each side is probed from a thread of its own.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(16))
    async with AsyncExitStack() as stack:
        sides = []
        for build, plane, fleet in staged:
            connecting = connect(str(plane.kubeconfig), agent="bench", qps=0, burst=0)
            sides.append(
                Side(build, plane, await stack.enter_async_context(connecting), fleet, clock)
            )
            left_out = ", ".join(sorted(fleet.left_out))
            note = f"; it is not given {left_out}, which it would refuse" if left_out else ""
            print(f"{build.label} runs from {build.folder}{note}")
        print(
            f"Creating {options.vpas:,} VPAs and {options.nodes:,} nodes on {plane.label}",
            flush=True,
        )
        started = time.monotonic()
        await asyncio.gather(*(side.create() for side in sides))
        pods = len(await staging.running_pods(sides[0].client))
        size, seconds = await staging.pod_bytes(sides[0].client), time.monotonic() - started
        print(f"That took {seconds:.0f} s. {pods:,} pods run, of {size / 1000:.1f} KB.")
        labels = "".join(f"{side.build.label[-10:]:>11}" for side in sides)
        print(f"{'':68}{labels}{'ratio' if options.against else '':>8}")
        shown = [_NAMES[options.only]] if options.only else PROGRAMS
        kind = QuickRun if options.quick else Run
        await kind(sides, options.minutes, shown, _profiles(options)).all_acts()
        print(f"All that took {time.monotonic() - started:.0f} s.")


def _builds(options: argparse.Namespace, scratch: Path) -> list[Build]:
    if options.commands:
        ours = Build("commands", options.commands, is_source=False)
        for program in PROGRAMS:
            ours.command(program)
    else:
        ours = builds.source("this tree", builds.ROOT)
    return (
        [ours, builds.folder_or_revision(options.against, scratch)] if options.against else [ours]
    )


def main() -> None:
    # The benchmark's own client would warn of the moved clock.
    logging.getLogger("snug.vpa.runtime.clock").disabled = True
    options = _options()
    try:
        with scratch_directory() as scratch, ExitStack() as stack:
            compared, clock = _builds(options, scratch), None
            if options.quick:
                (clock := scratch / "clock").write_bytes(bytes(8))
                # From the next midnight, so that all runs of one day have the same usage and Jobs.
                MovedTime(clock).advance((time.time() // DAY + 1) * DAY)
            staged = []
            for build in compared:
                fleet = Mix(options.vpas, options.nodes, build.knows)
                plane = open_plane(fleet, scripted=options.scripted, clock=clock)
                staged.append((build, stack.enter_context(plane), fleet))
            asyncio.run(_measure(staged, clock, options))
    except (ApiError, SandboxError) as error:
        sys.exit(f"bench: {error}")


main()
