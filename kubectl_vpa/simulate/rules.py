"""What a replay adds to the plain one: a CPU limit, Snug's guards and its settings."""

from dataclasses import dataclass, replace

from updater.flags import Flags
from vpa.model.guards import SIZE_GUARDS, UPDATE_GUARDS
from vpa.model.settings import CLASSIC_SETTINGS, DEFAULT_SETTINGS, Settings
from vpa.runtime.errors import UsageError

# Those that need no cluster, no second replica and nothing of the application but its kills.
GUARDS = (
    "peak",
    "oom-rescue",
    "runaway",
    "restore-limit",
    "probation",
    "rollback",
    "futile",
    "eviction-loop",
)

_LIMIT_RULE = ("limit", "limit_headroom", "limit_ceiling", "limit_floor")
_OF_CPU_LIMITS = {f"cpu_{name}" for name in _LIMIT_RULE}
_OF_GUARDS = {"max_growth", "probation_passes"}
_OF_SIZING = {"direction", "min_history_before_decrease", "max_decrease"}
_OF_SIZING |= _OF_CPU_LIMITS | {f"memory_{name}" for name in _LIMIT_RULE}
_OF_SNUG = _OF_SIZING | _OF_GUARDS | {"profile", "pod_minimums"}
_MOST_CPU_RATIO = 1000


@dataclass(frozen=True, slots=True)
class Rules:
    """The defaults are the plain replay."""

    # The CPU limit over the request; None for no limit.
    cpu_ratio: float | None = None
    guards: bool = False

    def check(self, settings: Settings, *, for_snug: bool) -> None:
        """Refuse whatever could not bear on the replay. `for_snug`: of some variant of Snug's."""
        if self.cpu_ratio is not None and not 1 <= self.cpu_ratio <= _MOST_CPU_RATIO:
            raise UsageError(f"--cpu-limit is the limit over the request, 1 to {_MOST_CPU_RATIO}")
        if self.guards and not for_snug:
            raise UsageError("--guards does not apply to upstream; add another --strategy")
        for name in sorted(settings.model_fields_set - CLASSIC_SETTINGS):
            if why := self._why_idle(name, for_snug=for_snug):
                raise UsageError(f"the setting {name.replace('_', '-')} {why}")

    def take_the_updater(self, settings: Settings) -> bool:
        """Whether upstream's rules alone would leave something out."""
        return self.guards or any(
            getattr(settings, name) != getattr(DEFAULT_SETTINGS, name) for name in _OF_SIZING
        )

    def updater_flags(self, flags: Flags, settings: Settings) -> Flags:
        off = {*SIZE_GUARDS, *UPDATE_GUARDS} - set(GUARDS if self.guards else ())
        return replace(
            flags,
            settings=settings,
            disable_guards=flags.disable_guards | off,
            dry_run=False,
            # A probation would wait for ever for its answer.
            prometheus_address=Flags().prometheus_address,
        )

    def caveats(self, settings: Settings) -> str:
        """What a reader of the scores has to know."""
        cpu = f", and whose CPU limit is {self.cpu_ratio:g} times it" if self.cpu_ratio else ""
        said = [f"Each workload is one pod whose memory limit is its request{cpu}."]
        if self.take_the_updater(settings):
            what = "guards and settings" if self.guards else "settings"
            said.append(f"Snug's {what} may change that, and do not apply to upstream.")
            said.append("The pod's template is taken to ask for its first advice.")
        said.append("Its first day is not scored.")
        said.append(
            "Resizes are taken as free and instant, and nothing shorter than a step is seen."
        )
        return " ".join(said)

    def _why_idle(self, name: str, *, for_snug: bool) -> str:
        if name == "strategy":
            return "has no say in a replay, which follows --strategy"
        if name not in _OF_SNUG:
            return "cannot bear on a replay of one pod's usage"
        if not for_snug:
            return "does not apply to upstream; add another --strategy"
        if name in _OF_CPU_LIMITS and self.cpu_ratio is None:
            return "needs --cpu-limit, without which the pod has no CPU limit"
        return "needs --guards" if name in _OF_GUARDS and not self.guards else ""


PLAIN = Rules()
