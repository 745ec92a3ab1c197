"""How soon `vpa dashboard` answers on a large cluster, also while it reads that cluster again.

    python -m bench.dashboard [VPAS]

The cluster is that of `bench.report`. One client asks for each page in turn, without a pause, until
the dashboard has read it three more times. A time includes receiving and unpacking the answer.
"""

import argparse
import gzip
import json
import re
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from bench.report import AT_VPAS, add_workload, checkpoint_status
from vpa.sandbox import Sandbox, loopback
from vpa.sandbox.processes import Process

MOST_SECONDS = 1.0
READS = 3
PATHS = ("/", "/workloads/team-0/deployment/app-0", "/report.json", "/ready")


def measure(url: str, vpas: int) -> dict[str, list[float]]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Accept-Encoding", "gzip")]
    times, reads = {path: [] for path in PATHS}, set()
    while len(reads) <= READS:
        for path, seconds in times.items():
            started = time.perf_counter()
            with opener.open(url + path) as answer:
                body = answer.read()
            body = gzip.decompress(body) if answer.headers["Content-Encoding"] else body
            seconds.append(time.perf_counter() - started)
            if path == "/" and (failure := re.search(rb"The latest read failed[^<]*", body)):
                raise SystemExit(failure[0].decode())
            if path == "/report.json":
                report = json.loads(body)
                reads.add(report["generatedAt"])
                if len(report["containers"]) != vpas:
                    raise SystemExit(f"the report has {len(report['containers'])} rows")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vpas", type=int, nargs="?", default=AT_VPAS)
    vpas = parser.parse_args().vpas
    with Sandbox(nodes=0) as sandbox, tempfile.TemporaryDirectory() as folder:
        sandbox.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "elsewhere"}})
        history = checkpoint_status(time.time())
        for number in range(vpas):
            add_workload(sandbox, number, history)
        endpoint = loopback.Endpoint(sandbox.free_port())
        command = [sys.executable, "-m", "kubectl_vpa", "dashboard", "-A", "--refresh=1s"]
        command += [f"--kubeconfig={sandbox.kubeconfig}", f"--address=127.0.0.1:{endpoint.port}"]
        started = time.perf_counter()
        with Process("dashboard", command, log_file=Path(folder, "log"), endpoint=endpoint) as it:
            it.wait_until_ready("/ready")
            print(f"ready after {time.perf_counter() - started:.1f} s", flush=True)
            times = measure(endpoint.url, vpas)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{it.pid}/status").read_text())
    print(f"peak memory {int(peak[1]) // 1024} MiB\n{'path':36} requests  median s  slowest s")
    for path, seconds in times.items():
        print(f"{path:36} {len(seconds):8} {statistics.median(seconds):9.3f} {max(seconds):10.3f}")
    if vpas <= AT_VPAS and max(map(max, times.values())) > MOST_SECONDS:
        raise SystemExit(f"an answer took over {MOST_SECONDS:g} s")


if __name__ == "__main__":
    main()
