"""Many workloads, each with a hidden need and a way to fail, under an updater that keeps dying.

    python -m tests.updater.hidden_needs [WORKLOADS] [SEED]

prints what they lose with the guards on and off, and if they fail only after their probation.
"""

import asyncio
import logging
import random
import sys
from dataclasses import dataclass

from tests.support.applications import FAILURES, MIB, App, Applications
from tests.support.objects import advice
from tests.support.scenario import UNWATCHED
from vpa.model.times import DAY
from vpa.sandbox.manifests import container

MODES = ("Recreate", "InPlaceOrRecreate", "InPlace")
AT_START = ("slow", "unstartable")
# Spells of so many passes, nine days apart, so that back-offs and restored limits run out.
SPELLS, PASSES = 12, 60
_WORKLOADS_A_WORLD = 25
# For how many passes a pod serves below its need: within a probation, or until the others follow.
EARLY, LATE = (0, 3), (6, 20)


@dataclass
class Outcome:
    app: App
    mode: str
    replicas: int
    guaranteed: bool
    # The advice is below the need.
    at_risk: bool
    first_request: int
    most_harmed_by_one_size: int = 0
    lost_pod_minutes: int = 0
    ready: int = 0
    lowest_limit: int = 0
    highest_request: int = 0


def _draw(world, name, dice, after):
    failure = dice.choice(FAILURES)
    resource = (
        "cpu" if failure == "slow" or (failure == "sick" and dice.random() < 0.3) else "memory"
    )
    unit, suffix = (1, "m") if resource == "cpu" else (MIB, "Mi")
    limit = dice.choice((1000, 2000, 4000))
    need = round(limit * dice.uniform(0.15, 0.9))
    ratio, at_risk = dice.choice((1, 1, 2)), dice.random() < 0.6
    target = round(need * (dice.uniform(0.3, 0.95) / ratio if at_risk else dice.uniform(1.02, 1.3)))
    sizes = {"cpu": "500m", "cpu_limit": "500m", "memory": "1Gi", "memory_limit": "1Gi"}
    sizes |= {resource: f"{limit // ratio}{suffix}", f"{resource}_limit": f"{limit}{suffix}"}
    advised = {"cpu": "500m", "memory": "1Gi", resource: f"{target}{suffix}"}
    # No mode that may not replace a pod can cure one that needs a new process.
    mode = dice.choice(MODES[:2] if failure == "wedged" else MODES)
    app = App(need * unit, failure, resource, after=dice.randint(*after))
    replicas = dice.choice((1, 2, 3, 4, 6))
    world.deploy(
        app, container(**sizes), name, advised=[advice(**advised)], mode=mode, replicas=replicas
    )
    return Outcome(app, mode, replicas, ratio == 1, at_risk, limit // ratio * unit)


async def _run_world(count, seed, flags, after):
    dice = random.Random(seed)
    gates, allowance = "--feature-gates=InPlace=true", "--max-pods-in-flight=100%"
    world = Applications(gates, allowance, "--min-replicas=1", shared=flags)
    outcomes = {f"w{n}": _draw(world, f"w{n}", dice, after) for n in range(count)}
    for _ in range(SPELLS):
        for number in range(PASSES):
            await world.step()
            if dice.random() < 0.05:
                world.restart()
            if number == PASSES // 2:  # A node is drained, so that each workload starts a pod.
                for name in outcomes:
                    await world.drain(dice.choice(world.of(name)))
        world.clock.at += 9 * DAY
    for name, outcome in outcomes.items():
        resource = outcome.app.resource
        outcome.most_harmed_by_one_size = max(map(len, world.harmed[name].values()), default=0)
        outcome.lost_pod_minutes, outcome.ready = world.lost[name], world.ready(name)
        outcome.lowest_limit = world.sizes(resource, "limits", name)[0]
        outcome.highest_request = world.sizes(resource, "requests", name)[-1]
    return list(outcomes.values())


async def simulate(count, seed, *flags, after=EARLY):
    starts = range(0, count, _WORKLOADS_A_WORLD)
    sizes = [(min(_WORKLOADS_A_WORLD, count - at), f"{seed}/{at}") for at in starts]
    return [each for size in sizes for each in await _run_world(*size, flags, after)]


def faults(outcomes):
    return {
        "more than one replica harmed by one size": [
            e for e in outcomes if e.replicas > 1 and e.most_harmed_by_one_size > 1
        ],
        "ends below its need": [e for e in outcomes if e.lowest_limit < e.app.need],
        "ends with a pod down": [e for e in outcomes if e.ready < e.replicas],
        "ends above 1.5 times its need": [
            e for e in with_room(outcomes) if e.highest_request > 1.5 * e.app.need
        ],
    }


def with_room(outcomes):
    return [each for each in outcomes if each.first_request > 1.5 * each.app.need]


async def _main(count=500, seed=1):
    runs = ("guards on", [], EARLY), ("guards off", [UNWATCHED], EARLY), ("late", [], LATE)
    for title, flags, after in runs:
        outcomes = await simulate(count, seed, *flags, after=after)
        print(f"{title}: {sum(each.lost_pod_minutes for each in outcomes)} pod-minutes lost")
        for fault, found in faults(outcomes).items():
            print(f"  {fault}: {len(found)} of {count}")
        print(f"  began above 1.5 times its need: {len(with_room(outcomes))} of {count}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    asyncio.run(_main(*map(int, sys.argv[1:])))
