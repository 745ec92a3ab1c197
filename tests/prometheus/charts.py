"""What charts do to series. Each function takes those of kube-prometheus-stack."""

from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import CPU_METRIC, MEMORY_METRIC

EXPORTER = {"namespace": "monitoring", "pod": "exporter-0", "container": "exporter"}


def relabelled(series, *dropped, **added):
    labels = {name: value for name, value in series.labels.items() if name not in dropped}
    return Series(series.name, labels | added, series.samples)


def is_state(series):
    return series.name.startswith("kube_")


def without_ids(every):
    """A container's runs become one series, whose counters fall at each restart."""
    joined = {}
    for each in (relabelled(each, "id", "name", "uid") for each in every):
        joined.setdefault((each.name, frozenset(each.labels.items())), {}).update(each.samples)
    return [Series(name, dict(labels), sorted(s.items())) for (name, labels), s in joined.items()]


def resource_endpoint(every):
    """What the kubelet's /metrics/resource has of them."""
    usage = [each for each in every if each.name in (CPU_METRIC, MEMORY_METRIC)]
    return without_ids(
        relabelled(each, "image", "cpu", metrics_path="/metrics/resource")
        for each in usage
        if each.labels.get("container", "POD") != "POD"
    )


def two_endpoints(every):
    return [*every, *resource_endpoint(every)]


def resource_endpoint_alone(every):
    return [*filter(is_state, every), *resource_endpoint(every)]


def victoria_stack(every):
    """victoria-metrics-k8s-stack scrapes both endpoints, and copies the node's labels."""
    return without_ids(
        each
        if is_state(each)
        else relabelled(each, "service", "endpoint", kubernetes_io_os="linux")
        for each in two_endpoints(every)
    )


def grafana(every):
    """k8s-monitoring keeps only the metrics on its lists."""
    unlisted = ("kube_pod_container_status_terminated_reason", "container_oom_events_total")
    return [
        relabelled(
            each,
            "service",
            "endpoint",
            "metrics_path",
            cluster="prod",
            job=f"integrations/kubernetes/{'kube-state-metrics' if is_state(each) else 'cadvisor'}",
        )
        for each in every
        if each.name not in unlisted
    ]


def unhonoured(every):
    """Monitors without `honorLabels`. The kubelet's Service has a namespace, and no pod."""
    for each in every:
        target = EXPORTER if is_state(each) else {"namespace": "kube-system"}
        own = {name: each.labels.get(name, "kube-state-metrics") for name in target}
        moved = {f"exported_{k}": v for k, v in own.items() if "kube-state-metrics" not in v}
        yield relabelled(each, **target, **moved)
