"""The recommender's flags."""

from collections.abc import Iterator, Mapping
from typing import get_args

from recommender.history.history import History, MemoryRules
from recommender.history.oom import Bump
from recommender.recommend.recommendations import PostProcessing
from recommender.sources.flags import PROMETHEUS, SourceFlags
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
    FROM_ZERO,
    INT,
    NOT_NEGATIVE,
    POSITIVE,
    STRING,
    UP_TO_ONE,
    Check,
    Remedy,
    cap,
    flag,
    one_of,
    unused,
)
from vpa.runtime.sizing_flags import settings_flag

STRATEGY_NAMES: tuple[str, ...] = get_args(Settings.model_fields["strategy"].annotation)

# Upstream crashes, idles or corrupts its history with 0 or less.
_POSITIVE = POSITIVE.or_else()
_A_SECOND_OR_MORE = Check("1s or more", lambda seconds: seconds >= 1).or_else("1s")
# Upstream would size every pod by its lowest usage.
_NOT_NEGATIVE = NOT_NEGATIVE.or_else()
# Upstream takes these as text, and reads them only for history.
_READ_LATE = (
    "history-length",
    "history-resolution",
    "prometheus-address",
    "prometheus-query-timeout",
)


def _percentile(default: str, of: str, least: Check = _NOT_NEGATIVE) -> float:
    return flag(FLOAT, default, f"The percentile that gives the {of}.", least, UP_TO_ONE)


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
    recommender_interval: float = flag(DURATION, "1m", "Time between passes.", _POSITIVE)
    update_worker_count: int = flag(INT, "10", "Writes that may be under way at once.", _POSITIVE)
    memory_saver: bool = flag(BOOL, "false", "Learn only from pods that have a VPA already.")
    per_vpa_metrics: bool = flag(
        BOOL, "false", "Serve each VPA's advice and requests as gauges: 8 series a container."
    )

    checkpoints_gc_interval: float = flag(
        DURATION, "10m", "Time between sweeps for history that has no VPA any more.", _POSITIVE
    )
    checkpoints_timeout: float = flag(
        DURATION, "1m", "How long a pass may spend on routine checkpoints.", FROM_ZERO
    )
    min_checkpoints: int = flag(INT, "10", no_effect="upstream ignores it too")

    recommendation_margin_fraction: float = flag(
        FLOAT, "0.15", "Headroom added to each percentile.", FROM_ZERO
    )
    pod_recommendation_min_cpu_millicores: float = flag(
        FLOAT, "25", "The least CPU for a pod, shared among its containers.", FROM_ZERO
    )
    pod_recommendation_min_memory_mb: float = flag(
        FLOAT, "250", "The least memory for a pod in MiB, shared likewise.", FROM_ZERO
    )
    target_cpu_percentile: float = _percentile("0.9", "CPU target")
    target_memory_percentile: float = _percentile("0.9", "memory target")
    recommendation_lower_bound_cpu_percentile: float = _percentile(
        "0.5", "lower CPU bound", FROM_ZERO
    )
    recommendation_lower_bound_memory_percentile: float = _percentile(
        "0.5", "lower memory bound", FROM_ZERO
    )
    recommendation_upper_bound_cpu_percentile: float = _percentile("0.95", "upper CPU bound")
    recommendation_upper_bound_memory_percentile: float = _percentile("0.95", "upper memory bound")
    confidence_interval_cpu: float = flag(
        DURATION, "24h", "The history at which the upper CPU bound is doubled.", _POSITIVE
    )
    confidence_interval_memory: float = flag(DURATION, "24h", "The same for memory.", _POSITIVE)
    cpu_histogram_decay_half_life: float = flag(
        DURATION, "24h", "The age at which a CPU sample counts half.", _POSITIVE, _A_SECOND_OR_MORE
    )
    memory_histogram_decay_half_life: float = flag(
        DURATION, "24h", "The age at which a memory peak counts half.", _POSITIVE, _A_SECOND_OR_MORE
    )
    memory_aggregation_interval: float = flag(
        DURATION, "24h", "Each container gives one memory peak in this time.", _POSITIVE
    )
    memory_aggregation_interval_count: int = flag(
        INT, "8", "For this many intervals an OOM kill is a floor under the target.", _POSITIVE
    )
    oom_bump_up_ratio: float = flag(
        FLOAT,
        "1.2",
        "After an OOM kill, the need is this times the limit hit.",
        AT_LEAST_ONE.or_else("1"),
    )
    oom_min_bump_up_bytes: float = flag(
        FLOAT, "104857600", "After an OOM kill, the need is at least this much more.", FROM_ZERO
    )

    round_cpu_millicores: int = flag(INT, "1", "Round CPU advice up to a multiple of this.")
    round_memory_bytes: int = flag(INT, "1", "Round memory advice up to a multiple of this.")
    humanize_memory: bool = flag(BOOL, "false", "Round memory up to two decimals of its unit.")
    cpu_integer_post_processor_enabled: bool = flag(
        BOOL, "false", "Advise whole cores where the VPA's `_integerCPU` annotation asks for it."
    )
    container_recommendation_max_allowed_cpu: Quantity | None = flag(
        cap(CPU), "", "The CPU ceiling where a VPA has no `maxAllowed`."
    )
    container_recommendation_max_allowed_memory: Quantity | None = flag(
        cap(MEMORY), "", "The memory ceiling where a VPA has no `maxAllowed`."
    )

    def remedies(self, faults: Mapping[str, str]) -> Iterator[Remedy]:
        yield from super().remedies(faults)
        if self.use_external_metrics and not self.external_metrics:
            yield Remedy(
                "--use-external-metrics: external metrics need --external-metrics-cpu-metric, "
                "--external-metrics-memory-metric or both",
                "Ignoring it",
                {"use_external_metrics": False},
            )
        if not self.uses_prometheus:
            yield from unused(faults, _READ_LATE, "without --storage=prometheus")
        elif self.live_source != PROMETHEUS and (fault := self._history_fault(faults)):
            # Upstream's queries fail, and it starts with no history.
            values = {"storage": "", "given": self.given - {"prometheus-address"}}
            yield Remedy(fault, "Reading no history from Prometheus", values)

    def _history_fault(self, faults: Mapping[str, str]) -> str:
        if "prometheus-address" in faults:
            return faults["prometheus-address"]
        if self.prometheus_query_timeout <= 0:
            return "--prometheus-query-timeout must be above 0"
        try:
            self._validate_queries()
        except UsageError as error:
            return str(error)
        return ""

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
