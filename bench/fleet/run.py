"""The benchmark's acts: new histograms, a day of history quiet and busy, the webhook under load."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.fleet import reviews, staging
from bench.fleet.objects import Fleet
from bench.fleet.planes import PROGRAMS, Plane, ScriptedPlane
from bench.fleet.programs import Program
from vpa.kube.client import Client
from vpa.sandbox.processes import Supervisor, scratch_directory

_PASS_SECONDS = 60
_QUIET_MINUTES = 3
_UNTHROTTLED = ("--kube-api-qps=5000", "--kube-api-burst=5000")
# Between probes: as a kubelet sends them, and so often that no stall of a second is missed.
_KUBELET_SECONDS, _STALL_SECONDS = 10.0, 0.2


def show(name: str, value: str) -> None:
    print(f"  {name:68}{value}", flush=True)


@dataclass
class Run:
    plane: Plane
    client: Client
    fleet: Fleet
    # Holds the three commands.
    folder: Path
    minutes: int

    async def new_histograms(self) -> None:
        print("With new histograms")
        started = time.monotonic()
        with self._started("recommender") as (recommender,):
            await staging.wait_for_advice(self.client, self.fleet)
            show("start until every VPA has advice, s", f"{time.monotonic() - started:.1f}")
            await asyncio.to_thread(recommender.wait_for_passes, 1)
            await self._watch_over([recommender], min(self.minutes, _QUIET_MINUTES))

    async def day_of_history(self) -> None:
        print("With a day of history")
        await staging.add_history(self.client)
        await self._settle()
        with self._started(*PROGRAMS) as programs:
            recommender, updater, webhook = programs
            # Their first passes fill what they remember from one pass to the next.
            for program in (recommender, updater):
                await asyncio.to_thread(program.wait_for_passes, 2)
            show("admission-controller, RSS MiB when idle", f"{webhook.mebibytes('VmRSS'):.0f}")
            await self._watch_over([recommender, updater], min(self.minutes, _QUIET_MINUTES))
            print("With releases as well, and 2% of the workloads to be resized")
            releasing = asyncio.create_task(staging.keep_busy(self.client, self.fleet))
            await self._watch_over(programs, self.minutes, relist=True)
            releasing.cancel()
            stopping = time.monotonic()
            await asyncio.to_thread(recommender.process.stop)
            show("recommender, s from SIGTERM to its end", f"{time.monotonic() - stopping:.1f}")

    async def webhook_under_load(self) -> None:
        print("The webhook, with each review for another VPA")
        await self._review(self.fleet, f"in {self.fleet.namespaces} namespaces")
        crowd = Fleet(self.fleet.vpas, replicas=0, namespaces=1, prefix="crowd")
        await staging.create(self.client, crowd)
        await self._review(crowd, "in one namespace")

    async def _settle(self) -> None:
        """A cluster that is a day old has the statuses to go with that, and no backlog of them."""
        await staging.remove_statuses(self.client, self.fleet)
        with self._started("recommender", flags=_UNTHROTTLED) as (recommender,):
            await staging.wait_for_advice(self.client, self.fleet)
            await asyncio.to_thread(recommender.wait_for_passes, 1)
        with self._started("updater", "admission-controller", flags=_UNTHROTTLED) as (updater, _):
            await asyncio.to_thread(updater.wait_for_passes, 1)

    async def _review(self, fleet: Fleet, where: str) -> None:
        await staging.add_advice(self.client, fleet)
        bodies = [reviews.review_of(rs) async for rs in staging.replica_sets(self.client, fleet)]
        with self._started("admission-controller") as (webhook,):
            await asyncio.to_thread(webhook.wait_until_listening)
            cost = await asyncio.to_thread(reviews.measure, webhook, self.plane.ca_file, bodies)
        show(f"{where}, CPU ms a review of {cost.review_bytes / 1000:.1f} KB", f"{cost.cpu_ms:.2f}")
        show(f"{where}, latency ms, median and 99%", f"{cost.median_ms:.2f}  {cost.p99_ms:.2f}")

    async def _watch_over(
        self, programs: list[Program], minutes: int, *, relist: bool = False
    ) -> None:
        """For whole minutes, so that each holds one pass wherever in it the clock starts."""
        looping = [each for each in programs if each.name != "admission-controller"]
        passes = {each.name: each.passes for each in looping}
        requests, cpu = self.plane.requests(), {each.name: each.cpu_seconds for each in programs}
        end = time.monotonic() + minutes * _PASS_SECONDS
        scripted = self.plane if isinstance(self.plane, ScriptedPlane) else None
        pause = _STALL_SECONDS if scripted else _KUBELET_SECONDS
        probes = asyncio.gather(
            *(asyncio.to_thread(_slowest_probe, each, pause, end) for each in programs)
        )
        if relist and scripted:
            await asyncio.sleep(minutes * _PASS_SECONDS / 3)
            scripted.force_relist()
        slowest = await probes
        cpu = {each.name: each.cpu_seconds - cpu[each.name] for each in programs}
        requests = self.plane.requests() - requests
        over = f"over {minutes} minutes" + (" with a relist" if relist and scripted else "")
        for each, probe in zip(programs, slowest, strict=True):
            name = each.name
            show(f"{name}, CPU s a minute {over}", f"{cpu[name] / minutes:.2f}")
            if name in passes:
                show(f"{name}, passes finished", str(each.passes - passes[name]))
            show(f"{name}, highest RSS MiB since its start", f"{each.mebibytes('VmHWM'):.0f}")
            reads, writes = (requests[f"{name}-{verb}"] / minutes for verb in ("reads", "writes"))
            show(f"{name}, API reads and writes a minute", f"{reads:.0f}  {writes:.0f}")
            show(f"{name}, slowest probe, s", f"{probe:.2f}")
            if scripted and name in passes:
                gap = scripted.lease_gaps[name]
                show(f"{name}, longest s between renewals (2 is on time)", f"{gap:.2f}")

    @contextmanager
    def _started(self, *names: str, flags: Sequence[str] = ()) -> Iterator[list[Program]]:
        with scratch_directory() as directory, Supervisor(directory) as supervisor:
            programs = [Program(name, self.folder, self.plane, supervisor, flags) for name in names]
            yield programs
            for program in programs:
                program.process.stop()


def _slowest_probe(program: Program, pause: float, end: float) -> float:
    slowest = 0.0
    while (sent := time.monotonic()) < end:
        program.process.endpoint.request("/health-check")
        slowest = max(slowest, time.monotonic() - sent)
        time.sleep(max(0, min(pause, end - time.monotonic())))
    return slowest
