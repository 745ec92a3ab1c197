"""`vpa_quality_*`: how each sample compares with the advice that stood when it came."""

from collections.abc import Mapping, Sequence

import numpy as np
from prometheus_client import CollectorRegistry

from recommender.history.history import History
from recommender.history.table import Floats, Ints
from recommender.history.tracker import Accepted
from recommender.metrics.bulk import BulkHistogram
from recommender.recommend.status import RecommendationResult
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.runtime.metrics import ExactCounter, label

_SHARES = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1)
_RELATIVE = (*(-share for share in reversed(_SHARES)), 0, *_SHARES, 2.5, 5, 10, 25, 50, 100)
_CORES = tuple(0.01 * 2**k for k in range(17))
_BYTES = tuple(1e6 * 2**k for k in range(17))
_MODES = list(Mode)
_UNSCALED = -1


class QualityMetrics:
    """Compares each sample with the advice that stood when it came."""

    def __init__(self, history: History, registry: CollectorRegistry) -> None:
        def histogram(name: str, help: str, buckets: Sequence[float], *more: str) -> BulkHistogram:
            labels = ("update_mode", *more)
            return BulkHistogram(f"vpa_quality_{name}", help, labels, buckets, registry)

        self._history = history
        self._relative = histogram(
            "usage_recommendation_relative_diffs",
            "Usage less advice, as a share of the advice.",
            _RELATIVE,
            "resource",
            "is_oom",
        )
        self._missing = ExactCounter(
            "vpa_quality_usage_sample_missing_recommendation_count",
            "Samples of containers that had no advice.",
            ("update_mode", "resource", "is_oom"),
            registry,
        )
        self._changes = histogram(
            "relative_recommendation_changes",
            "How advice changed from one pass to the next.",
            _RELATIVE,
            "resource",
            "vpa_size_log2",
        )
        self._over, self._under, self._advised = {}, {}, {}
        for resource, short, unit, buckets, oom in (
            (CPU, "cpu", "cores", _CORES, ()),
            (MEMORY, "mem", "bytes", _BYTES, ("is_oom",)),
        ):
            labels = ("recommendation_missing", *oom)
            self._over[resource] = histogram(
                f"{short}_recommendation_over_usage_diffs_{unit}",
                "By how much advice was above usage.",
                buckets,
                *labels,
            )
            self._under[resource] = histogram(
                f"{short}_recommendation_lower_equal_usage_diffs_{unit}",
                "By how much usage was at or above advice.",
                buckets,
                *labels,
            )
            self._advised[resource] = histogram(
                f"{short}_recommendations_{unit}", "The advice at each sample.", buckets, *oom
            )
        # By row of the history: its VPA's mode, and its uncapped target in cores or bytes, or 0.
        self._modes: Ints = np.zeros(0, np.int64)
        self._targets: dict[str, Floats] = {}

    def aim(self, vpas: list[Autoscaler]) -> None:
        """Note the advice that this pass's samples are compared with."""
        size = self._history.facts.capacity
        modes, targets = [_UNSCALED] * size, {resource: [0.0] * size for resource in RESOURCES}
        for vpa in vpas:
            mode = _MODES.index(vpa.mode)
            for name, row in self._history.containers(vpa.target).items():
                if not vpa.policy_for(name).off:
                    modes[row], advice = mode, vpa.status.advice.get(name)
                    for resource, quantity in advice.uncapped.items() if advice else ():
                        if resource in targets:
                            targets[resource][row] = quantity.nanos / 1e9
        self._modes = np.array(modes, np.int64)
        self._targets = {resource: np.array(values) for resource, values in targets.items()}

    def observe_usage(self, accepted: Accepted) -> None:
        self._observe(CPU, accepted.cpu_rows, accepted.cpu_millis / 1000, is_oom=False)
        self._observe(MEMORY, accepted.memory_rows, accepted.memory_bytes, is_oom=False)

    def observe_kill(self, workload: Ref, container: str, need_bytes: int) -> None:
        row = self._history.row(workload, container)
        if row < len(self._modes):
            self._observe(MEMORY, np.array([row]), np.array([float(need_bytes)]), is_oom=True)

    def observe_changes(
        self, found: list[RecommendationResult], pods_of: Mapping[Ref, list[Pod]]
    ) -> None:
        for result in found:
            vpa = result.vpa
            pods = len(pods_of.get(vpa.target, ())) if vpa.target else 0
            mode, size = str(vpa.mode), str(max(0, pods.bit_length() - 1))
            for name, advice in result.advice.items():
                old = vpa.status.advice.get(name)
                for resource, was in old.uncapped.items() if old else ():
                    if was.nanos > 0 and resource in advice.uncapped:
                        change = advice.uncapped[resource].nanos / was.nanos - 1
                        self._changes.observe((mode, resource, size), change)

    def _observe(self, resource: str, rows: Ints, usage: Floats, *, is_oom: bool) -> None:
        modes, oom = self._modes[rows], (label(is_oom),) if resource == MEMORY else ()
        for index in np.flatnonzero(np.bincount(modes[modes != _UNSCALED])):
            mode, theirs = _MODES[index].value, modes == index
            used, advised = usage[theirs], self._targets[resource][rows[theirs]]
            has, excess = advised > 0, used - advised
            self._relative.observe_all(excess[has] / advised[has], mode, resource, label(is_oom))
            self._advised[resource].observe_all(advised[has], mode, *oom)
            if missing := int(np.count_nonzero(~has)):
                self._missing.add(mode, resource, label(is_oom), amount=missing)
            for some, lacking in ((excess[has], False), (excess[~has], True)):
                self._over[resource].observe_all(-some[some < 0], mode, label(lacking), *oom)
                self._under[resource].observe_all(some[some >= 0], mode, label(lacking), *oom)
