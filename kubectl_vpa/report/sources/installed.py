"""Which flags and settings each workload in a report is advised and sized by."""

from dataclasses import replace

from msgspec import structs

from kubectl_vpa.cluster.budgets import DISRUPTION_BUDGET, decode_spent_budget
from kubectl_vpa.cluster.installation import Installation
from kubectl_vpa.cluster.programs import Programs
from kubectl_vpa.report.flags import over_installed
from kubectl_vpa.report.sizing import PodSizer
from kubectl_vpa.report.targets import TargetWorkload
from recommender.flags import Flags
from vpa.kube.cluster import Cluster
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.policy import InvalidSettings
from vpa.model.settings import Settings


class Installed:
    """The programs that serve the report's workloads, and the caches that they would have."""

    def __init__(self, cluster: Cluster, found: Installation, given: Flags | None) -> None:
        self.programs = Programs(cluster, found)
        self._cluster, self._given = cluster, given
        # By the `id` of flags, which `programs` keeps alive.
        self._sizers: dict[tuple[int, int], PodSizer] = {}
        self._tunings: dict[int, Flags] = {}
        self._policies: dict[tuple[Settings, frozenset[str]], Policies] = {}

    async def serve(self, targets: list[TargetWorkload]) -> None:
        served = []
        for target in targets:
            target.sizer = self._sizer(target.ref.namespace)
            target.tuning = self._tuning(target.vpa)
            sizing = self._policies_over(target.sizer.flags.settings)
            served.append((target, sizing, self._policies_over(target.tuning.default_settings())))
        spent = self._cluster.watch(
            DISRUPTION_BUDGET, decode_spent_budget, index=lambda b: b.namespace, needed_for="waits"
        )
        await self.programs.fill()
        for target, sizing, recommending in served:
            target.spent_budgets = spent.where(target.ref.namespace)
            target.settings, problem = _settings(sizing, target.vpa)
            target.advice_settings = _settings(recommending, target.vpa)[0]
            if problem and not target.vpa.problem:
                target.vpa = structs.replace(target.vpa, problem=problem)

    def _sizer(self, namespace: str) -> PodSizer:
        updating, admitting = self.programs.sizing(namespace)
        if (key := (id(updating), id(admitting))) not in self._sizers:
            flags = replace(
                updating,
                settings=admitting.settings,
                disable_guards=admitting.disable_guards,
                largest_node=admitting.largest_node,
            )
            self._sizers[key] = PodSizer(self._cluster, flags, self._policies_over(flags.settings))
        return self._sizers[key]

    def _tuning(self, vpa: Autoscaler) -> Flags:
        own = self.programs.recommending(vpa)
        if id(own) not in self._tunings:
            self._tunings[id(own)] = over_installed(self._given, own) if self._given else own
        return self._tunings[id(own)]

    def _policies_over(self, defaults: Settings) -> Policies:
        # Whether a value was named decides if a profile sets it.
        if (key := (defaults, frozenset(defaults.model_fields_set))) not in self._policies:
            self._policies[key] = Policies(self._cluster, defaults)
        return self._policies[key]


def _settings(policies: Policies, vpa: Autoscaler) -> tuple[Settings, str]:
    try:
        return policies.settings_of(vpa), ""
    except InvalidSettings as error:
        return error.fallback, str(error)
