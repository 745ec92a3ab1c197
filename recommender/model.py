"""The recommender without its I/O: pods, usage and kills in, recommendations out."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from recommender.flags import Flags
from recommender.history.coverage import BackfillStatus
from recommender.history.tracker import PodTracker
from recommender.node_classes.plan import has_enough_history
from recommender.recommend import targets
from recommender.recommend.first_advice import (
    ContainerProgress,
    running_containers,
    withhold_partial,
)
from recommender.recommend.minimums import (
    NO_REQUESTS,
    Requests,
    first_stated,
    lowest_requests,
    requests_in,
)
from recommender.recommend.recommendations import RecommendationRequest, recommend, resizes_in_place
from recommender.recommend.status import RecommendationResult
from recommender.recommend.total_demand import with_cpu
from recommender.settings import SettingsSync
from recommender.sources.oom_kills import OomKill
from recommender.strategies.classic import confidence
from vpa.kube.cluster import Cluster
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.ownership import serves
from vpa.model.pod import Pod, container_names
from vpa.model.reference import Ref
from vpa.model.status import Recommendation, read_instant
from vpa.model.times import DAY


class UsageModel:
    """What has been learned of every workload, and the recommendations that follow from it."""

    def __init__(self, flags: Flags, cluster: Cluster, policies: Policies) -> None:
        self._flags = flags
        self._cluster = cluster
        self._strategies = flags.strategies()
        self._post = flags.post_processing()
        self.history = flags.empty_history()
        self.tracker = PodTracker(self.history)
        self.settings = SettingsSync(flags, policies, self.tracker)
        # By VPA UID and container, the millicores that stand in for the strategy's under an HPA.
        self.cpu_from_totals: Mapping[str, Mapping[str, int]] = {}
        # When each workload last had a VPA, if that was lately.
        self._claimed_at: dict[Ref | None, float] = {}

    def served(self) -> list[Autoscaler]:
        name = self._flags.recommender_name
        return [vpa for vpa in self._cluster.autoscalers if serves(name, vpa)]

    def attach(
        self,
        pods: Iterable[Pod],
        class_keys: Mapping[Ref | None, Mapping[str, tuple[Ref, ...]]] = {},
    ) -> Iterator[Pod]:
        """Gives each pod back once it feeds the right history, so that the caller sets the pace."""
        name, others = self._flags.recommender_name, not self._flags.memory_saver
        for pod, workloads in targets.assign(pods, self._cluster, name, others=others):
            by_node = class_keys.get(pod.owner)
            self.tracker.attach(
                pod, workloads + by_node.get(pod.node, ()) if by_node else workloads
            )
            yield pod

    def follow(self, attached: Iterable[Pod], served: list[Autoscaler]) -> None:
        self.tracker.follow(attached)
        self._claimed_at |= dict.fromkeys((vpa.target for vpa in served), self._cluster.clock.now())
        self.settings.follow(served)

    def can_judge(self, killed: OomKill, restored: dict[Ref, float]) -> bool:
        """Only checkpoints can tell whether a kill from before this process has been counted."""
        if killed.witnessed:
            return True
        name = self._flags.recommender_name
        workloads = targets.workloads_of(killed.pod, self._cluster, name, others=False)
        return all(workload in restored for workload in workloads)

    def add_kill(self, killed: OomKill, restored: dict[Ref, float]) -> dict[Ref, int]:
        """Gives the need that was recorded, by workload."""
        pod, name = killed.pod, self._flags.recommender_name
        workloads = targets.workloads_of(pod, self._cluster, name, others=False)
        if not killed.witnessed and not any(
            self._was_missed(killed, workload, restored.get(workload, 0)) for workload in workloads
        ):
            return {}
        if not self.tracker.tracks(pod.namespace, pod.name):
            self.tracker.attach(pod, workloads)
        return self.tracker.add_oom(pod.namespace, pod.name, killed.container, killed.oom)

    def recommend(
        self,
        vpas: list[Autoscaler],
        usage_problem: str,
        *,
        now: float,
        confined_to: Container[str] | None = None,
        backfills: Mapping[Ref, BackfillStatus] | None = None,
    ) -> list[RecommendationResult]:
        """The problem may be `confined_to` some namespaces."""
        whose = (vpa.real.target for vpa in vpas)
        states = [backfills.get(target) if backfills and target else None for target in whose]
        requests = [
            self.request_for(
                vpa, held=bool(backfill and not backfill.loaded) or self._is_young(vpa)
            )
            for vpa, backfill in zip(vpas, states, strict=True)
        ]
        advice = recommend(requests, self.history, self._strategies, self._post, now=now)
        rows = np.array([row for each in requests for row in each.rows.values()], np.int64)
        units = confidence(self.history, rows, self._flags.confidence_interval_cpu)
        confident = set(rows[units >= 1].tolist())
        first_at = dict(
            zip(rows.tolist(), self.history.facts["first_at"][rows].tolist(), strict=True)
        )
        found = []
        for request, advised, backfill in zip(requests, advice, states, strict=True):
            vpa = request.vpa
            affected = confined_to is None or vpa.namespace in confined_to
            sampled = [row for row in request.rows.values() if math.isfinite(first_at[row])]
            has_pods = vpa.target in self.tracker.pods_of
            published, awaited = self._publishable(request, advised, now=now)
            found.append(
                RecommendationResult(
                    vpa=vpa,
                    advice=with_cpu(published, self.cpu_from_totals.get(vpa.uid, {})),
                    has_pods=has_pods,
                    target_problem=self._target_problem(vpa, has_pods=has_pods),
                    usage_problem=usage_problem if affected else "",
                    first_sample_at=max((first_at[row] for row in sampled), default=None),
                    confident=confident.issuperset(sampled),
                    backfill=backfill,
                    awaited=awaited,
                )
            )
        return found

    def request_for(self, vpa: Autoscaler, *, held: bool = False) -> RecommendationRequest:
        rows = {
            name: row for name, row in self.current(vpa).items() if not vpa.policy_for(name).off
        }
        try:
            settings = self.settings.followed(vpa)
        except ValueError as error:
            return RecommendationRequest(replace(vpa, problem=vpa.problem or str(error)), rows)
        pods = self.tracker.pods_of.get(vpa.target, ()) if vpa.target else ()
        enough = {}
        if vpa.target and settings and settings.pod_minimums == "if-needed":
            enough = {name: self._own_requests(vpa, name, row) for name, row in rows.items()}
        in_place = resizes_in_place(vpa, pods, rows)
        return RecommendationRequest(vpa, rows, held, settings, in_place, enough)

    def current(self, vpa: Autoscaler) -> dict[str, int]:
        if vpa.target is None:
            return {}
        pods = self.tracker.pods_of.get(vpa.target, [])
        if not pods and not self.history.containers(vpa.target):
            # With neither pods nor a checkpoint, the status is all that is left to remember.
            for container in vpa.status.advice:
                self.history.row(vpa.target, container)
        workload = self._cluster.workload(vpa.target)
        return targets.current_containers(vpa, workload, pods, self.history.containers(vpa.target))

    def expire(self, served: list[Autoscaler], *, now: float) -> set[tuple[Ref, str]]:
        """Forget removed containers, and workloads that have neither a VPA nor pods."""
        lately = now - self._flags.checkpoints_gc_interval
        self._claimed_at = {ref: at for ref, at in self._claimed_at.items() if at >= lately}
        claimed = {*self._claimed_at, *(vpa.target for vpa in served)}
        current = {(vpa.target, container) for vpa in served for container in self.current(vpa)}
        expired = set()
        for workload, rows in self.history.rows.items():
            running = container_names(self.tracker.pods_of.get(workload, ()))
            for container, row in rows.items():
                if container in running or (workload, container) in current:
                    continue
                # Kept a while, because a rollback brings a container back, and a sync a VPA.
                exists = workload in claimed or self._cluster.workload(workload)
                patience = self._flags.checkpoints_gc_interval
                patience = self.history.rules(row).window_seconds if exists else patience
                if now - self.history.facts["last_at"][row] > patience:
                    expired.add((workload, container))
        for workload, container in expired:
            self.tracker.forget(workload, container)
        return expired

    def _is_young(self, vpa: Autoscaler) -> bool:
        """Whether it is a class of nodes that has too little history."""

        def days(target: Ref | None) -> dict[str, float]:
            rows = self.history.containers(target)
            found = confidence(self.history, np.array(list(rows.values()), np.int64), DAY)
            return dict(zip(rows, found.tolist(), strict=True))

        return bool(vpa.parent) and not has_enough_history(days(vpa.target), days(vpa.real.target))

    def _own_requests(self, vpa: Autoscaler, container: str, row: int) -> Requests:
        """The template's or, where that states none, the lowest that its pods have had."""
        target = vpa.real.target
        assert target and vpa.target
        workload, pods = self._cluster.workload(target), self.tracker.pods_of.get(vpa.target, ())
        stated = requests_in(workload.template if workload else None, container)
        if all(stated):
            return stated
        earlier = self.history.lowest_requests.get(row, NO_REQUESTS)
        sized = any(vpa.mode is not Mode.OFF for vpa in self._cluster.autoscalers_for(target))
        lowest = lowest_requests(pods, container, earlier if sized or not pods else NO_REQUESTS)
        if lowest != earlier:
            self.history.lowest_requests[row] = lowest
            self.history.facts["changes"][row] += 1
        return first_stated(stated, lowest)

    def _was_missed(self, killed: OomKill, workload: Ref, saved_at: float) -> bool:
        """Whether a kill from before this process is one that its last checkpoint does not hold."""
        at = killed.oom.at
        if not saved_at:
            return False
        if at > saved_at:
            return True
        # A kill waits for the next pass, so a checkpoint may be written after it and without it.
        if at < saved_at - 2 * self._flags.recommender_interval:
            return False
        row = self.history.rows.get(workload, {}).get(killed.container)
        counted = [] if row is None else [each.at for each in self.history.floors(row, now=at)]
        resets = [read_instant(vpa.reset) or 0 for vpa in self._cluster.autoscalers_for(workload)]
        return at > max([0, *counted, *resets])

    def _publishable(
        self, request: RecommendationRequest, advised: Mapping[str, Recommendation], *, now: float
    ) -> tuple[Mapping[str, Recommendation], dict[str, list[str]]]:
        vpa = request.vpa
        if vpa.problem:
            return vpa.status.advice, {}
        if vpa.target is None or advised.keys() <= vpa.status.advice.keys():
            return advised, {}  # None of it is first advice, as in nearly every pass.
        running = running_containers(self.tracker.pods_of.get(vpa.target, ()))
        sampled_by, floors = self.history.facts["sampled_by"], self.history.floors
        containers = {
            name: ContainerProgress(
                name in running, float(sampled_by[row]), bool(floors(row, now=now))
            )
            for name, row in request.rows.items()
        }
        return withhold_partial(vpa, advised, containers, self._flags.live_resources, now=now)

    def _target_problem(self, vpa: Autoscaler, *, has_pods: bool) -> str:
        if vpa.target is None:
            return targets.target_problem(vpa, None, "")
        if has_pods and not vpa.target.built_in:
            return vpa.problem  # Its pods name it as their owner, so it needs no scale.
        workload = self._cluster.workload(vpa.target)
        return targets.target_problem(vpa, workload, self._cluster.scales.error(vpa.target))
