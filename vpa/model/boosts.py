"""Which containers of a pod have a startup boost."""

from vpa.model.footprint import amount_in, as_created
from vpa.model.limit_range import LimitRange
from vpa.model.pod import BOOST_ANNOTATION_PREFIX, Pod, PodSpec
from vpa.model.resources import CPU
from vpa.model.workload import Workload


def boosted_containers(pod: Pod, owner: Workload | None, ranges: LimitRange) -> list[str]:
    """A template that was copied from a running pod brings the annotation without the boost."""
    if not (owner and owner.template and owner.boost_annotations):
        return pod.boosted
    template = as_created(owner.template, ranges)
    return [
        name
        for name in pod.boosted
        if pod.annotations[key := BOOST_ANNOTATION_PREFIX + name]
        != owner.boost_annotations.get(key)
        or _cpu_millis(pod.spec, name) != _cpu_millis(template, name)
    ]


def _cpu_millis(spec: PodSpec, name: str) -> int:
    container = spec.container(name)
    return amount_in(container.resources.requests, CPU) if container else 0
