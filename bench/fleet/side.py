"""One build with its own cluster, and the table that compares such sides."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.fleet import staging
from bench.fleet.builds import Build
from bench.fleet.mix import Mix
from bench.fleet.planes import Plane, ScriptedPlane
from bench.fleet.programs import Program
from vpa.kube.client import Client
from vpa.sandbox.processes import Supervisor, scratch_directory

WEBHOOK = "admission-controller"
_IDLE_LOOKS, _LOOK_SECONDS = 3, 0.01
_ERROR = re.compile(r"\b(WARN(ING)?|ERROR)\b")


def show(name: str, values: Sequence[float], digits: int = 2) -> None:
    """A row of the table: a figure for each side, and the first as a share of the second."""
    ratio = f"{values[0] / values[1]:8.2f}" if len(values) > 1 and values[1] else ""
    print(f"  {name:66}{''.join(f'{each:11,.{digits}f}' for each in values)}{ratio}", flush=True)


@dataclass
class Side:
    build: Build
    plane: Plane
    client: Client
    fleet: Mix
    # The file of a moved clock.
    clock: Path | None
    programs: dict[str, Program] = field(default_factory=dict)
    # By what `staging.states` says of a VPA, those that have had it in the busy act.
    seen: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @property
    def scripted(self) -> bool:
        return isinstance(self.plane, ScriptedPlane)

    async def tell(self, order: str, body: object = "") -> None:
        """A real control plane needs no telling."""
        if isinstance(self.plane, ScriptedPlane):
            await asyncio.to_thread(self.plane.tell, order, body)

    async def create(self) -> None:
        members = self.fleet.members
        await staging.create(
            self.client, members, self.fleet.surroundings(), wait=not self.scripted
        )
        await self.tell("step")

    @contextmanager
    def started(self, names: Sequence[str], flags: Sequence[str]) -> Iterator[None]:
        with scratch_directory() as directory, Supervisor(directory) as supervisor:
            self.programs = {
                name: Program(name, self.build, self.plane, supervisor, flags, self.clock)
                for name in names
            }
            yield
            for program in self.programs.values():
                # On a moved clock nothing comes after that would miss its last writes.
                program.process.kill() if self.clock else program.process.stop()
                self._show_errors(program)

    async def use_webhook(self) -> None:
        await asyncio.to_thread(self.programs[WEBHOOK].wait_until_listening)
        await self.tell("webhook", self.programs[WEBHOOK].port)

    async def note_states(self) -> None:
        for name, state in await staging.states(self.client):
            self.seen[state].add(name)

    def wait_until_idle(self) -> None:
        """When neither the scripted server nor a program can run, all events have been taken in."""
        processes = [self.plane.server, *(each.process for each in self.programs.values())]
        looks = 0
        while looks < _IDLE_LOOKS:
            time.sleep(_LOOK_SECONDS)
            stats = (Path(f"/proc/{each.pid}/stat").read_text() for each in processes)
            looks = (
                0
                if any(each.rpartition(")")[2].split()[0] in "RD" for each in stats)
                else looks + 1
            )

    def _show_errors(self, program: Program) -> None:
        lines = program.process.log().splitlines()
        if errors := [each for each in lines if _ERROR.search(each)]:
            who = f"The {program.name} of {self.build.label}"
            print(f"{who} logged {len(errors)} warnings or errors. The last:\n  {errors[-1][:300]}")
