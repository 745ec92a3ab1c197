"""The control plane, Prometheus and the three programs, with the fleet's usage fed in."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException

from tests.soak.fleet import FAILING, MIB, NODES, neighbours, policy
from tests.soak.witness import Audit, Pods
from tests.support.installed import allow_rollouts, install_chart
from vpa.kube.client import connect
from vpa.model.resources import CPU, MEMORY
from vpa.model.times import DAY
from vpa.sandbox import Sandbox
from vpa.sandbox.background import Background
from vpa.sandbox.control_plane import Extras
from vpa.sandbox.errors import SandboxError
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Life, Load, Scrape

RECOMMENDER_SECONDS, UPDATER_SECONDS = 2, 1
SCRAPE_SECONDS = 2
GATES = "--feature-gates=CPUStartupBoost=true,InPlace=true"


def size(pod, side, resource):
    """What its node has given it, in millicores or MiB."""
    amount = getattr(pod.actual.containers[0].resources, side)[resource]
    return amount.millis if resource == CPU else amount.whole / MIB


class Cluster:
    def __init__(self, sandbox, fleet, pods, audit):
        self.sandbox, self.fleet, self.pods, self.audit = sandbox, fleet, pods, audit
        self.prometheus = sandbox.prometheus()
        # The process of each program that is meant to be running, and all that there have been.
        self.running, self.processes = {}, []
        # What has gone wrong so far, and the workloads that have been OOM-killed or throttled.
        self.misses, self.harmed = [], set()
        self.scraping = None
        self._counters = Counter()
        self._chart = install_chart(sandbox)
        asking = [f"--prometheus-address={self.prometheus.url}"]
        asking += [f"--username={self.prometheus.username}"]
        self._flags = {
            # It comes back at its old address, as behind a Service.
            "admission": [f"--port={sandbox.free_port()}", "--status-lease-update-interval=2s"],
            "recommender": [
                f"--recommender-interval={RECOMMENDER_SECONDS}s",
                "--cpu-histogram-decay-half-life=10s",
                "--storage=prometheus",
                *asking,
            ],
            "updater": [f"--updater-interval={UPDATER_SECONDS}s", *asking],
        }

    def populate(self):
        sandbox, now = self.sandbox, time.time()
        for node, label in NODES.items():
            sandbox.nodes.add(node, cpu="32", memory="128Gi", labels={"size": label})
        for namespace in {each.namespace for each in self.fleet}:
            sandbox.create_namespace(namespace)
            allow_rollouts(sandbox, namespace)
        sandbox.apply(*neighbours(self.fleet), *(each.manifest() for each in self.fleet))
        for each in self.fleet:
            # Classes of nodes learn only from live usage, and would wait a day beside a history.
            if "size-by" not in each.settings and each.kind != "CronJob":
                self.prometheus.write(_history(each, now))
        # A policy creates no VPA for a workload that has opted out.
        by_hand = (each for each in self.fleet if not each.owned or "opt-out" in each.settings)
        sandbox.apply(policy(), *(_named(each) for each in by_hand))
        for program in self._flags:
            self.start(program)
        for process in self.processes:
            process.wait_until_ready("/ready")

    def start(self, program):
        env = {"PROMETHEUS_PASSWORD": self.prometheus.password}
        flags = GATES, *self._flags[program]
        process = self._chart.start(program, *flags, env=env, launcher=None, wait=False)
        self.running[program] = process
        self.processes.append(process)
        return process

    def restart_exited(self):
        if self.scraping.done():
            self.scraping.result()  # Without usage the rest would prove nothing.
        for program, process in list(self.running.items()):
            if (code := process.exit_code) is not None:
                self.misses.append(f"{process.log_file.name}: it exited by itself with {code}")
                self.start(program)

    def scrape_until(self, ended):
        while not ended.wait(SCRAPE_SECONDS):
            series = [one for each in self.fleet for one in self._scrape(each)]
            # Prometheus is away, or answers 503 as it starts. If that lasts, no probation ends.
            with suppress(OSError, HTTPException, SandboxError):
                self.prometheus.write(series)

    def _scrape(self, workload):
        """Set each pod's usage, and give what Prometheus would find of it."""
        pods, now = self.pods.of(workload), time.time()
        for pod in pods:
            wanted = workload.uses_millis // (len(pods) if workload.hpa else 1)
            if "size-by" in workload.settings and NODES.get(pod.node) == "large":
                wanted *= 2
            cpu, memory = size(pod, "limits", CPU), size(pod, "limits", MEMORY)
            used = {
                "cpu": f"{min(wanted, cpu)}m",
                "memory": f"{min(workload.uses_mib, memory):.0f}Mi",
            }
            self.sandbox.usage.set(pod.namespace, pod.name, **used)
            if wanted > cpu:
                self.harmed.add(workload)
            labels = {"namespace": pod.namespace, "pod": pod.name, "container": "app"}
            yield Series(FAILING, labels, [(now, memory < workload.needs_mib)])
            for name, counts in ("periods", True), ("throttled_periods", wanted > cpu):
                self._counters[name, pod.uid] += 10 * SCRAPE_SECONDS * counts
                samples = [(now, self._counters[name, pod.uid])]
                yield Series(f"container_cpu_cfs_{name}_total", labels, samples)


def _named(workload):
    vpa = workload.vpa()
    vpa["metadata"]["name"] = workload.vpa_name
    return vpa


def _history(workload, now):
    scrape, replicas = Scrape(every_seconds=900), workload.replicas if workload.hpa else 1
    load = Load(workload.uses_millis / replicas / 1000, workload.uses_mib * MIB)
    where, span = (workload.namespace, workload.name), (now - 8 * DAY, now - 60)
    if workload.kind == "Deployment":
        return scrape.deployment(*where, load, *span, replicas=replicas, revisions=1)
    life = Life(workload.namespace, f"{workload.name}-9", *span)
    return [*scrape.pod(life, load), scrape.owner(life, workload.kind, workload.name)]


@contextmanager
def running(fleet, folder):
    """The logs are left in the folder."""
    with ExitStack() as stack:
        audit = Audit(folder)
        sandbox = stack.enter_context(Sandbox(nodes=0, extras=Extras(audit.flags)))
        background = stack.enter_context(Background())
        client = connect(str(sandbox.kubeconfig), agent="witness", qps=0, burst=0)
        pods = Pods(background.enter(client))
        background.spawn(pods.cache.run())
        cluster = Cluster(sandbox, fleet, pods, audit)

        @stack.callback
        def keep_logs():
            for process in cluster.processes:
                (folder / process.log_file.name).write_text(process.log())

        ended, scraper = threading.Event(), stack.enter_context(ThreadPoolExecutor())
        cluster.scraping = scraper.submit(cluster.scrape_until, ended)
        stack.callback(ended.set)
        cluster.populate()
        yield cluster
