"""Each VPA's settings, and their hold on how its history learns.

Settings that cannot be told change nothing: neither a typo nor a passing absence loses anything.
"""

import numpy as np

from recommender.flags import Flags
from recommender.history.tracker import PodTracker
from recommender.recommend.targets import memory_rules
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.settings import ANNOTATION_PREFIX, Settings

_STRATEGY_ANNOTATION = f"{ANNOTATION_PREFIX}strategy"


class SettingsSync:
    """Gives the history's rows the half-lives, strategies and memory rules of their VPAs."""

    def __init__(self, flags: Flags, policies: Policies, tracker: PodTracker) -> None:
        self._per_vpa_config = flags.feature_gates.per_vpa_config
        self._policies = policies
        self._tracker = tracker
        self._history = tracker.history
        # By VPA UID, the strategy that its annotation named in the last pass.
        self._annotated: dict[str, str] = {}
        # By namespace and name, those that this pass began with, if they could be told.
        self._followed: dict[tuple[str, str], Settings] = {}

    def of(self, vpa: Autoscaler) -> Settings | None:
        """None while labels that they depend on are unseen. Raises ValueError."""
        policies, vpa = self._policies, vpa.real
        settings = policies.settings_of(vpa)
        unseen = policies.cache and vpa.target and policies.lacks_labels(vpa.target)
        return None if unseen else settings

    def followed(self, vpa: Autoscaler) -> Settings | None:
        """As `of`, for the steps of a pass that come after `follow`."""
        return self._followed.get((vpa.namespace, vpa.name)) or self.of(vpa)

    def follow(self, served: list[Autoscaler]) -> None:
        # Oldest last, so that of two VPAs on one workload it has the say.
        served = sorted(served, key=lambda vpa: vpa.age_order, reverse=True)
        self._note_switches(served)
        self._follow_choices(served)
        self._note_containers(served)
        history = self._history
        for vpa in served if self._per_vpa_config else ():
            # An unreadable spec would pass for one that has gone back to the defaults.
            for name, row in () if vpa.problem else history.containers(vpa.target).items():
                history.set_rules(row, memory_rules(vpa.policy_for(name), history.default_rules))

    def _follow_choices(self, served: list[Autoscaler]) -> None:
        chosen, self._followed = [], {}
        for vpa in served:
            try:
                settings = self.of(vpa)
            except ValueError:
                settings = None
            if settings:
                self._followed[vpa.namespace, vpa.name] = settings
            chosen.append((settings, self._history.containers(vpa.target).values()))
        self._history.follow_settings(chosen)

    def _note_switches(self, served: list[Autoscaler]) -> None:
        """An edit of a VPA's own choice of strategy is no passing absence, so it gets no grace."""
        before, self._annotated = self._annotated, {}
        for vpa in served:
            if name := vpa.annotations.get(_STRATEGY_ANNOTATION):
                self._annotated[vpa.uid] = name
            if (left := before.get(vpa.uid)) != name and left in self._history.states:
                self._history.states[left].end_grace(
                    list(self._history.containers(vpa.target).values())
                )

    def _note_containers(self, served: list[Autoscaler]) -> None:
        masks = (state.followed for state in self._history.states.values())
        followed = {row for mask in masks for row in np.flatnonzero(mask).tolist()}
        for vpa in served if followed else ():
            if vpa.target and not followed.isdisjoint(
                self._history.containers(vpa.target).values()
            ):
                self._tracker.note_containers(vpa.target)
