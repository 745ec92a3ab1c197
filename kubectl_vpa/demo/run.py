"""`vpa demo`: the three programs at work on the sandbox, told as it happens."""

import shlex
import signal
import sysconfig
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vpa.model.quantity import parse_quantity
from vpa.model.resources import CPU, MEMORY, readable
from vpa.model.times import DAY
from vpa.sandbox import manifests
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.processes import Process
from vpa.sandbox.programs import find
from vpa.sandbox.prometheus import Prometheus
from vpa.sandbox.sandbox import Sandbox
from vpa.sandbox.series import Load, Scrape
from vpa.sandbox.waiting import wait_for

_VPA = "VerticalPodAutoscaler"


@dataclass(frozen=True, slots=True)
class _Workload:
    namespace: str
    name: str
    replicas: int
    requests: tuple[str, str]
    uses: tuple[str, str]
    mode: str
    # What its VPA says once Snug has done all that it can.
    ends_as: str = "UpToDate"

    def manifests(self) -> Iterator[Manifest]:
        where, (cpu, memory) = (self.namespace, self.name), self.requests
        app = manifests.container(cpu=cpu, memory=memory)
        yield manifests.deployment(*where, app, replicas=self.replicas)
        yield manifests.pod_disruption_budget(*where, maxUnavailable=1)
        yield manifests.vpa(*where, mode=self.mode)


_WORKLOADS = (
    _Workload("shop", "oversized", 3, ("2", "4Gi"), ("200m", "300Mi"), "Recreate"),
    _Workload("shop", "undersized", 3, ("100m", "128Mi"), ("700m", "900Mi"), "Recreate"),
    _Workload("shop", "singleton", 1, ("100m", "512Mi"), ("400m", "500Mi"), "InPlaceOrRecreate"),
    _Workload("team", "over-quota", 3, ("300m", "1Gi"), ("250m", "1800Mi"), "Recreate", "Quota"),
)
# As rare as can be with two scrapes in each of the five-minute steps that `vpa simulate` reads.
_SCRAPE = Scrape(every_seconds=120)
_QUOTA = {
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "metadata": {"namespace": "team", "name": "budget"},
    "spec": {"hard": {"requests.memory": "4Gi"}},
}


def run_demo(say: Callable[[str], None], *, prometheus: bool, keep: bool) -> None:
    say("Starting a real etcd, API server, controller-manager and scheduler on 127.0.0.1.")
    say("The nodes and the usage are simulated: no container runs.\n")
    with Sandbox() as sandbox:
        _deploy(sandbox)
        say(_table(sandbox))
        programs = [sandbox.start("admission", wait=False)]
        programs.append(_learn_from_history(sandbox, say) if prometheus else _learn(sandbox, say))
        programs[0].wait_until_ready("/ready")
        say("Starting the updater.\n")
        programs.append(sandbox.start("updater", "--updater-interval=1s"))
        _follow(sandbox, programs, say)
        say(_table(sandbox))
        for command in ("get vpa --all-namespaces", "describe vpa undersized --namespace shop"):
            say(f"$ kubectl {command}\n{sandbox.kubectl(*command.split())}")
        if keep:
            say(f"The sandbox stays up until Ctrl-C. Its logs are in {sandbox.directory}.")
            lines = "\n    ".join(exports(sandbox, prometheus=prometheus))
            say(f"In another terminal:\n\n    {lines}\n")
            lines = "\n    ".join(_things_to_try(sandbox, prometheus=prometheus))
            say(f"Then try:\n\n    {lines}")
            while True:
                signal.pause()


def exports(sandbox: Sandbox, *, prometheus: bool) -> Iterator[str]:
    """What a shell needs to use the sandbox. It may have neither `vpa` nor kubectl on its PATH."""
    folders = f"{sysconfig.get_path('scripts')}:{find('kubectl').parent}"
    yield f'export PATH={shlex.quote(folders)}:"$PATH"'
    if prometheus:
        yield f"export PROMETHEUS_USERNAME={Prometheus.username}"
        yield f"export PROMETHEUS_PASSWORD={Prometheus.password}"
    yield f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}"


def _things_to_try(sandbox: Sandbox, *, prometheus: bool) -> Iterator[str]:
    yield "vpa explain over-quota -n team"
    if prometheus:
        yield f"vpa simulate {sandbox.prometheus().url} -n shop"


def _deploy(sandbox: Sandbox) -> None:
    for namespace in {workload.namespace for workload in _WORKLOADS}:
        sandbox.create_namespace(namespace)
    for each in _WORKLOADS:
        sandbox.apply(*each.manifests())
        sandbox.usage.set(each.namespace, each.name, cpu=each.uses[0], memory=each.uses[1])
    wanted = sum(workload.replicas for workload in _WORKLOADS)
    wait_for(
        "the pods to run",
        lambda: sum(pod["status"]["phase"] == "Running" for pod in sandbox.list("Pod")) == wanted,
    )
    sandbox.apply(_QUOTA)


def _learn(sandbox: Sandbox, say: Callable[[str], None]) -> Process:
    say("Starting the webhook and the recommender, and playing hours of usage in seconds.")
    sandbox.usage.fast_forward(behind_seconds=DAY, step_seconds=300)
    recommender = sandbox.start("recommender", "--recommender-interval=100ms")

    def sure_of_the_waste() -> bool:
        recommender.check()
        upper = _advice(sandbox, _WORKLOADS[0]).get("upperBound", {}).get(MEMORY)
        return upper is not None and parse_quantity(upper) < parse_quantity("4Gi")

    wait_for("the bounds to narrow", sure_of_the_waste)
    return recommender


def _learn_from_history(sandbox: Sandbox, say: Callable[[str], None]) -> Process:
    say("Starting a real Prometheus, filled with eight days of simulated pods that are gone now.")
    server, now = sandbox.prometheus(), time.time()
    for each in _WORKLOADS:
        load = Load(float(parse_quantity(each.uses[0])), float(parse_quantity(each.uses[1])))
        server.write(_SCRAPE.deployment(each.namespace, each.name, load, now - 8 * DAY, now))
    flags = "--storage=prometheus", f"--prometheus-address={server.url}"
    say(f"Starting the webhook, and the recommender with {' '.join(flags)}.")
    login = {"PROMETHEUS_USERNAME": server.username, "PROMETHEUS_PASSWORD": server.password}
    recommender = sandbox.start("recommender", *flags, env=login)
    wait_for(
        "the first pass", lambda: all(_advice(sandbox, each) for each in _WORKLOADS), timeout=50
    )
    say("\nAfter its first pass:")
    for each in _WORKLOADS:
        history = _condition(sandbox, each, "LowConfidence")["message"].partition(";")[0]
        say(f"  {each.name:<12}{_pair(_advice(sandbox, each)['target']):<16}{history}")
    say("")
    return recommender


def _follow(sandbox: Sandbox, programs: list[Process], say: Callable[[str], None]) -> None:
    told: set[str] = set()

    def settled() -> bool:
        for program in programs:
            program.check()
        ends = [_condition(sandbox, w, "RecommendationApplied").get("reason") for w in _WORKLOADS]
        events = sorted(sandbox.list("Event"), key=lambda e: int(e["metadata"]["resourceVersion"]))
        for event in events:
            new = event["metadata"]["uid"] not in told
            if new and event["reason"] in ("Replacing", "Resized", "Quota"):
                told.add(event["metadata"]["uid"])
                say(f"  {event['involvedObject']['name']}: {event['message']}")
        return ends == [workload.ends_as for workload in _WORKLOADS]

    wait_for("every workload to be updated or held back", settled)
    say("")


def _table(sandbox: Sandbox) -> str:
    lines = [f"  {'WORKLOAD':<12}{'USES':<16}{'ADVICE':<16}REQUESTS OF ITS PODS"]
    for each in _WORKLOADS:
        pods = sandbox.list("Pod", each.namespace, labels={"app": each.name})
        staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        sizes = {_pair(pod["spec"]["containers"][0]["resources"]["requests"]) for pod in staying}
        uses = _pair(dict(zip((CPU, MEMORY), each.uses, strict=True)))
        advice = _pair(_advice(sandbox, each).get("target", {}))
        requests = f"{len(staying)} x {', '.join(sorted(sizes))}"
        lines.append(f"  {each.name:<12}{uses:<16}{advice:<16}{requests}")
    return "\n".join(lines) + "\n"


def _pair(resources: dict[str, str]) -> str:
    shown = (readable(name, parse_quantity(text)) for name, text in sorted(resources.items()))
    return " ".join(shown) or "-"


def _status(sandbox: Sandbox, workload: _Workload) -> Manifest:
    status: Manifest = sandbox.get(_VPA, workload.name, workload.namespace).get("status", {})
    return status


def _advice(sandbox: Sandbox, workload: _Workload) -> Manifest:
    recommendation = _status(sandbox, workload).get("recommendation", {})
    first: Manifest = recommendation.get("containerRecommendations", [{}])[0]
    return first


def _condition(sandbox: Sandbox, workload: _Workload, type_: str) -> Manifest:
    conditions = _status(sandbox, workload).get("conditions", [])
    return next((each for each in conditions if each["type"] == type_), {})
