"""A replay's pods under Snug's settings and guards, which take a whole pass of the updater."""

import math

import numpy as np

from kubectl_vpa.simulate.lone_pod import LonePod
from kubectl_vpa.simulate.pods import CONTAINER, Pods, listed
from recommender.history.history import History
from recommender.history.table import Bools, Floats, Ints
from recommender.peaks.plan import has_fallen, risen, to_store
from recommender.recommend.recommendations import PostProcessing
from recommender.strategies.strategy import LOWER, TARGET, UPPER
from updater.flags import Flags
from vpa.model.autoscaler import Mode
from vpa.model.footprint import amount_in
from vpa.model.pod import Container, PodSpec
from vpa.model.resources import MEMORY, RESOURCES, ResourceList, Resources, quantity_of
from vpa.model.status import LOW_CONFIDENCE, Recommendation, Status, condition, history_note
from vpa.model.times import format_instant


class GuardedPods(Pods):
    """A trace has no template, so each pod's is taken to ask for its first advice."""

    def __init__(
        self,
        history: History,
        rows: Ints,
        mode: Mode,
        post: PostProcessing,
        flags: Flags,
        cpu_ratio: float | None,
    ) -> None:
        super().__init__(len(rows), mode, post, flags, cpu_ratio)
        self._history, self._rows = history, rows
        self._lone: dict[int, LonePod] = {}
        # As the recommender would have recorded them.
        self._peaks: Floats = np.zeros(len(rows))
        self._look_again_at: Floats = np.zeros(len(rows))
        self._last_advice: Ints = np.full((6, len(rows)), -1)

    def update(self, amounts: Ints, known: Bools, present: Bools, *, now: float) -> list[int]:
        new = []
        for column in self._worth_a_pass(amounts, known, present, now).nonzero()[0].tolist():
            if advice := self._advice(amounts[:, column], known[:, column]):
                new += [column] * self._pass(column, advice, now)
        return new

    def _worth_a_pass(self, amounts: Ints, known: Bools, present: Bools, now: float) -> Bools:
        """`classic`'s bounds move at every step, which matters only when one crosses a request."""
        crossed = self.requests < amounts[..., LOWER], self.requests > amounts[..., UPPER]
        advice = np.concatenate([amounts[..., TARGET] * known, *crossed])
        changed = (advice != self._last_advice).any(axis=0) | (not self._amounts_are_advice)
        np.copyto(self._last_advice, advice, where=present)
        peaked = self._history.facts["slot_bytes"][self._rows] > self._peaks
        worth: Bools = present & (changed | peaked | self.killed | (now >= self._look_again_at))
        return worth

    def _pass(self, column: int, advice: Recommendation, now: float) -> bool:
        """Gives whether the pod is a new one."""
        lone, row = self._lone_pod(column, advice.target), int(self._rows[column])
        before = lone.pod.uid
        if self.killed[column] and lone.pod.live:
            lone.kill(now=now)
        began_at = min(self._history.facts["sampled_by"].item(row), now)
        noted = condition(LOW_CONFIDENCE, False, message=history_note(format_instant(began_at)))
        peak_until = self._record_peak(column, lone.template, now)
        peak = int(self._peaks[column])
        peaks = {CONTAINER: quantity_of(MEMORY, peak)} if peak else {}
        lone.follow(Status({CONTAINER: advice}, (noted,)), peaks, now=now)
        self._look_again_at[column] = min(lone.look_again_at, peak_until)
        has = lone.pod.spec.containers[0].resources
        self.requests[:, column], self.limits[:, column] = map(_amounts, (has.requests, has.limits))
        return lone.pod.uid != before

    def _lone_pod(self, column: int, target: ResourceList) -> LonePod:
        """A resource whose samples begin late joins the template then, which takes a new pod."""
        lone = self._lone.get(column)
        stated = lone.template.containers[0].resources.requests if lone else {}
        if lone is None or target.keys() - stated.keys():
            requests = {**target, **stated}
            limits = listed(self._limits_for(_amounts(requests)[:, None])[:, 0])
            template = PodSpec((Container(CONTAINER, resources=Resources(requests, limits)),))
            lone = self._lone[column] = LonePod(template, self._request.vpa.mode, self._flags)
        return lone

    def _record_peak(self, column: int, template: PodSpec, now: float) -> float:
        """Gives when it leaves the recommender's window."""
        row = int(self._rows[column])
        marks = self._history.highest.marks(row, now=now)
        at, size = marks[0] if marks else (math.inf, 0)
        used, stored = {CONTAINER: size}, {CONTAINER: int(self._peaks[column])}
        if risen(used, stored) or has_fallen(used, stored):
            self._peaks[column] = to_store(used, [template])[CONTAINER]
        return at + self._history.rules(row).window_seconds


def _amounts(resources: ResourceList) -> Floats:
    return np.array([amount_in(resources, name) or np.nan for name in RESOURCES])
