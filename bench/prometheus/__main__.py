"""What it costs the recommender to load eight days of history from a real Prometheus.

    python -m bench.prometheus [--against=FOLDER] [--keep=FOLDER] [CONTAINERS ...]

Each size gets a Prometheus of its own, from which each build loads in a fresh process.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from bench.prometheus.series import DAYS, series, workloads
from vpa.model.times import DAY, MINUTE
from vpa.sandbox.processes import Supervisor, scratch_directory
from vpa.sandbox.prometheus import Prometheus

HERE = Path(__file__).resolve().parent
COLUMNS = ("CPU s", "clock s", "extra MiB", "stall s", "queries", "Prometheus CPU s")
MOST_CPU_SECONDS, MOST_MIB, AT_CONTAINERS = 20, 100, 2000
MOST_SLOWDOWN = 1.25  # Of the CPU time for each container, from one size to the next.

Figures = dict[str, float]


def fill(prometheus: Prometheus, directory: Path, containers: int) -> int:
    """Unless an earlier run has. Gives the time at which the series end."""
    note = directory / "filled-until"
    if not note.exists():
        now = int(time.time())
        prometheus.write(series(containers, now))
        note.write_text(str(now))
    return int(note.read_text())


def work_done(prometheus: Prometheus) -> Figures:
    done = {"queries": 0.0}
    for family in text_string_to_metric_families(prometheus.endpoint.request("/metrics")[1]):
        for name, labels, value, *_ in family.samples:
            if name == "process_cpu_seconds_total":
                done["Prometheus CPU s"] = value
            elif name == "prometheus_http_requests_total" and "/query" in labels["handler"]:
                done["queries"] += value
    return done


def measure(build: Path, prometheus: Prometheus, containers: int, now: int) -> Figures:
    login = f"--username={Prometheus.username}", f"--password={Prometheus.password}"
    job = {
        "arguments": ["--storage=prometheus", f"--prometheus-address={prometheus.url}", *login],
        "now": now,
        "workloads": [(r.namespace, r.kind, r.name, *rest) for r, *rest in workloads(containers)],
    }
    before = work_done(prometheus)
    loaded = subprocess.run(
        [sys.executable, "-P", HERE / "load.py"],
        cwd=build,
        env=os.environ | {"PYTHONPATH": str(build)},
        input=json.dumps(job).encode(),
        stdout=subprocess.PIPE,
        check=False,
    )
    if loaded.returncode:
        raise SystemExit(f"the build in {build} failed")
    figures: Figures = json.loads(loaded.stdout)
    if abs(figures["minutes"] / (containers * DAYS * DAY / MINUTE) - 1) > 0.01:
        raise SystemExit(f"the build in {build} loaded {figures['minutes']} minutes of history")
    return figures | {name: total - before[name] for name, total in work_done(prometheus).items()}


def show(title: str, figures: Figures, base: Figures | None = None) -> None:
    cells = (figures[name] / (base[name] or float("nan") if base else 1) for name in COLUMNS)
    print(f"{title:26}", *(f"{each:16.2f}" for each in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("containers", type=int, nargs="*", default=[2000, 20000])
    parser.add_argument("--against", type=Path, help="a checkout of a build to compare with")
    parser.add_argument("--keep", type=Path, help="where to keep the series for the next run")
    options = parser.parse_args()
    print(" " * 26, *(f"{name:>16}" for name in COLUMNS))
    missed, last = [], None
    for containers in sorted(options.containers):
        with scratch_directory() as scratch, Supervisor(scratch) as supervisor:
            directory = (options.keep or scratch) / str(containers)
            directory.mkdir(parents=True, exist_ok=True)
            prometheus = Prometheus(directory, supervisor)
            prometheus.start()
            now = fill(prometheus, directory, containers)
            ours = measure(HERE.parents[1], prometheus, containers, now)
            show(f"{containers} containers", ours)
            if options.against:
                theirs = measure(options.against.resolve(), prometheus, containers, now)
                show("  the other build", theirs)
                show("  as a share of that", ours, theirs)
        if containers <= AT_CONTAINERS and (
            ours["CPU s"] > MOST_CPU_SECONDS or ours["extra MiB"] > MOST_MIB
        ):
            missed.append(
                f"{containers} containers took over {MOST_CPU_SECONDS} s or {MOST_MIB} MiB"
            )
        if last:
            fewer, smaller = last
            show(f"  as a multiple of {fewer}", ours, smaller)
            if ours["CPU s"] / containers > smaller["CPU s"] / fewer * MOST_SLOWDOWN:
                missed.append(f"at {containers} containers, time grew faster than their number")
        last = containers, ours
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
