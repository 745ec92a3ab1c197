"""Which pods and containers count for each VPA that this recommender serves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from recommender.history.history import MemoryRules
from recommender.history.oom import Bump
from vpa.model.autoscaler import Autoscaler, ContainerPolicy
from vpa.model.ownership import Directory, autoscalers_of, owner_chain, serves
from vpa.model.pod import Pod, container_names
from vpa.model.reference import Ref
from vpa.model.workload import Workload


def workloads_of(
    pod: Pod, directory: Directory, recommender: str, *, others: bool
) -> tuple[Ref, ...]:
    """Whose history the pod feeds. With `others`, one without a VPA is learned from all the same,
    so that a VPA created later has advice at once."""
    vpas = autoscalers_of(pod.owner, pod.labels, directory)
    targets = {vpa.target for vpa in vpas if vpa.target and serves(recommender, vpa)}
    if targets or not others or pod.owner is None or pod.owner.kind == "Node":
        return tuple(sorted(targets))
    controller = directory.workload(pod.owner)
    if controller and controller.selector and not controller.selector.matches(pod.labels):
        return ()
    return (owner_chain(pod.owner, directory)[-1],)


def assign(
    pods: Iterable[Pod], directory: Directory, recommender: str, *, others: bool
) -> Iterator[tuple[Pod, tuple[Ref, ...]]]:
    """`workloads_of` for every pod, worked out once for replicas, which share their labels."""
    known: dict[tuple[Ref | None, int], tuple[Ref, ...]] = {}
    for pod in pods:
        key = pod.owner, id(pod.labels)
        if key not in known:
            known[key] = workloads_of(pod, directory, recommender, others=others)
        yield pod, known[key]


def current_containers(
    vpa: Autoscaler, workload: Workload | None, pods: list[Pod], rows: Mapping[str, int]
) -> dict[str, int]:
    """The rows of containers that the workload still has: in its template or its newest pod."""
    names = (
        {each.name for each in workload.template.lasting}
        if workload and workload.template
        else set()
    )
    if names.issuperset(rows):
        return dict(rows)
    if pods:
        newest = max([pod.created_at for pod in pods])
        names |= container_names([pod for pod in pods if pod.created_at == newest])
    else:
        # An injected sidecar is in no template. Until a pod shows that it is gone, it is not.
        names |= set(vpa.status.advice or rows)
    return {name: row for name, row in rows.items() if name in names}


def memory_rules(policy: ContainerPolicy, defaults: MemoryRules) -> MemoryRules:
    least = policy.oom_min_bump
    return replace(
        defaults,
        interval_seconds=policy.memory_interval_seconds or defaults.interval_seconds,
        interval_count=policy.memory_interval_count or defaults.interval_count,
        bump=Bump(
            policy.oom_bump_ratio or defaults.bump.ratio,
            defaults.bump.least_bytes if least is None else least.whole,
        ),
    )


def target_problem(vpa: Autoscaler, workload: Workload | None, scale_error: str) -> str:
    """Why the VPA cannot work, in upstream's words; empty if it can."""
    target = vpa.target
    if vpa.problem:
        return vpa.problem
    if target is None:
        cause = "targetRef not defined"
    elif workload:
        return ""
    elif target.built_in:
        cause = f"{target} does not exist"
    else:
        named = f"{vpa.target_api_version} / {target.kind} / {target.name}"
        cause = f"unhandled targetRef {named}, last error {scale_error}"
    return f"Cannot read targetRef. Reason: {cause}"
