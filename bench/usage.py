"""Memory and CPU to read the usage of a large cluster from `metrics.k8s.io`.

Run with `python -m bench.usage [PODS]`. A server on loopback gives metrics-server's answer, and a
fresh process reads it as the recommender does. Memory is how far that process's peak RSS grows.
"""

import argparse
import asyncio
import gzip
import json
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import uvloop

from recommender.sources.metrics_server import MetricsServer
from tests.support.scripted import kubeconfig_text, scripted, whole
from vpa.kube.client import connect
from vpa.runtime.memory import tune_memory

READS = 5


def answer(pods: int) -> bytes:
    def item(number: int) -> object:
        app, at = f"service-{number // 10}", "2027-01-15T08:00:00Z"
        usage = {"cpu": f"{number * 7919 % 10**9}n", "memory": f"{50_000 + number}Ki"}
        labels = {"app.kubernetes.io/name": app, "pod-template-hash": "7d9f8b6c5d", "tier": "web"}
        names = {"name": f"{app}-7d9f8b6c5d-{number:05x}", "namespace": f"team-{number // 500}"}
        return {
            "metadata": names | {"creationTimestamp": at, "labels": labels},
            "timestamp": at,
            "window": "15.2s",
            "containers": [{"name": name, "usage": usage} for name in ("app", "proxy")],
        }

    listed = {"kind": "PodMetricsList", "metadata": {}, "items": list(map(item, range(pods)))}
    return json.dumps(listed, separators=(",", ":")).encode()


def peak_mib() -> float:
    # Not `getrusage`, whose peak a new process inherits.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


async def read(kubeconfig: str) -> str:
    async with connect(kubeconfig, agent="bench", qps=0, burst=0) as client:
        source, before, seconds = MetricsServer(client, ""), peak_mib(), []
        for _ in range(READS):
            started = time.process_time()
            count = sum(1 for _ in await source.read(timeout=60))
            seconds.append(time.process_time() - started)
    return f"{count:,} readings, {peak_mib() - before:.0f} MiB, {min(seconds):.2f} s of CPU at best"


def reader(kubeconfig: str) -> str:
    tune_memory()
    return uvloop.run(read(kubeconfig))


async def measure(body: bytes, **headers: str) -> str:
    async with scripted() as server:
        server.play(*[whole(body, **headers)] * READS)
        spawn = multiprocessing.get_context("spawn")
        with tempfile.NamedTemporaryFile("w") as file, ProcessPoolExecutor(1, spawn) as pool:
            print(kubeconfig_text(f"http://127.0.0.1:{server.port}"), file=file, flush=True)
            return await asyncio.wrap_future(pool.submit(reader, file.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pods", type=int, nargs="?", default=100_000)
    body = answer(parser.parse_args().pods)
    print(f"{len(body) / 1e6:.0f} MB:", asyncio.run(measure(body)))
    print("gzip:", asyncio.run(measure(gzip.compress(body, 1), content_encoding="gzip")))


if __name__ == "__main__":
    main()
