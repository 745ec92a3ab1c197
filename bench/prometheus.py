"""What it costs the recommender to load eight days of history from a real Prometheus.

    python -m bench.prometheus [CONTAINERS ...]

Each size gets a Prometheus of its own and is loaded in a fresh process, whose CPU time and peak
memory are the figures. The pods are gone, so each is traced through kube-state-metrics' owners.
"""

import argparse
import asyncio
import multiprocessing
import re
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from prometheus_client import CollectorRegistry

from recommender.flags import Flags
from recommender.history.tracker import PodTracker
from recommender.sources.prometheus.backfill import Backfill
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Discovery
from vpa.kube.cluster import Cluster, Scope
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.runtime.clock import Clock
from vpa.runtime.flags import parse_flags
from vpa.sandbox.processes import Supervisor, scratch_directory
from vpa.sandbox.prometheus import Prometheus, Series
from vpa.sandbox.series import Life, Load, Scrape

REPLICAS = 2
WORKLOADS_A_NAMESPACE = 50
MOST_CPU_SECONDS, MOST_MIB, AT_CONTAINERS = 20, 100, 2000
MOST_SLOWDOWN = 1.25  # Of the time for each container, from one size to the next.


def workloads(containers: int) -> list[Ref]:
    return [
        Ref(f"team-{number // WORKLOADS_A_NAMESPACE}", "Deployment", f"app-{number}")
        for number in range(containers // REPLICAS)
    ]


def series(containers: int, now: int) -> Iterator[Series]:
    # We are sent a point an hour however often Prometheus scraped, so scrape seldom and fill fast.
    usage, state = Scrape(every_seconds=25 * MINUTE), Scrape(every_seconds=12 * HOUR)
    span = now - 8 * DAY, now + HOUR
    for number, workload in enumerate(workloads(containers)):
        namespace, replica_set = workload.namespace, f"{workload.name}-7d9f8c6b54"
        life = Life(namespace, replica_set, *span)
        yield state.owner(life, "Deployment", workload.name, of="ReplicaSet")
        for replica in range(REPLICAS):
            life = Life(namespace, f"{replica_set}-{replica:05}", *span)
            yield from usage.container(life, Load(0.1 + number % 97 / 71, 1.234e8 + number * 4096))
            yield state.owner(life, "ReplicaSet", replica_set)


def memory_mib(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


async def load(url: str, containers: int) -> tuple[float, float, float]:
    login = f"--username={Prometheus.username}", f"--password={Prometheus.password}"
    flags = parse_flags(Flags, ["--storage=prometheus", f"--prometheus-address={url}", *login])
    connection = Connection(flags.access(), CollectorRegistry())
    cluster = Cluster(None, Scope(), Clock())  # type: ignore[arg-type]  # Its caches stay empty.
    history = flags.empty_history()
    discovery = Discovery(flags, connection)
    backfill = Backfill(flags, connection, discovery, cluster, PodTracker(history), [])
    before = time.process_time(), time.perf_counter(), memory_mib("VmRSS")
    async with asyncio.TaskGroup() as tasks:
        await backfill.advance(workloads(containers), tasks, patience=0)
    after = time.process_time(), time.perf_counter(), memory_mib("VmHWM")
    if (minutes := history.facts["count"].sum()) != containers * 8 * DAY / MINUTE:
        raise SystemExit(f"only {minutes} minutes of history were loaded")
    return after[0] - before[0], after[1] - before[1], after[2] - before[2]


def measure(url: str, containers: int) -> tuple[float, float, float]:
    return asyncio.run(load(url, containers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("containers", type=int, nargs="*", default=[2000, 20000])
    print("containers  CPU s  wall s  extra MiB")
    missed, last_rate = [], float("inf")
    for containers in sorted(parser.parse_args().containers):
        with scratch_directory() as directory, Supervisor(directory) as supervisor:
            prometheus = Prometheus(directory / "prometheus", supervisor)
            prometheus.start()
            prometheus.write(series(containers, int(time.time())))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                cpu, wall, mib = fresh.submit(measure, prometheus.url, containers).result()
        print(f"{containers:10} {cpu:6.1f} {wall:7.1f} {mib:10.0f}", flush=True)
        if containers <= AT_CONTAINERS and (cpu > MOST_CPU_SECONDS or mib > MOST_MIB):
            missed.append(
                f"{containers} containers took over {MOST_CPU_SECONDS} s or {MOST_MIB} MiB"
            )
        if cpu / containers > last_rate * MOST_SLOWDOWN:
            missed.append(f"at {containers} containers, time grew faster than their number")
        last_rate = cpu / containers
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
