"""AutoscalingPolicies: settings, and VPAs if asked for, for many workloads at once."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.reference import Ref
from vpa.model.selector import Selector
from vpa.model.settings import Settings, override, settings_for

GROUP = "snug.vpa"
KIND = "AutoscalingPolicy"


class Policy(Struct, frozen=True, gc=False):
    """An AutoscalingPolicy."""

    name: str
    uid: str = ""
    generation: int = 0
    priority: int = 0
    namespaces: Selector = Selector()
    workloads: Selector = Selector()
    # Empty means any kind.
    kinds: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    # The mode of the VPAs that it creates; None if it creates none.
    creates: Mode | None = None
    status: Mapping[str, object] = {}
    namespace: str = ""

    def selects(
        self, target: Ref, labels: Mapping[str, str], namespace_labels: Mapping[str, str]
    ) -> bool:
        return (
            (not self.kinds or target.kind in self.kinds)
            and self.namespaces.matches(namespace_labels)
            and self.workloads.matches(labels)
        )


def by_precedence(policies: Iterable[Policy]) -> list[Policy]:
    """The one that has the say first: the highest priority, then the first name."""
    return sorted(policies, key=lambda policy: (-policy.priority, policy.name))


def effective_settings(defaults: Settings, policies: list[Policy], vpa: Autoscaler) -> Settings:
    """Flags, then policies, then annotations, one setting at a time. Raises ValueError."""
    for policy in reversed(by_precedence(policies)):
        try:
            defaults = override(defaults, policy.settings)
        except ValueError as error:
            raise ValueError(f"{KIND} {policy.name}: {error}") from None
    return settings_for(defaults, vpa.annotations)
