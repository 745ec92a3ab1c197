"""docs/tutorial.md, followed in a shell, with the three programs and Prometheus."""

import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from kubectl_vpa.demo.run import exports
from tests.cluster.stage import VPA, Stage, names, wait_for_lease
from tests.support.installed import LEASES, discard, pod_spec, render
from tests.support.objects import requests
from vpa.kube import kinds
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY
from vpa.sandbox import loopback, manifests, wait_for
from vpa.sandbox.processes import Supervisor
from vpa.sandbox.prometheus import Prometheus
from vpa.sandbox.series import Load, Scrape

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
NOT_TESTED = "# Not tested: "
# Times, ages and the generated part of a pod's name.
VARIES = re.compile(r"\d{4}-\S+Z|(?<=True) +\d+[ms]\w*|-\w{8,10}-\w{5}\b")

# The namespace, what the template requests, and what each pod uses.
WORKLOADS = {
    "web": ("shop", ("800m", "1Gi"), ("400m", "500Mi")),
    "worker": ("shop", ("100m", "256Mi"), ("200m", "300Mi")),
    "api": ("team", ("600m", "768Mi"), ("400m", "500Mi")),
}
NAMESPACES = {namespace for namespace, _, _ in WORKLOADS.values()}


def plain_lines(text):
    return [" ".join(VARIES.sub("", line).split()) for line in text.splitlines()]


class Reader:
    """Types the page's blocks in their order."""

    def __init__(self, sandbox, prometheus, folder):
        self.left = [each for each in BLOCK.findall(PAGE) if not each[0].startswith(NOT_TESTED)]
        self._folder = folder
        self._profile = "\n".join(exports(sandbox, prometheus=True))
        self._environment = loopback.environment() | {
            "PROMETHEUS": prometheus.url,
            "KUBECACHEDIR": str(sandbox.directory / "cache"),
        }

    def run(self, command):
        """Runs the next block, which has that command, and compares the output that is shown."""
        block, shown = self.left.pop(0)
        assert command in block
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", f"{self._profile}\n{block}"],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        print(block, done.stdout, done.stderr, sep="\n")
        assert done.returncode == 0
        assert set(plain_lines(shown)) <= set(plain_lines(done.stdout))
        return done.stdout


class Workload:
    def __init__(self, sandbox, prometheus, name):
        self._namespace, (cpu, memory), uses = WORKLOADS[name]
        self._sandbox, self._name, self._vpa = sandbox, name, f"{name}-deployment"
        self.stage = Stage(sandbox, self._namespace, None)
        self.template = {"cpu": cpu, "memory": memory}
        app = manifests.container(**self.template)
        self.first_pods = names(self.stage.deploy(name, app, replicas=2))
        sandbox.usage.set(self._namespace, name, cpu=uses[0], memory=uses[1])
        load, now = Load(*(float(parse_quantity(each)) for each in uses)), time.time()
        history = Scrape().deployment(self._namespace, name, load, now - 8 * DAY, now)
        prometheus.write(history)

    def set_min_allowed(self, **least):
        policy = {"containerPolicies": [{"containerName": "app", "minAllowed": least}]}
        self._sandbox.patch(VPA, self._vpa, self._namespace, {"spec": {"resourcePolicy": policy}})

    def target(self):
        found = [v for v in self._sandbox.list(VPA, self._namespace) if self._vpa in names([v])]
        recommendation = found and found[0].get("status", {}).get("recommendation")
        return recommendation and recommendation["containerRecommendations"][0]["target"]

    def sizes(self):
        return [requests(pod) for pod in self.stage.pods(self._name)]

    def is_untouched(self):
        same_pods = names(self.stage.pods(self._name)) == self.first_pods
        return same_pods and self.sizes() == [self.template] * 2

    def wait_for_reason(self, reason):
        self.stage.wait_for_reason(reason, self._vpa)

    def wait_until_at_target(self):
        wait_for(f"{self._name} to be at its target", lambda: self.sizes() == [self.target()] * 2)
        self.wait_for_reason("UpToDate")
        assert names(self.stage.pods(self._name)) == self.first_pods


@pytest.fixture
def prometheus(tmp_path):
    """The shared one holds other tests' series of several clusters, and so would be refused."""
    with Supervisor(tmp_path) as supervisor:
        server = Prometheus(tmp_path / "prometheus", supervisor)
        server.start()
        yield server


@pytest.fixture
def workloads(sandbox, prometheus):
    for namespace in NAMESPACES:
        sandbox.create_namespace(namespace)
    try:
        yield [Workload(sandbox, prometheus, name) for name in WORKLOADS]
    finally:
        for name in ("fleet", "shop"):
            discard(sandbox, "AutoscalingPolicy", name)
        sandbox.delete_all(kinds.CLUSTER_OVERRIDE.name, "")
        for namespace in NAMESPACES:
            sandbox.usage.reset(namespace)
            sandbox.delete("Namespace", namespace)
            for kind in (VPA, "Pod"):
                sandbox.delete_all(kind, namespace)


@pytest.fixture
def install(chart, sandbox, prometheus):
    """Stands in for the page's `helm install`, whose pods would be simulated. Gives the updater."""

    def install():
        login = {
            "PROMETHEUS_USERNAME": Prometheus.username,
            "PROMETHEUS_PASSWORD": Prometheus.password,
        }
        objects = render(*(f"--set={each}" for each in re.findall(r"--set (\S+)", PAGE)))
        # The page's policy selects what other tests have left, too.
        others = ",".join(names(sandbox.list("Namespace")) - NAMESPACES)

        def start(program):
            arguments = pod_spec(objects, program)["containers"][0]["args"]
            flags = [
                *(each for each in arguments if each.startswith("--storage")),
                f"--prometheus-address={prometheus.url}",
                f"--ignored-vpa-object-namespaces={others}",
                f"--{program}-interval=200ms",
            ]
            return programs.enter_context(chart.start(program, *flags, env=login, wait=False))

        started = [programs.enter_context(chart.start("admission", wait=False))]
        started += [start("recommender"), start("updater")]
        for each in started:
            each.wait_until_ready("/ready")
        wait_for_lease(sandbox, chart)
        held = {*LEASES.values()}
        wait_for("the Leases", lambda: held <= names(sandbox.list("Lease", chart.namespace)))
        return started[-1]

    with ExitStack() as programs:
        yield install


def test_each_block_is_commands_or_their_output():
    assert "```" not in BLOCK.sub("", PAGE)


def test_from_the_report_to_the_fleet_and_back(sandbox, prometheus, workloads, install, tmp_path):
    reader, (web, worker, api) = Reader(sandbox, prometheus, tmp_path), workloads

    for report in (reader.run("vpa report"), (tmp_path / "report.html").read_text()):
        assert all(word in report for word in (*WORKLOADS, "476m"))

    updater = Stage(sandbox, "shop", install())
    reader.run("vpa doctor")

    reader.run("kubectl apply -f fleet.yaml")
    for each in workloads:
        wait_for("a recommendation", each.target)
        each.wait_for_reason("UpdateMode")
    reader.run("kubectl get vpa")
    reader.run("vpa plan -n shop")
    updater.let_pass(2)
    assert all(each.is_untouched() for each in workloads)

    reader.run("kubectl apply -f shop.yaml")
    web.wait_until_at_target()
    worker.wait_until_at_target()
    reader.run("kubectl get pods")
    assert "deployment/api" in reader.run("vpa plan -A")
    assert api.is_untouched()

    reader.run("kubectl apply -f fleet.yaml")
    api.wait_until_at_target()

    reader.run("vpa stop -A")
    stopped_at = worker.target()
    worker.set_min_allowed(memory="1Gi")
    wait_for("a larger target", lambda: worker.target() != stopped_at)
    updater.let_pass(2)
    reader.run("vpa history")
    reader.run("vpa revert")
    assert web.sizes() == [web.template] * 2
    assert worker.sizes() == [stopped_at] * 2

    # That the pods grow now shows that it was the stop which held them.
    reader.run("vpa resume -A")
    worker.wait_until_at_target()
    web.wait_for_reason("Reverted")
    assert web.sizes() == [web.template] * 2

    reader.run("vpa resume deployment/web")
    wait_for("web to shrink again", lambda: web.sizes() != [web.template] * 2)
    assert reader.left == []
