"""One load of history, by the build in the current folder. JSON comes in and goes out.

It is run as a script, so that it imports nothing from the checkout that it lies in.
"""

import asyncio
import json
import pkgutil
import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry

import recommender
from recommender.flags import Flags
from vpa.kube.cluster import Cluster, Scope
from vpa.model.reference import Ref
from vpa.model.settings import Settings
from vpa.runtime.clock import Clock
from vpa.runtime.flags import parse_flags

_PROBE_SECONDS = 0.2


class StoppedClock(Clock):
    def __init__(self, at: float) -> None:
        self._at = at

    def now(self) -> float:
        return self._at


def find(name: str) -> Any:
    """Under its name of today, or that of the first release."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return pkgutil.resolve_name(name.replace(".sources", "").replace("PodTracker", "Tracker"))


def memory_mib(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


async def load(arguments: list[str], now: int, workloads: list[list[str]]) -> dict[str, float]:
    flags, package = parse_flags(Flags, arguments), "recommender.sources.prometheus"
    connection = find(f"{package}.connection:Connection")(flags.access(), CollectorRegistry())
    cluster = Cluster(None, Scope(), StoppedClock(now))  # type: ignore[arg-type]  # It stays empty.
    history = flags.empty_history()
    discovery = find(f"{package}.discovery:Discovery")(flags, connection)
    tracker = find("recommender.history.tracker:PodTracker")(history)
    backfill = find(f"{package}.backfill:Backfill")(
        flags, connection, discovery, cluster, tracker, []
    )
    before_mib = memory_mib("VmRSS")
    rows: dict[Any, list[int]] = {}
    for namespace, kind, name, container, strategy in workloads:
        rows.setdefault(strategy, []).append(history.row(Ref(namespace, kind, name), container))
    history.follow_settings([(Settings(strategy=each), np.array(rows[each])) for each in rows])
    cpu, wall, stall = time.process_time(), time.perf_counter(), 0.0
    async with asyncio.TaskGroup() as tasks:
        await backfill.advance(list(history.rows), tasks, patience=0)
        while len(asyncio.all_tasks()) > 1:
            asleep = time.perf_counter()
            await asyncio.sleep(_PROBE_SECONDS)
            stall = max(stall, time.perf_counter() - asleep - _PROBE_SECONDS)
    return {
        "CPU s": time.process_time() - cpu,
        "clock s": time.perf_counter() - wall,
        "extra MiB": memory_mib("VmHWM") - before_mib,
        "stall s": stall,
        "minutes": float(history.facts["count"].sum()),
    }


if __name__ == "__main__":
    if not Path(recommender.__file__).is_relative_to(Path.cwd()):
        sys.exit(f"{Path.cwd()} is no checkout of Snug")
    json.dump(asyncio.run(load(**json.load(sys.stdin))), sys.stdout)
