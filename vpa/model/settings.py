"""Snug's own settings. They come from `--settings`, policies, a workload and its VPA."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from vpa.model.autoscaler import RESET_ANNOTATION
from vpa.model.deployment import RESTARTED_ANNOTATION
from vpa.model.pod import ORIGINAL_ANNOTATION, REQUESTED_ANNOTATION, UNCONFIRMED_ANNOTATION
from vpa.model.quantity import Quantity
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.model.slips import CEILING, FLOOR_OR_HEADROOM, Plausible, parse_size
from vpa.model.times import DAY, MINUTE, parse_span

ANNOTATION_PREFIX = "snug.vpa/"
OPT_OUT_ANNOTATION = f"{ANNOTATION_PREFIX}opt-out"
# Snug's other annotations. Tools copy annotations between a workload, its pods and its VPA.
_NO_SETTINGS = (
    RESET_ANNOTATION,
    ORIGINAL_ANNOTATION,
    REQUESTED_ANNOTATION,
    UNCONFIRMED_ANNOTATION,
    RESTARTED_ANNOTATION,
)
_LABEL_KEY = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.A)
_COMMA_OUTSIDE_A_LIST = re.compile(r",(?=\s*[\w-]+\s*=|,|$)")


def _half_life(text: str) -> float:
    if (seconds := parse_span(text)) < MINUTE:
        raise ValueError("it must be 1m or more")
    return seconds


def _size(resource: str, plausible: Plausible) -> BeforeValidator:
    return BeforeValidator(lambda text: parse_size(resource, text, plausible))


def _label_key(text: str) -> str:
    if text and not _LABEL_KEY.fullmatch(text):
        raise ValueError("it must be the key of a label, such as node.kubernetes.io/instance-type")
    return text


def _percentage(text: str) -> float:
    if not text.endswith("%"):
        raise ValueError("it must be a percentage, such as 30%")
    return float(text.removesuffix("%"))


Span = Annotated[float, BeforeValidator(parse_span), Field(ge=0)]
Cpu = Annotated[Quantity | None, _size(CPU, FLOOR_OR_HEADROOM)]
CpuCeiling = Annotated[Quantity | None, _size(CPU, CEILING)]
Memory = Annotated[Quantity | None, _size(MEMORY, FLOOR_OR_HEADROOM)]
MemoryCeiling = Annotated[Quantity | None, _size(MEMORY, CEILING)]
LimitRule = Literal["ratio", "keep", "headroom", "remove", "raise-only"]
Percentile = Annotated[float | None, Field(gt=0, le=1)]
Margin = Annotated[float | None, Field(ge=0, le=10)]
LabelKey = Annotated[str, BeforeValidator(_label_key)]
HalfLife = Annotated[float | None, BeforeValidator(_half_life)]

Percentage = Annotated[float | None, BeforeValidator(_percentage), Field(gt=0, le=100)]

# What a profile sets, unless it is given explicitly.
PROFILES: dict[str, dict[str, object]] = {
    "default": {},
    "careful": {
        "cpu_limit": "raise-only",
        "memory_limit": "raise-only",
        "min_history_before_decrease": 7 * DAY,
        "max_decrease": 30.0,
        "pod_minimums": "if-needed",
    },
}
CLASSIC_SETTINGS = frozenset(
    f"{resource}_{name}" for resource in RESOURCES for name in ("percentile", "margin", "half_life")
)


class Settings(BaseModel):
    """What can be set for each VPA beyond upstream's API."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,  # A program that is given no setting never needs the validator.
        arbitrary_types_allowed=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )

    profile: Literal["default", "careful"] = Field(
        "default",
        description="`careful` is [what a cautious team would set](safety.md#the-careful-profile).",
    )
    paused: bool = Field(False, description="Leave running pods alone. New pods are still sized.")
    dry_run: bool = Field(
        False, description="Say what would be done, and size no pod, whether running or new."
    )
    opt_out: bool = Field(
        False,
        description="[Size no pod](policies.md#opting-out), running or new, but keep learning.",
    )
    direction: Literal["both", "up", "down"] = Field(
        "both", description="`up` never lowers a request, and `down` never raises one."
    )
    min_history_before_decrease: Span = Field(
        0, description="Lower no request until the history is this long, such as `7d`."
    )
    max_decrease: Percentage = Field(
        None, description="How far a request may fall in one step, such as `30%`."
    )
    probation_passes: int = Field(
        5,
        ge=1,
        le=10_000,
        description="For how many passes the first pod must stay well at a smaller size.",
    )
    health_query: str = Field(
        "",
        max_length=4096,
        description="PromQL that [is not 0 for a pod that is unwell](safety.md#asking-prometheus).",
    )
    max_growth: float = Field(
        8,
        ge=1,
        le=1e6,
        description="How many times over a memory limit may grow while usage only follows it.",
    )
    hpa: Literal["hold", "size"] = Field(
        "hold", description="With `size`, CPU that an HPA scales by is [sized too](hpa.md)."
    )
    size_by: LabelKey = Field(
        "", description="A node label. A DaemonSet gets [a size for each value](daemonsets.md)."
    )
    replace_by: Literal["eviction", "rollout"] = Field(
        "eviction",
        description="With `rollout`, a Deployment's new pod [starts first](rollouts.md).",
    )
    # Kept as text, so that a mistake in it stops updates but not the sizing of new pods.
    disruption_budgets: str = Field(
        "", description="A list of [budgets](neighbours.md#disruption-budgets), in YAML or JSON."
    )
    cpu_limit: LimitRule = Field(
        "ratio",
        description="The CPU limit's rule: `ratio`, `raise-only`, `keep`, `headroom` or `remove`.",
    )
    cpu_limit_headroom: Cpu = Field(
        None, description="With `headroom`, the limit less the request. Unset keeps today's gap."
    )
    cpu_limit_ceiling: CpuCeiling = Field(None, description="The highest CPU limit that Snug sets.")
    cpu_limit_floor: Cpu = Field(None, description="Snug lowers no CPU limit below this.")
    memory_limit: LimitRule = Field("ratio", description="As `cpu-limit`.")
    memory_limit_headroom: Memory = Field(None, description="As `cpu-limit-headroom`.")
    memory_limit_ceiling: MemoryCeiling = Field(None, description="As `cpu-limit-ceiling`.")
    memory_limit_floor: Memory = Field(None, description="As `cpu-limit-floor`.")

    pod_minimums: Literal["always", "if-needed"] = Field(
        "always", description="With `if-needed`, the pod minimums raise no request that is enough."
    )
    strategy: Literal["classic", "adaptive"] = Field(
        "classic", description="`classic` gives upstream's numbers; `adaptive` follows demand."
    )
    cpu_percentile: Percentile = Field(
        None, description="With `classic`, in place of `--target-cpu-percentile`."
    )
    memory_percentile: Percentile = Field(
        None, description="With `classic`, in place of `--target-memory-percentile`."
    )
    cpu_margin: Margin = Field(
        None, description="With `classic`, in place of `--recommendation-margin-fraction`."
    )
    memory_margin: Margin = Field(None, description="As `cpu-margin`.")
    cpu_half_life: HalfLife = Field(
        None, description="With `classic`, in place of `--cpu-histogram-decay-half-life`."
    )
    memory_half_life: HalfLife = Field(
        None, description="With `classic`, in place of `--memory-histogram-decay-half-life`."
    )

    def limit(self, resource: str) -> tuple[LimitRule, Quantity | None, Quantity | None]:
        """The rule, the headroom and the ceiling."""
        if resource == CPU:
            return self.cpu_limit, self.cpu_limit_headroom, self.cpu_limit_ceiling
        return self.memory_limit, self.memory_limit_headroom, self.memory_limit_ceiling

    def without_removals(self) -> "Settings":
        """For a running container, whose limits can be changed but not taken away."""
        rules = {
            name: "ratio"
            for name in ("cpu_limit", "memory_limit")
            if getattr(self, name) == "remove"
        }
        return self.model_copy(update=rules) if rules else self


DEFAULT_SETTINGS = Settings.model_construct()


def override(base: Settings, texts: tuple[tuple[str, str], ...]) -> Settings:
    """`base` with these names set from their texts. Raises ValueError."""
    return _override(base, frozenset(base.model_fields_set), texts) if texts else base


@lru_cache(maxsize=1024)
def _override(
    base: Settings, named: frozenset[str], texts: tuple[tuple[str, str], ...]
) -> Settings:
    """Settings are equal whether or not a value was `named`, which decides if a profile sets it."""
    try:
        given = Settings.model_validate({name: text.strip() for name, text in texts})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            known = ", ".join(str(field.alias) for field in Settings.model_fields.values())
            cause = f"no such setting; there are {known}"
        raise ValueError(f"{first['loc'][0]}: {cause}") from None
    explicit = {name: getattr(base, name) for name in named}
    explicit |= {name: getattr(given, name) for name in given.model_fields_set}
    implied = PROFILES[explicit.get("profile", "default")]
    return Settings.model_construct(set(explicit), **(implied | explicit))


def parse_settings(text: str) -> Settings:
    """Read `name=value,name=value`, or raise ValueError."""
    return override(DEFAULT_SETTINGS, split_settings(text))


def split_settings(text: str) -> tuple[tuple[str, str], ...]:
    pairs = (entry.partition("=") for entry in _COMMA_OUTSIDE_A_LIST.split(text) if entry)
    return tuple((name.strip(), value) for name, _, value in pairs)


def is_setting(annotation: str) -> bool:
    """Also of a misspelt one."""
    return annotation.startswith(ANNOTATION_PREFIX) and annotation not in _NO_SETTINGS


def opts_out(annotations: Mapping[str, str]) -> bool:
    """Whatever mistakes the other annotations have."""
    if (text := annotations.get(OPT_OUT_ANNOTATION)) is None:
        return False
    try:
        return settings_for(DEFAULT_SETTINGS, {OPT_OUT_ANNOTATION: text}).opt_out
    except ValueError:
        return False


def settings_for(defaults: Settings, annotations: Mapping[str, str]) -> Settings:
    """Raises ValueError, with the name of the annotation that is wrong."""
    texts = tuple(
        (key.removeprefix(ANNOTATION_PREFIX), text)
        for key, text in annotations.items()
        if is_setting(key)
    )
    try:
        return override(defaults, texts)
    except ValueError as error:
        raise ValueError(f"{ANNOTATION_PREFIX}{error}") from None
