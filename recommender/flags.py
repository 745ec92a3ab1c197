"""The recommender's flags."""

from typing import get_args

from recommender.history.history import History, MemoryRules
from recommender.history.oom import Bump
from recommender.recommend.recommendations import PostProcessing
from recommender.sources.flags import SourceFlags
from recommender.strategies import all_strategies
from recommender.strategies.classic import Classic, Tuning
from recommender.strategies.strategy import Strategy
from vpa.model.quantity import Quantity
from vpa.model.resources import CPU, MEMORY, MOST_AMOUNT
from vpa.model.settings import Settings, override
from vpa.runtime.common_flags import address_flag, lease_name_flag
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import (
    AT_LEAST_ONE,
    BOOL,
    DURATION,
    FLOAT,
    FRACTION,
    INT,
    NOT_NEGATIVE,
    POSITIVE,
    QUANTITY,
    STRING,
    Check,
    flag,
    one_of,
)
from vpa.runtime.sizing_flags import settings_flag

STRATEGY_NAMES: tuple[str, ...] = get_args(Settings.model_fields["strategy"].annotation)

_A_SECOND_OR_MORE = Check("1s or more", lambda seconds: seconds >= 1)


def _percentile(default: str, of: str) -> float:
    return flag(FLOAT, default, f"The percentile that gives the {of}.", FRACTION)


class Flags(SourceFlags):
    address: tuple[str, int] = address_flag(":8942")
    leader_elect_resource_name: str = lease_name_flag("vpa-recommender-lease")

    settings: Settings = settings_flag()
    strategy: str = flag(
        STRING,
        "",
        " or ".join(f"`{name}`" for name in STRATEGY_NAMES)
        + ". The same as `--settings=strategy=NAME`.",
        one_of("", *STRATEGY_NAMES),
    )

    recommender_name: str = flag(
        STRING, "default", "Serve the VPAs that name this; `default` also serves those naming none."
    )
    recommender_interval: float = flag(DURATION, "1m", "Time between passes.", POSITIVE)
    update_worker_count: int = flag(
        INT, "10", "Writes that may be under way at once.", AT_LEAST_ONE
    )
    memory_saver: bool = flag(BOOL, "false", "Learn only from pods that have a VPA already.")
    per_vpa_metrics: bool = flag(
        BOOL, "false", "Serve each VPA's advice and requests as gauges: 8 series a container."
    )

    checkpoints_gc_interval: float = flag(
        DURATION, "10m", "Time between sweeps for history that has no VPA any more.", POSITIVE
    )
    checkpoints_timeout: float = flag(
        DURATION, "1m", "How long a pass may spend on routine checkpoints.", NOT_NEGATIVE
    )
    min_checkpoints: int = flag(INT, "10", no_effect="upstream ignores it too")

    recommendation_margin_fraction: float = flag(
        FLOAT, "0.15", "Headroom added to each percentile.", NOT_NEGATIVE
    )
    pod_recommendation_min_cpu_millicores: float = flag(
        FLOAT, "25", "The least CPU for a pod, shared among its containers.", NOT_NEGATIVE
    )
    pod_recommendation_min_memory_mb: float = flag(
        FLOAT, "250", "The least memory for a pod in MiB, shared likewise.", NOT_NEGATIVE
    )
    target_cpu_percentile: float = _percentile("0.9", "CPU target")
    target_memory_percentile: float = _percentile("0.9", "memory target")
    recommendation_lower_bound_cpu_percentile: float = _percentile("0.5", "lower CPU bound")
    recommendation_lower_bound_memory_percentile: float = _percentile("0.5", "lower memory bound")
    recommendation_upper_bound_cpu_percentile: float = _percentile("0.95", "upper CPU bound")
    recommendation_upper_bound_memory_percentile: float = _percentile("0.95", "upper memory bound")
    confidence_interval_cpu: float = flag(
        DURATION, "24h", "The history at which the upper CPU bound is doubled.", POSITIVE
    )
    confidence_interval_memory: float = flag(DURATION, "24h", "The same for memory.", POSITIVE)
    cpu_histogram_decay_half_life: float = flag(
        DURATION, "24h", "The age at which a CPU sample counts half.", _A_SECOND_OR_MORE
    )
    memory_histogram_decay_half_life: float = flag(
        DURATION, "24h", "The age at which a memory peak counts half.", _A_SECOND_OR_MORE
    )
    memory_aggregation_interval: float = flag(
        DURATION, "24h", "Each container gives one memory peak in this time.", POSITIVE
    )
    memory_aggregation_interval_count: int = flag(
        INT, "8", "For this many intervals an OOM kill is a floor under the target.", AT_LEAST_ONE
    )
    oom_bump_up_ratio: float = flag(
        FLOAT, "1.2", "After an OOM kill, the need is this times the limit hit.", AT_LEAST_ONE
    )
    oom_min_bump_up_bytes: float = flag(
        FLOAT, "104857600", "After an OOM kill, the need is at least this much more.", NOT_NEGATIVE
    )

    round_cpu_millicores: int = flag(INT, "1", "Round CPU advice up to a multiple of this.")
    round_memory_bytes: int = flag(INT, "1", "Round memory advice up to a multiple of this.")
    humanize_memory: bool = flag(BOOL, "false", "Round memory up to two decimals of its unit.")
    cpu_integer_post_processor_enabled: bool = flag(
        BOOL, "false", "Advise whole cores where the VPA's `_integerCPU` annotation asks for it."
    )
    container_recommendation_max_allowed_cpu: Quantity | None = flag(
        QUANTITY, "", "The CPU ceiling where a VPA has no `maxAllowed`.", NOT_NEGATIVE
    )
    container_recommendation_max_allowed_memory: Quantity | None = flag(
        QUANTITY, "", "The memory ceiling where a VPA has no `maxAllowed`.", NOT_NEGATIVE
    )

    def validate(self) -> None:
        super().validate()
        other = self.settings.strategy
        if self.strategy not in ("", other) and "strategy" in self.settings.model_fields_set:
            raise UsageError(f"--strategy contradicts --settings=strategy={other}; give one")

    def default_settings(self) -> Settings:
        """For a VPA on which no policy and no annotation has a say."""
        chosen = (("strategy", self.strategy),)
        return override(self.settings, chosen) if self.strategy else self.settings

    def empty_history(self) -> History:
        bump = Bump(self.oom_bump_up_ratio, self.oom_min_bump_up_bytes)
        return History(
            cpu_half_life=self.cpu_histogram_decay_half_life,
            memory_half_life=self.memory_histogram_decay_half_life,
            rules=MemoryRules(
                self.memory_aggregation_interval, self.memory_aggregation_interval_count, bump
            ),
            state_rules={
                name: each.state_rules
                for name, each in self.strategies().items()
                if each.state_rules
            },
            interval_seconds=self.recommender_interval,
        )

    def strategies(self) -> dict[str, Strategy]:
        cpu = (
            self.recommendation_lower_bound_cpu_percentile,
            self.target_cpu_percentile,
            self.recommendation_upper_bound_cpu_percentile,
        )
        memory = (
            self.recommendation_lower_bound_memory_percentile,
            self.target_memory_percentile,
            self.recommendation_upper_bound_memory_percentile,
        )
        margin = self.recommendation_margin_fraction
        classic = Classic(
            Tuning(cpu, margin, self.confidence_interval_cpu),
            Tuning(memory, margin, self.confidence_interval_memory),
        )
        return all_strategies(classic)

    def post_processing(self) -> PostProcessing:
        ceilings = {
            CPU: self.container_recommendation_max_allowed_cpu,
            MEMORY: self.container_recommendation_max_allowed_memory,
        }
        # Through cores and back, as upstream computes it: some values lose a millicore that way.
        least_millis = self.pod_recommendation_min_cpu_millicores * 0.001 * 1000
        return PostProcessing(
            pod_min_millis=int(min(least_millis, MOST_AMOUNT)),
            pod_min_bytes=int(min(self.pod_recommendation_min_memory_mb * 2**20, MOST_AMOUNT)),
            round_millis=min(self.round_cpu_millicores, MOST_AMOUNT),
            round_bytes=min(self.round_memory_bytes, MOST_AMOUNT),
            humanize_memory=self.humanize_memory,
            integer_cpu=self.cpu_integer_post_processor_enabled,
            max_allowed={name: most for name, most in ceilings.items() if most},
        )
