"""What happens to the cluster. An event that lasts yields the seconds until its next step."""

import os
import signal
import time
from contextlib import suppress
from functools import partial

from tests.cli.running import run
from tests.soak.fleet import NODES, POLICY_SETTINGS, annotations, policy
from tests.support.installed import discard
from vpa.kube import kinds
from vpa.kube.client import ApiError, Patch
from vpa.sandbox.processes import Process

MODES = ("Off", "Initial", "Recreate", "InPlaceOrRecreate", "InPlace")
SETTINGS = (
    "paused=true",
    "dry-run=true",
    "opt-out=true",
    "direction=down",
    "memory-margin=0.6",
    "cpu-margin=1",
    "profile=careful",
    "replace-by=rollout",
    "memory-limit-floor=900Mi",
    "max-decrease=soon",
)


class Events:
    """Each first yields its subject, for the log. By its last step it has taken its fault away."""

    def __init__(self, cluster, random):
        self.cluster, self.sandbox, self.random = cluster, cluster.sandbox, random
        # From when to when the API server was starting, and so may have refused anything.
        self.api_starts = []
        self._busy = set()

    def deck(self):
        """Every kind, shuffled. People are busier than faults."""
        people = [self.rollout, self.scale, self.edit_template, self.edit_vpa, self.edit_setting]
        people += [self.move_usage, self.move_usage, self.delete_pod]
        once = [self.edit_policy, self.recreate_vpa, self.oom_kill, self.drain, self.stop]
        once += [self.revert, self.metrics_outage, self.prometheus_outage, self.webhook_outage]
        deck = [(each.__name__, each) for each in (*people, *people, *once, self.api_outage)]
        for program in ("recommender", "updater", "admission"):
            for name in ("SIGKILL", "SIGTERM"):
                deck.append((f"{name} {program}", partial(self.end, program, name)))
        self.random.shuffle(deck)
        return deck

    def rollout(self):
        each = self._pick(lambda w: w.kind != "CronJob")
        yield each.name
        release = {"metadata": {"annotations": {"release": str(self.random.random())}}}
        self._patch(each, {"spec": {"template": release}})

    def scale(self):
        each = self._pick(lambda w: w.kind in ("Deployment", "StatefulSet") and w.replicas > 1)
        replicas = self.random.randint(2, 4)
        yield f"{each.name} to {replicas}"
        self._patch(each, {"spec": {"replicas": replicas}})

    def edit_template(self):
        each, factor = self._pick(lambda w: w.kind != "CronJob"), self.random.choice((1, 1.2, 1.5))
        yield f"{each.name} to {factor} times its first size"
        self._patch(
            each, {"spec": {"template": {"spec": {"containers": [each.container(factor)]}}}}
        )

    def edit_vpa(self):
        each, mode = self._pick(lambda w: not w.owned), self.random.choice(MODES)
        bound = self.random.choice(
            [{"minAllowed": {"cpu": "340m"}}, {"maxAllowed": {"cpu": "0.2"}}]
        )
        yield f"{each.name} to {mode} with {bound}"
        self.sandbox.apply(each.vpa(mode=mode, container_policies=[{"containerName": "*"} | bound]))
        yield self.random.uniform(10, 60)
        self.sandbox.apply(each.vpa())

    def edit_setting(self):
        setting = self.random.choice(SETTINGS)
        each = self._pick(lambda w: setting.partition("=")[0] not in w.settings)
        yield f"{each.name} to {setting}"
        self._patch(each, {"metadata": {"annotations": annotations(setting)}})
        yield self.random.uniform(10, 60)
        self._patch(each, {"metadata": {"annotations": dict.fromkeys(annotations(setting))}})

    def edit_policy(self):
        mode, setting = self.random.choice(MODES), self.random.choice(SETTINGS[:-1])
        yield f"to {mode} with {setting}"
        self.sandbox.apply(policy(f"{POLICY_SETTINGS},{setting}", mode))
        yield self.random.uniform(10, 60)
        self.sandbox.apply(policy())

    def recreate_vpa(self):
        each = self._pick(lambda w: "opt-out" not in w.settings)
        yield each.name
        discard(self.sandbox, kinds.VPA.name, each.vpa_name, each.namespace)
        yield self.random.choice((0, 15))
        if not each.owned:
            self.sandbox.apply(each.vpa())

    def move_usage(self):
        each = self._pick(lambda w: not w.steady)
        each.uses_millis = self.random.randrange(50, 450, 10)
        each.uses_mib = self.random.randrange(250, 380, 10)
        yield f"{each.name} to {each.uses_millis}m and {each.uses_mib}Mi"

    def oom_kill(self):
        each = self._pick(lambda w: w.kind != "CronJob")
        yield each.name
        self.cluster.harmed.add(each)
        for pod in [pod for pod in self.cluster.pods.of(each) if pod.ready][:1]:
            with suppress(ApiError):  # It has just gone.
                self.sandbox.nodes.oom_kill(pod.namespace, pod.name, ran_for=10)

    def delete_pod(self):
        each = self._pick()
        yield each.name
        for pod in self.cluster.pods.of(each)[:1]:
            discard(self.sandbox, "Pod", pod.name, pod.namespace)

    def drain(self):
        node = self.random.choice(list(NODES))
        yield node
        self.sandbox.patch("Node", node, "", {"spec": {"unschedulable": True}})
        for _ in range(3):
            movable = (each for each in self.cluster.fleet if each.kind != "DaemonSet")
            for pod in [
                p for each in movable for p in self.cluster.pods.of(each) if p.node == node
            ]:
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
                eviction["metadata"] = {"name": pod.name}
                with suppress(ApiError):  # Its budget refuses, or it has gone.
                    self.sandbox.create(
                        "Pod", pod.name, pod.namespace, eviction, subresource="eviction"
                    )
            yield 5
        self.sandbox.patch("Node", node, "", {"spec": {"unschedulable": False}})

    def stop(self):
        each = self._pick()
        scope = self.random.choice([_named(each), ["-n", each.namespace], ["-A"]])
        yield from self._order(["stop", *scope], scope, self.random.uniform(5, 25))

    def revert(self):
        scope = _named(self._pick(lambda w: w.kind != "CronJob" and not w.owned))
        seconds = self.random.uniform(20, 60)
        yield from self._order(["revert", *scope, "--wait=false"], scope, seconds)

    def end(self, program, name):
        seconds = self.random.uniform(0, 8)
        yield f"for {seconds:.0f} s"
        yield from self._take(program)
        process = self.cluster.running.pop(program)
        # The installation's own `stop` would also take the webhook's registration away.
        if name == "SIGKILL":
            process.kill()
        elif code := Process.stop(process, timeout=30):
            self.cluster.misses.append(f"{process.log_file.name}: SIGTERM gave exit code {code}")
        yield seconds
        self.cluster.start(program)
        while not self.cluster.running[program].endpoint.answers("/ready"):
            yield 1
        self._busy.remove(program)

    def metrics_outage(self):
        fault = self.random.choice((self.sandbox.usage.fail, self.sandbox.usage.hang))
        yield fault.__name__
        fault()
        yield self.random.uniform(5, 25)
        self.sandbox.usage.recover()

    def prometheus_outage(self):
        yield ""
        self.cluster.prometheus.stop()
        yield self.random.uniform(5, 30)
        self.cluster.prometheus.start()

    def webhook_outage(self):
        yield "it hangs"
        yield from self._take("admission")
        os.kill(pid := self.cluster.running["admission"].pid, signal.SIGSTOP)
        yield self.random.uniform(5, 20)
        os.kill(pid, signal.SIGCONT)
        self._busy.remove("admission")

    def api_outage(self):
        yield ""
        self.sandbox.stop_api_server()
        time.sleep(self.random.uniform(1, 15))  # No other event can happen meanwhile.
        began = time.time()
        self.sandbox.start_api_server()
        self.api_starts.append((began, time.time()))

    def _pick(self, suits=lambda _: True):
        return self.random.choice([each for each in self.cluster.fleet if suits(each)])

    def _patch(self, workload, patch):
        where = workload.kind, workload.name, workload.namespace
        self.sandbox.patch(*where, patch, how=Patch.STRATEGIC)

    def _take(self, subject):
        while subject in self._busy:
            yield 1
        self._busy.add(subject)

    def _order(self, words, scope, seconds):
        yield " ".join(scope)
        yield from self._take(key := " ".join(scope))
        if self._vpa(*words):
            yield seconds
            self._vpa("resume", *scope)
        self._busy.remove(key)

    def _vpa(self, *words):
        result = run(self.sandbox.kubeconfig, *words, "--yes")
        # A revert is refused while its VPA is away, which another event may have seen to.
        if result.exit_code and "VPA" not in result.stderr:
            self.cluster.misses.append(f"vpa {' '.join(words)}: {result.output.strip()}")
        return not result.exit_code


def _named(workload):
    return [f"{workload.kind.lower()}/{workload.name}", "-n", workload.namespace]
