"""`make soak`: random changes and faults, after which all must be well, and writes must stop."""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.soak import checks
from tests.soak.cluster import running
from tests.soak.events import Events
from tests.soak.fleet import unused_settings, workloads
from tests.soak.witness import clock
from vpa.kube import kinds

# The recommendations follow the last move of usage within the first.
LEAST_SETTLE_SECONDS, MOST_SETTLE_SECONDS = 60, 480
CALM_SECONDS, QUIET_SECONDS, POLL_SECONDS = 20, 70, 10
# For a program that is to become ready again.
LAST_STEP_SECONDS = 180


def say(text):
    print(clock(time.time()), text, flush=True)


def disturb(cluster, events, seconds):
    """Gives how often each kind of event has happened."""
    counts, deck, lasting = Counter({name: 0 for name, _ in events.deck()}), [], {}
    next_at, end = time.time(), time.time() + seconds
    while (now := time.time()) < end or lasting:
        cluster.restart_exited()
        if next_at <= now < end:
            name, event = (deck := deck or events.deck()).pop()
            steps = event()
            say(f"{name} {next(steps)}")
            counts[name] += 1
            next_at = now + events.random.uniform(1, 7)
            if (pause := next(steps, None)) is not None:
                lasting[name, steps] = time.time() + pause
        for name, steps in [key for key, due_at in lasting.items() if due_at <= now]:
            if (pause := next(steps, None)) is None:
                del lasting[name, steps]
                say(f"  {name} is over")
            else:
                lasting[name, steps] = time.time() + pause
        if now > end + LAST_STEP_SECONDS:
            cluster.misses += [f"{name} never ended" for name, _ in lasting]
            break
        time.sleep(0.2)
    return counts


def settle(cluster):
    """Gives what is still wrong when the time is up."""
    for each in cluster.fleet:
        if each.kind == "CronJob":
            cluster.sandbox.patch(each.kind, each.name, each.namespace, {"spec": {"suspend": True}})
    began = time.time()
    time.sleep(LEAST_SETTLE_SECONDS)
    while True:
        cluster.restart_exited()
        misses = list(checks.unwell(cluster, QUIET_SECONDS + POLL_SECONDS))
        recent = cluster.audit.since(time.time() - CALM_SECONDS)
        misses += checks.unscheduled_writes(recent, CALM_SECONDS)
        if not misses or time.time() > began + MOST_SETTLE_SECONDS:
            say(f"{'not settled' if misses else 'settled'} after {time.time() - began:.0f} s")
            return [f"not settled: {miss}" for miss in misses]
        say(f"waiting for {len(misses)}: {'; '.join(misses[:8])}")
        time.sleep(POLL_SECONDS)


def stay_quiet(cluster):
    began = time.time()
    time.sleep(QUIET_SECONDS)
    requests = cluster.audit.since(began)
    show("Writes once settled", Counter(f"{r.program} {r.resource}" for r in requests if r.writes))
    misses = [*checks.unscheduled_writes(requests, QUIET_SECONDS), *checks.unwell(cluster, 0)]
    cluster.restart_exited()
    return [f"afterwards: {miss}" for miss in misses]


def show(title, counts):
    print(f"{title}: {', '.join(f'{name} {n}' for name, n in sorted(counts.items()))}", flush=True)


def soak(fleet, minutes, seed, folder):
    with running(fleet, folder) as cluster:
        events = Events(cluster, random.Random(seed))
        happened = disturb(cluster, events, minutes * 60)
        misses = settle(cluster) + stay_quiet(cluster)
        misses += checks.throughout(cluster, events.api_starts)
        done = checks.actions(cluster.audit.since())
        left = {k: cluster.sandbox.list(k) for k in (kinds.VPA.name, kinds.STATE.name, "Pod")}
        (folder / "objects.json").write_text(json.dumps(left, indent=1))
    show("Events", happened)
    show("Actions", done)
    said = (checks.applied(each.get("status", {})) for each in left[kinds.VPA.name])
    show("Reasons", Counter(each.get("reason", "none") for each in said))
    return misses + [f"no {name} happened" for name, n in {**happened, **done}.items() if not n]


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="of events (default: 20)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options, fleet = parser.parse_args(), workloads()
    misses = [f"no workload has the setting {name}" for name in unused_settings(fleet)]
    if not misses:
        folder = Path(tempfile.mkdtemp(prefix="snug-soak-"))
        say(f"seed {options.seed}; the logs will be in {folder}")
        misses = soak(fleet, options.minutes, options.seed, folder)
    print("\n".join(f"MISS {miss}" for miss in misses) or "All is well.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
