"""Whether memory stays flat through a week of constant rollouts, on a clock that is moved.

Run with `python -m bench.week`. The three programs run in this process against the scripted
stand-in, a pass a minute. Each minute one workload is released, and each hour one is replaced by a
workload of a new name, in a new namespace. It fails if a program grows by the week's end.
"""

import asyncio
import gc
import logging
import sys
from collections import deque
from types import CodeType, FunctionType, ModuleType

import msgspec

from admission.flags import Flags as WebhookFlags
from admission.review import Reviewer
from bench.fleet import objects, staging
from bench.fleet.objects import Member
from bench.fleet.offline import DirectClient, MovedClock, as_webhook, join
from bench.fleet.stand_in import StandIn
from recommender.flags import Flags as RecommenderFlags
from recommender.loop import Recommender
from updater.flags import Flags as UpdaterFlags
from updater.loop import Updater
from vpa.kube.kinds import DEPLOYMENT, VPA
from vpa.runtime.flags import parse_flags

WORKLOADS, REPLICAS, DAYS = 20, 5, 7
# Of the second day's memory. Workloads differ a little, and tables grow in steps.
MOST_GROWTH = 0.05


def bytes_held(program: object) -> int:
    """Of all that can be reached from it, short of code and of the stand-in."""
    seen, waiting, total = {id(program)}, [program], 0
    while waiting:
        total += sys.getsizeof(each := waiting.pop())
        # The collector does not look into our records, which form no cycles.
        fields = msgspec.structs.astuple(each) if isinstance(each, msgspec.Struct) else ()
        keys = each.keys() if isinstance(each, dict) else ()
        for other in (*fields, *keys, *gc.get_referents(each)):
            foreign = type | ModuleType | FunctionType | CodeType | StandIn
            if id(other) not in seen and not isinstance(other, foreign):
                seen.add(id(other))
                waiting.append(other)
    return total


class Week:
    def __init__(self) -> None:
        self.clock = MovedClock()
        self.stand_in = StandIn(nodes=3, now=self.clock.now)
        self._client = DirectClient(self.stand_in)
        self._members: deque[Member] = deque()

    async def add_workload(self, number: int) -> None:
        self._members.append(member := Member(f"preview-{number}", number))
        await staging.apply(
            self._client, [objects.deployment(member, REPLICAS), objects.vpa(member)]
        )
        if len(self._members) > WORKLOADS:
            # Half of them stay for the whole week.
            gone = self._members[WORKLOADS // 2]
            self._members.remove(gone)
            for kind in (VPA, DEPLOYMENT):
                await self._client.delete(kind.path(gone.namespace, gone.name))

    async def release(self, minute: int) -> None:
        member = self._members[minute % WORKLOADS]
        await staging.apply(self._client, [objects.deployment(member, REPLICAS, minute)])
        await self.stand_in.step()


async def main() -> int:
    logging.disable(logging.INFO)
    week = Week()
    for number in range(WORKLOADS):
        await week.add_workload(number)
    await week.stand_in.step()
    cluster = week.stand_in, week.clock
    updater_flags = parse_flags(UpdaterFlags, ["--use-admission-controller-status=false"])
    programs = recommender, updater, reviewer = (
        await join(*cluster, lambda context: Recommender(RecommenderFlags(), context)),
        await join(*cluster, lambda context: Updater(updater_flags, context)),
        await join(*cluster, lambda context: Reviewer(WebhookFlags(), context.cluster)),
    )
    week.stand_in.controllers.webhook = as_webhook(reviewer)
    print(f"{WORKLOADS} workloads of {REPLICAS} pods; KiB held, and the process's live objects")
    print(f"{'day':>5}{'recommender':>13}{'updater':>13}{'webhook':>13}{'thousands':>13}")
    days = []
    for minute in range(1, DAYS * 24 * 60 + 1):
        week.clock.at += 60
        if minute % 60 == 30:
            await week.add_workload(WORKLOADS + minute // 60)
        await week.release(minute)
        await recommender.run_pass()
        await updater.run_pass()
        if minute % (24 * 60) == 0:
            held = [bytes_held(each) // 1024 for each in programs]
            gc.collect()
            # Which counts what the programs' modules hold, too.
            days.append([*held, sys.getallocatedblocks() // 1000])
            print(f"{len(days):5}{''.join(f'{each:13,}' for each in days[-1])}", flush=True)
    return int(any(b > a * (1 + MOST_GROWTH) for a, b in zip(days[1], days[-1], strict=True)))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
