"""The classes of nodes that the setting `size-by` gives a DaemonSet."""

from collections import Counter

from kubectl_vpa.explain.document import ClassOfNodes, amounts
from updater.snapshot.observer import Observer
from vpa.model import node_class
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.policy import InvalidSettings


def classes_of(vpa: Autoscaler, pods: list[Pod], observer: Observer) -> list[ClassOfNodes]:
    """Those that have pods or a record."""
    try:
        label = node_class.label_for(vpa, observer.policies.settings_of(vpa))
    except InvalidSettings:
        return []
    recorded = node_class.by_vpa(observer.records).get((vpa.namespace, vpa.name), [])
    advice = {each.nodes: each.advice for each in recorded if each.nodes.label == label}
    nodes = (node_class.node_of(pod, observer.view.node) for pod in pods if not pod.deleting)
    counts = Counter(filter(None, (node_class.class_of(node, label) for node in nodes)))
    return [
        ClassOfNodes(
            each.label,
            each.value,
            counts[each],
            {name: amounts(own.target) for name, own in advice.get(each, {}).items()},
        )
        for each in sorted(counts.keys() | advice.keys())
    ]
