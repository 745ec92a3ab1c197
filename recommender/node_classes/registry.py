"""The classes of each pass, and which pods feed which."""

import math
from collections import defaultdict
from collections.abc import Iterable

from msgspec import structs

from recommender.history.history import History
from recommender.node_classes.plan import chosen
from recommender.records import Records
from recommender.settings import SettingsSync
from vpa.kube.reflector import Cache
from vpa.model import node_class
from vpa.model.autoscaler import Autoscaler
from vpa.model.node import Node, NodeClass
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.state import ClassAdvice
from vpa.runtime.logs import Logger

log = Logger(__name__)


class ClassRegistry:
    """Its autoscalers have their `history_key` as their target."""

    def __init__(
        self,
        history: History,
        settings: SettingsSync,
        nodes: Cache[Node],
        records: Records,
    ) -> None:
        self._history, self._settings = history, settings
        self._nodes, self._records = nodes, records
        self.autoscalers: list[Autoscaler] = []
        # Those that still have a record, but not their label, their place or any node lately.
        self.forgotten: list[Autoscaler] = []
        # By a DaemonSet and the name of a node, the histories that its pod feeds beside its own.
        self.keys: dict[Ref | None, dict[str, tuple[Ref, ...]]] = {}
        # By VPA UID, so that each problem is logged once.
        self._problems: dict[str, str] = {}

    def follow(self, served: list[Autoscaler], pods: Iterable[Pod], *, now: float) -> None:
        """Once a pass, before its pods are attached."""
        before: dict[str, list[Autoscaler]] = defaultdict(list)
        for each in self.autoscalers:
            before[each.real.uid].append(each)
        self.autoscalers, self.forgotten, self.keys = [], [], {}
        problems, self._problems = self._problems, {}
        daemons = [each for each in served if each.target and each.target.kind == "DaemonSet"]
        recorded = node_class.by_vpa(self._records) if daemons else {}
        labelled = []
        for vpa in daemons:
            own = recorded.get((vpa.namespace, vpa.name), [])
            label = self._label(vpa, own)
            self.forgotten += [_keyed(vpa, each) for each in own if each.nodes.label != label]
            if label:
                labelled.append((vpa, label, [each for each in own if each.nodes.label == label]))
        nodes: dict[Ref | None, list[Node]] = {vpa.target: [] for vpa, *_ in labelled}
        for pod in pods if nodes else ():
            if pod.owner in nodes and pod.live and (node := self._nodes.get("", pod.node)):
                nodes[pod.owner].append(node)
        for vpa, label, own in labelled:
            problem = self._add(vpa, label, nodes[vpa.target], own, before[vpa.uid], now)
            if problem and problem != problems.get(vpa.uid):
                log.warning("Some nodes have no class of their own", vpa=vpa, cause=problem)
            self._problems[vpa.uid] = problem

    def _label(self, vpa: Autoscaler, recorded: list[ClassAdvice]) -> str:
        try:
            settings = self._settings.of(vpa)
        except ValueError:
            settings = None
        return node_class.label_for(vpa, settings) if settings else node_class.last_label(recorded)

    def _add(
        self,
        vpa: Autoscaler,
        label: str,
        nodes: list[Node],
        recorded: list[ClassAdvice],
        before: list[Autoscaler],
        now: float,
    ) -> str:
        """Gives why some of the nodes get no class, if that is not for lack of the label."""
        if len(vpa.name) > node_class.LONGEST_VPA_NAME:
            return f"the VPA's name has more than {node_class.LONGEST_VPA_NAME} characters"
        if not (self._nodes.available and self._records.available):
            self.autoscalers += [_keyed(vpa, each) for each in recorded]  # Their checkpoints stay.
            return "size-by needs to list and watch nodes and VerticalPodAutoscalerStates"
        by_value: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if label in node.labels:
                by_value[node.labels[label]].append(node)
        classes = {NodeClass(label, value): own for value, own in by_value.items()}
        present = {each: own[-1].allocatable for each, own in classes.items()}
        stored = {each.nodes: each for each in recorded}
        # A class from a record has had no pass yet in which its checkpoints could be loaded.
        sampled_at = dict.fromkeys(stored, now)
        for each in before:
            if each.node_class and each.node_class.label == label:
                sampled_at[each.node_class] = self._sampled_at(each)
        earliest = now - self._history.default_rules.window_seconds
        known = {k: at for k, at in sampled_at.items() if k in present or at >= earliest}
        kept = {
            each: _keyed(vpa, stored.get(each) or ClassAdvice(vpa.name, each, {}))
            for each in chosen(known, present)
        }
        self.autoscalers += kept.values()
        self.forgotten += [_keyed(vpa, each) for each in recorded if each.nodes not in kept]
        keys = self.keys.setdefault(vpa.target, {})
        for own, each in kept.items():
            alone = (each.target,) if each.target else ()
            for node in classes.get(own, ()):
                # Two VPAs may have the same classes.
                if each.target not in (known_keys := keys.get(node.name, ())):
                    keys[node.name] = known_keys + alone
        over = len(present) > node_class.MOST_CLASSES
        return f"{label} has more than {node_class.MOST_CLASSES} values" * over

    def _sampled_at(self, vpa: Autoscaler) -> float:
        last_at = self._history.facts["last_at"]
        rows = self._history.containers(vpa.target).values()
        return max((float(last_at[row]) for row in rows), default=-math.inf)


def _keyed(vpa: Autoscaler, recorded: ClassAdvice) -> Autoscaler:
    own = node_class.autoscaler_for(vpa, recorded)
    return structs.replace(own, target=node_class.history_key(own))
