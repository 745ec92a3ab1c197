"""AutoscalingPolicies: settings, and VPAs if asked for, for many workloads at once."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, structs

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.guardrails import Guardrails
from vpa.model.selector import Selector
from vpa.model.settings import Settings, opts_out, override, settings_for
from vpa.model.workload import Workload

GROUP = "snug.vpa"
KIND = "AutoscalingPolicy"


class InvalidSettings(ValueError):
    """Names the annotation or the policy that is wrong."""

    def __init__(self, message: str, fallback: Settings) -> None:
        super().__init__(message)
        # What holds all the same: the flags, and a workload's opting out.
        self.fallback = fallback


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
    guardrails: Guardrails = Guardrails()
    status: Mapping[str, object] = {}
    namespace: str = ""

    def same_spec(self, other: "Policy") -> bool:
        return structs.replace(self, status=other.status) == other


def is_policy(api_version: str, kind: str) -> bool:
    return kind == KIND and api_version.startswith(f"{GROUP}/")


def precedence(policy: Policy) -> tuple[int, str]:
    """Least for the one that has the say: the highest priority, then the first name."""
    return -policy.priority, policy.name


def by_precedence(policies: Iterable[Policy]) -> list[Policy]:
    return sorted(policies, key=precedence)


def effective_settings(
    defaults: Settings, policies: list[Policy], vpa: Autoscaler, workloads: Sequence[Workload] = ()
) -> Settings:
    """Flags, policies, workloads and then the VPA, one setting at a time. Raises InvalidSettings.

    `workloads` are the VPA's target and then its owners. If one opts out, that beats all else.
    """
    last = (("opt-out", "true"),) if any(opts_out(each.annotations) for each in workloads) else ()
    settings, source = defaults, ""
    try:
        for policy in reversed(by_precedence(policies)):
            source = f"{KIND} {policy.name}: "
            settings = override(settings, policy.settings)
        for workload in reversed(workloads):
            source = f"{workload.ref.kind} {workload.name}: "
            settings = settings_for(settings, workload.annotations)
        source = ""
        return override(settings_for(settings, vpa.annotations), last)
    except ValueError as error:
        raise InvalidSettings(f"{source}{error}", override(defaults, last)) from None
