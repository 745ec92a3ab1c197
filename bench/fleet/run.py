"""The benchmark's acts: new histograms, a day of history quiet and busy, the webhook under load.

All sides go through each act at the same time, so that the machine's speed cancels out.
"""

import asyncio
import itertools
import shutil
import signal
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from bench.fleet import objects, reviews, staging
from bench.fleet.history import day_of_checkpoints
from bench.fleet.launcher import MovedTime
from bench.fleet.planes import PROGRAMS
from bench.fleet.programs import STALL_SECONDS, Program
from bench.fleet.side import WEBHOOK, Side, show
from vpa.sandbox import SandboxError, manifests

T = TypeVar("T")

_LOOPING = "recommender", "updater"
_PASS_SECONDS = 60
_QUIET_MINUTES = _PROFILED_PASSES = 3
# Until each CronJob has had one sized Job from start to end, as in a cluster that is a day old.
_WARM_UP_PASSES = objects.JOB_EVERY_MINUTES + objects.JOB_MINUTES
# Policies create 500 VPAs a pass, and those need another for their advice.
_SETTLING_PASSES = 6
_WARM_REVIEWS = 2500
_UNTHROTTLED = ("--kube-api-qps=5000", "--kube-api-burst=5000")
_KUBELET_PROBE_SECONDS = 10.0


@dataclass
class Run:
    """In real time."""

    sides: list[Side]
    minutes: int
    # The programs whose figures are wanted. The others run too, since each works on what they do.
    shown: Sequence[str]
    # By program, where to write a profile of the first side's.
    profiles: dict[str, Path]
    _busy_minutes: Iterator[int] = field(default_factory=itertools.count)

    async def all_acts(self) -> None:
        await self._new_histograms()
        await self._add_history(time.time())
        await self._settle()
        with self._started(*PROGRAMS):
            await self._each(Side.use_webhook)
            # Their first passes fill what they remember from one pass to the next.
            for name in _LOOPING:
                await self._on(name, lambda each: each.wait_for_passes(1))
            for name in _LOOPING:
                self._show(name, "CPU s to start and make a first pass", lambda p: p.cpu_seconds)
                await self._on(name, lambda each: each.wait_for_passes(2))
            await self._quiet_and_busy()
            stops = await self._on("recommender", lambda each: _timed(each.process.stop))
            show("recommender, s from SIGTERM to its end", stops, 1)
        if WEBHOOK in self.shown:
            await self._review([side.fleet.members for side in self.sides], "")
            await self._review_in_one_namespace()

    async def _minute(self, names: Sequence[str], *, busy: bool) -> None:
        end = time.monotonic() + _PASS_SECONDS
        pause = STALL_SECONDS if self.sides[0].scripted else _KUBELET_PROBE_SECONDS

        def keep_probing(program: Program) -> None:
            while time.monotonic() < end:
                program.probe()
                time.sleep(max(0, min(pause, end - time.monotonic())))

        probing = asyncio.gather(*(self._on(name, keep_probing) for name in names))
        if busy:
            minute = await self._stir()
            if minute == self.minutes // 3:
                await self._each(lambda side: side.tell("expire"))
            await self._each(Side.note_states)
        await probing

    async def _new_histograms(self) -> None:
        print("With new histograms")
        started = time.monotonic()

        async def advised(side: Side) -> float:
            await staging.wait_for_advice(side.client, side.fleet.members)
            return time.monotonic() - started

        with self._started("recommender"):
            show("start until every VPA has advice, s", await self._each(advised), 1)
            await self._on("recommender", lambda each: each.wait_for_passes(1))
            await self._measure(["recommender"], min(self.minutes, _QUIET_MINUTES), busy=False)

    async def _add_history(self, now: float) -> None:
        pods = await self._each(lambda side: staging.running_pods(side.client))
        made = {
            names: list(day_of_checkpoints(self.sides[0].fleet.members, list(names), now=now))
            for names in set(map(tuple, pods))
        }
        writes = zip(self.sides, pods, strict=True)
        await asyncio.gather(
            *(staging.apply(side.client, made[tuple(names)]) for side, names in writes)
        )
        print("With a day of history")

    async def _settle(self) -> None:
        """A cluster that is a day old has the statuses to go with that, and no backlog of them."""
        await self._each(lambda side: staging.remove_statuses(side.client, side.fleet.members))
        with self._started("recommender", flags=[*_UNTHROTTLED, "--recommender-interval=10s"]):
            await self._each(lambda side: staging.wait_for_advice(side.client, side.fleet.members))
            await self._on("recommender", lambda each: each.wait_for_passes(_SETTLING_PASSES))
        with self._started("updater", WEBHOOK, flags=_UNTHROTTLED):
            await self._on("updater", lambda each: each.wait_for_passes(1))

    async def _quiet_and_busy(self) -> None:
        self._show(WEBHOOK, "RSS MiB when idle", lambda each: each.mebibytes("VmRSS"), 0)
        if set(self.shown) & set(_LOOPING):
            await self._measure(_LOOPING, min(self.minutes, _QUIET_MINUTES), busy=False)
        print("With releases as well, and workloads to be resized")
        await self._measure(PROGRAMS, self.minutes, busy=True)
        if profiled := [name for name in _LOOPING if name in self.profiles]:
            # In passes of their own, since a profile doubles the CPU.
            async with self._profiling(profiled):
                for _ in range(_PROFILED_PASSES):
                    await self._minute(PROGRAMS, busy=True)
        await self._each(lambda side: side.tell("webhook", 0))

    async def _stir(self) -> int:
        minute = next(self._busy_minutes)
        await self._each(lambda side: staging.busy_minute(side.client, side.fleet.members, minute))
        return minute

    async def _measure(self, names: Sequence[str], minutes: int, *, busy: bool) -> None:
        """For whole minutes, so that each holds one pass wherever in it the clock starts."""
        programs = [side.programs[name] for side in self.sides for name in names]
        for program in programs:
            program.slowest_probe = 0
        passes = {each: each.passes for each in programs}
        before = [side.plane.requests() for side in self.sides]
        cpu = {each: each.cpu_seconds for each in programs}
        for _ in range(minutes):
            await self._minute(names, busy=busy)
        cpu = {each: each.cpu_seconds - cpu[each] for each in programs}
        counts = [side.plane.requests() - old for side, old in zip(self.sides, before, strict=True)]
        for name in (name for name in names if name in self.shown):
            each = f"a {'busy' if busy else 'quiet'} {'minute' if name == WEBHOOK else 'pass'}"
            self._show(name, f"CPU s {each}", lambda program: cpu[program] / minutes, 3)
            for verb in ("reads", "writes"):
                show(
                    f"{name}, API {verb} {each}", [c[f"{name}-{verb}"] / minutes for c in counts], 0
                )
            self._show(name, "highest RSS MiB since its start", lambda p: p.mebibytes("VmHWM"), 0)
            if self.sides[0].programs[name].slowest_probe:
                self._show(name, "slowest probe, s", lambda program: program.slowest_probe)
            if name in _LOOPING:
                self._show(name, f"passes in {minutes} minutes", lambda p: p.passes - passes[p], 0)
                if self.sides[0].scripted and not self.sides[0].clock:
                    gaps = [side.plane.lease_gaps[name] for side in self.sides]
                    show(f"{name}, longest s between renewals (2 is on time)", gaps)
        if "updater" in names:
            done = {
                f"{each}s": [count[each] for count in counts] for each in ("eviction", "resize")
            }
            for name, values in done.items():
                show(f"{name} in all", values, 0)
            if busy:
                await self._check_busy(done)

    async def _check_busy(self, done: dict[str, list[int]]) -> None:
        await self._each(Side.note_states)
        for state in sorted({state for side in self.sides for state in side.seen}):
            show(f"VPAs that had {state}", [len(side.seen[state]) for side in self.sides], 0)
        for number, side in enumerate(self.sides):
            missing = [name for name, values in done.items() if not values[number]]
            if side.build.is_source and side.build.knows("probation-passes"):
                guards = {"probations": staging.PROBATION, "rollbacks": staging.ROLLBACK}
                missing += [name for name, state in guards.items() if not side.seen[state]]
            if missing:
                raise SandboxError(
                    f"the busy act of {side.build.label} had no {' and no '.join(missing)}; "
                    "it may need more --minutes"
                )

    async def _review_in_one_namespace(self) -> None:
        crowd = list(objects.Fleet(self.sides[0].fleet.vpas, 0, namespaces=1, prefix="crowd"))

        async def create(side: Side) -> None:
            namespace = manifests.namespace(crowd[0].namespace)
            await staging.create(side.client, crowd, [namespace], wait=not side.scripted)
            await side.tell("step")
            await staging.add_advice(side.client, crowd)

        await self._each(create)
        await self._review([crowd] * len(self.sides), ", all VPAs in one namespace")

    async def _review(self, members: list[list[objects.Member]], where: str) -> None:
        print(f"A new webhook, with each review for another workload{where}")
        pairs = zip(self.sides, members, strict=True)
        owners = [await staging.pod_owners(side.client, some) for side, some in pairs]
        # A round has one pod of each workload, and the first round finds nothing remembered.
        cold, *warm = (
            [[reviews.review_of(objects.new_pod(each, index)) for each in some] for some in owners]
            for index in range(
                1 + min(self.sides[0].fleet.nodes - 1, -(-_WARM_REVIEWS // len(owners[0])))
            )
        )
        async with self._webhooks() as callers:
            show("webhook, CPU ms a review, cold", self._send(callers, [cold]), 3)
            show("webhook, CPU ms a review, warm", self._send(callers, warm), 3)
            for name, percent in (("median", 50), ("99%", 99)):
                latencies = [
                    statistics.quantiles(c.latencies_ms, n=100)[percent - 1] for c in callers
                ]
                show(f"webhook, latency ms, {name}", latencies)
            show("webhook, share of pods that it sized", [each.share_sized() for each in callers])
            self._show(WEBHOOK, "highest RSS MiB", lambda each: each.mebibytes("VmHWM"), 0)
        if WEBHOOK in self.profiles and not where:
            async with self._webhooks() as callers, self._profiling([WEBHOOK]):
                self._send(callers, [cold, *warm])

    def _send(self, callers: list[reviews.Caller], rounds: list[list[list[bytes]]]) -> list[float]:
        """To the sides in turn. Gives each one's CPU ms a review."""
        webhooks = [side.programs[WEBHOOK] for side in self.sides]
        before, count = [each.cpu_seconds for each in webhooks], 0
        for by_side in rounds:
            # On real control planes, one side may have a Job more.
            for bodies in zip(*by_side, strict=False):
                count += 1
                for caller, body in zip(callers, bodies, strict=True):
                    caller.send(body)
        return [
            1000 * (p.cpu_seconds - old) / count for p, old in zip(webhooks, before, strict=True)
        ]

    @asynccontextmanager
    async def _webhooks(self) -> AsyncIterator[list[reviews.Caller]]:
        with self._started(WEBHOOK), ExitStack() as stack:
            await self._on(WEBHOOK, Program.wait_until_listening)
            places = ((side.programs[WEBHOOK].port, side.plane.ca_file) for side in self.sides)
            yield [stack.enter_context(closing(reviews.Caller(*each))) for each in places]

    @asynccontextmanager
    async def _profiling(self, names: Sequence[str]) -> AsyncIterator[None]:
        programs = [self.sides[0].programs[name] for name in names]

        def toggle() -> None:
            for program in programs:
                program.signal(signal.SIGUSR2)
                # The signal was there first, so it has been handled by the second answer.
                program.probe()
                program.probe()

        await asyncio.to_thread(toggle)
        yield
        await asyncio.to_thread(toggle)
        for program in programs:
            print(f"Wrote {shutil.copy(program.profile_file, self.profiles[program.name])}")

    @contextmanager
    def _started(self, *names: str, flags: Sequence[str] = ()) -> Iterator[None]:
        with ExitStack() as stack:
            for side in self.sides:
                stack.enter_context(side.started(names, flags))
            yield

    async def _each(self, work: Callable[[Side], Awaitable[T]]) -> list[T]:
        return await asyncio.gather(*map(work, self.sides))

    async def _on(self, name: str, work: Callable[[Program], T]) -> list[T]:
        return await self._each(lambda side: asyncio.to_thread(work, side.programs[name]))

    def _show(
        self, name: str, what: str, read: Callable[[Program], float], digits: int = 2
    ) -> None:
        if name in self.shown:
            show(f"{name}, {what}", [read(side.programs[name]) for side in self.sides], digits)


class QuickRun(Run):
    """On a clock that is moved on as soon as the work of the moment is done."""

    async def all_acts(self) -> None:
        self._time = MovedTime(self.sides[0].clock)
        await self._add_history(self._time.time())
        with self._started(*PROGRAMS):
            await self._each(Side.use_webhook)
            for name in _LOOPING:
                await self._on(name, Program.wait_for_turn)
            started = {p: p.cpu_seconds for side in self.sides for p in side.programs.values()}
            await self._minute(PROGRAMS, busy=False)
            for name in PROGRAMS:
                self._show(name, "CPU s to start", started.__getitem__)
            for name in _LOOPING:
                self._show(name, "CPU s of the first pass", lambda p: p.cpu_seconds - started[p])
            for _ in range(_WARM_UP_PASSES):
                await self._minute(PROGRAMS, busy=False)
            await self._quiet_and_busy()
        if WEBHOOK in self.shown:
            await self._review([side.fleet.members for side in self.sides], "")

    async def _minute(self, names: Sequence[str], *, busy: bool) -> None:
        self._time.advance(_PASS_SECONDS / 3)
        await self._each(lambda side: side.tell("hang-up"))
        if busy:
            await self._stir()
        await self._step()
        for name in _LOOPING:
            await self._on(name, Program.run_pass)
            self._time.advance(_PASS_SECONDS / 3)
            await self._step()
        if busy:
            await self._each(Side.note_states)

    async def _step(self) -> None:
        await self._each(lambda side: side.tell("step"))
        await self._each(lambda side: asyncio.to_thread(side.wait_until_idle))


def _timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
