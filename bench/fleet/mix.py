"""A fleet like a real cluster's: which workloads it has, and what surrounds them."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from bench.fleet import objects
from bench.fleet.objects import Member
from vpa.kube import kinds
from vpa.sandbox import manifests
from vpa.sandbox.manifests import Manifest

IN_PLACE = "InPlaceOrRecreate"
_KINDS = {"Deployment": 75, "StatefulSet": 13, "CronJob": 12}
_MODES = {"Recreate": 45, IN_PLACE: 35, "Initial": 10, "Off": 10}
_REPLICAS = 2, 2, 3, 3, 4, 5, 6, 8, 12, 22
_VPAS_A_DAEMON_SET = 500
# The busy act resizes every fifth workload, in this order: the mode, the change and the harm.
_ONE_CHANGED_IN = 5
_CHANGES = (
    (IN_PLACE, "lower", "unready"),
    ("Recreate", "lower", "oom"),
    ("Recreate", "raise", ""),
    (IN_PLACE, "raise", ""),
    (IN_PLACE, "lower", ""),
    ("Recreate", "lower", ""),
)
# The second is part of the profile, and named so that a build without profiles has it too.
_CAREFUL = {"profile": "careful", "min-history-before-decrease": "7d"}


class Mix:
    """The same for the same numbers, but for the settings that a build `knows` nothing of."""

    def __init__(self, vpas: int, nodes: int, knows: Callable[[str], bool] = bool) -> None:
        self.vpas, self.nodes, self._knows = vpas, nodes, knows
        self.namespaces = min(max(1, vpas // 10), 100)
        self.left_out: set[str] = set()
        self.members = [self._member(number) for number in range(vpas)]
        self.policies = list(self._policies())

    def surroundings(self) -> Iterator[Manifest]:
        """All but the workloads and their VPAs, namespaces first."""
        by_namespace = defaultdict(list)
        for member in self.members:
            by_namespace[member.namespace].append(member)
        for name in by_namespace:
            yield manifests.namespace(name, {"team": name})
        for number, (name, members) in enumerate(by_namespace.items()):
            if number % 3 == 1:
                yield _quota(name, members)
            if number % 4 == 1:
                limits = [{"type": "Container", "min": {"cpu": "5m", "memory": "16Mi"}}]
                yield _object(kinds.LIMIT_RANGE, name, "minimums", {"limits": limits})
            if number % 3 == 2:
                yield from (_budget(each) for each in members if each.kind != "CronJob")
        yield from (_hpa(member) for member in self.members if member.has_hpa)
        yield from self.policies

    def _member(self, number: int) -> Member:
        if number < max(2, self.vpas // _VPAS_A_DAEMON_SET):
            if number % 2:
                return Member("agents", number, "DaemonSet", self.nodes)
            # A class of nodes gets advice only once it has nearly all of its DaemonSet's history.
            by_type = tuple(self._known({"size-by": objects.INSTANCE_TYPE}).items())
            return Member(
                "agents", number, "DaemonSet", self.nodes, IN_PLACE, by_type, has_history=False
            )
        chance = random.Random(number)
        kind, mode = (
            chance.choices(list(each), list(each.values()))[0] for each in (_KINDS, _MODES)
        )
        namespace = f"team-{chance.randrange(self.namespaces)}"
        member = Member(namespace, number, kind, chance.choice(_REPLICAS), mode)
        if number % _ONE_CHANGED_IN == 2:
            mode, change, harm = _CHANGES[number // _ONE_CHANGED_IN % len(_CHANGES)]
            kind = "Deployment" if kind == "CronJob" else kind
            return replace(member, kind=kind, mode=mode, change=change, harm=harm)
        if kind == "CronJob":
            return replace(member, replicas=1, mode="Initial")
        owned, careful, adaptive, scaled = (chance.random() < p for p in (0.25, 0.2, 0.4, 0.3))
        labels = {"mode": mode} if owned else {}
        if careful:
            labels["tier"] = "critical"
        if adaptive and mode == IN_PLACE:
            labels["load"] = "uneven"
        has_hpa = scaled and kind == "Deployment"
        settings = self._known({"hpa": "size"}) if has_hpa and not owned and number % 2 else {}
        return replace(
            member,
            settings=tuple(settings.items()),
            labels=tuple(labels.items()),
            owned_by_policy=owned,
            has_hpa=has_hpa,
        )

    def _policies(self) -> Iterator[Manifest]:
        def policy(name: str, selector: str, labels: dict[str, str], **spec: object) -> Manifest:
            return _object(kinds.POLICY, "", name, {selector: {"matchLabels": labels}, **spec})

        by = "workloadSelector"
        for mode in _MODES:
            yield policy(mode.lower(), by, {"mode": mode}, createAutoscalers={"updateMode": mode})
        yield policy("careful", by, {"tier": "critical"}, settings=self._known(_CAREFUL))
        yield policy("adaptive", by, {"load": "uneven"}, settings={"strategy": "adaptive"})
        for number in range(0, self.namespaces, 5):
            team, settings = f"team-{number}", {"cpu-limit-ceiling": str(8 + number)}
            yield policy(team, "namespaceSelector", {"team": team}, settings=settings)

    def _known(self, settings: dict[str, str]) -> dict[str, str]:
        """A build would refuse the others, and so be spared all work for their workloads."""
        self.left_out.update(name for name in settings if not self._knows(name))
        return {name: text for name, text in settings.items() if self._knows(name)}


def _object(kind: kinds.Kind, namespace: str, name: str, spec: Manifest) -> Manifest:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def _quota(namespace: str, members: list[Member]) -> Manifest:
    typical = [
        (each.replicas, *objects.typical(each.number, name))
        for each in members
        for name in objects.CONTAINERS
    ]
    millis = sum(count * cpu for count, cpu, _ in typical) * objects.REQUEST
    used_bytes = sum(count * memory for count, _, memory in typical) * objects.REQUEST
    used, hard = (
        {"requests.cpu": f"{int(millis * x)}m", "requests.memory": str(int(used_bytes * x))}
        for x in (1, 3)
    )
    # A real API server ignores this status, and keeps its own.
    status = {"hard": hard, "used": used}
    return _object(kinds.QUOTA, namespace, "compute", {"hard": hard}) | {"status": status}


def _budget(member: Member) -> Manifest:
    return manifests.pod_disruption_budget(
        member.namespace, member.name, maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"
    )


def _hpa(member: Member) -> Manifest:
    cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}
    spec = {
        "scaleTargetRef": member.reference,
        "minReplicas": member.replicas,
        "maxReplicas": 3 * member.replicas,
        "metrics": [{"type": "Resource", "resource": cpu}],
    }
    return _object(kinds.HPA, member.namespace, member.name, spec)
