"""How high the pod minimums may lift a container's advice under `pod-minimums: if-needed`."""

from collections.abc import Iterable

from vpa.model.footprint import amount_in
from vpa.model.pod import Pod, PodSpec
from vpa.model.resources import CPU, MEMORY, MOST_AMOUNT

# Millicores and bytes; 0 where there is no request, which is never enough.
Requests = tuple[int, int]
NO_REQUESTS: Requests = 0, 0


def requests_in(spec: PodSpec | None, name: str) -> Requests:
    container = spec.container(name) if spec else None
    if container is None:
        return NO_REQUESTS
    # A template is not defaulted, but its pods will request their limits.
    stated = {**container.resources.limits, **container.resources.requests}
    millis, size = (max(0, min(amount_in(stated, each), MOST_AMOUNT)) for each in (CPU, MEMORY))
    return millis, size


def lowest_requests(pods: Iterable[Pod], name: str, earlier: Requests = NO_REQUESTS) -> Requests:
    """Sized pods have what was advised, so by them alone each rise of the advice would stay.

    Hence the `earlier` answer, above which this one never is.
    """
    specs = {id(pod.spec): pod.spec for pod in pods}  # Replicas share theirs.
    seen = [earlier, *(requests_in(spec, name) for spec in specs.values())]
    millis, size = (min(filter(None, each), default=0) for each in zip(*seen, strict=True))
    return millis, size


def first_stated(template: Requests, pods: Requests) -> Requests:
    return template[0] or pods[0], template[1] or pods[1]
