from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from admission.flags import Flags as WebhookFlags
from recommender.flags import Flags
from updater.flags import Flags as UpdaterFlags
from vpa.model.settings import Settings
from vpa.runtime.errors import FatalError
from vpa.runtime.flags import HelpWanted, flags_of, parse_flags, usage
from vpa.runtime.gates import Gates

# Every flag of upstream's recommender 1.7.1, with its default.
UPSTREAM = """
    address=:8942 kubeconfig= kube-api-qps=50 kube-api-burst=100 profiling=false
    vpa-object-namespace= ignored-vpa-object-namespaces= feature-gates=
    v=4 stderrthreshold=info alsologtostderrthreshold=info vmodule= log-dir= log-file=
    log-backtrace-at= log-file-max-size=1800 logtostderr=true
    legacy-stderr-threshold-behavior=true alsologtostderr=false add-dir-header=false
    one-output=false skip-headers=false skip-log-headers=false
    leader-elect=false leader-elect-lease-duration=15s leader-elect-renew-deadline=10s
    leader-elect-retry-period=2s leader-elect-resource-lock=leases
    leader-elect-resource-namespace=kube-system leader-elect-resource-name=vpa-recommender-lease
    recommender-name=default recommender-interval=1m0s storage= checkpoints-gc-interval=10m0s
    checkpoints-timeout=1m0s min-checkpoints=10 update-worker-count=10 memory-saver=false
    recommendation-margin-fraction=0.15 pod-recommendation-min-cpu-millicores=25
    pod-recommendation-min-memory-mb=250 target-cpu-percentile=0.9 target-memory-percentile=0.9
    recommendation-lower-bound-cpu-percentile=0.5 recommendation-lower-bound-memory-percentile=0.5
    recommendation-upper-bound-cpu-percentile=0.95
    recommendation-upper-bound-memory-percentile=0.95
    confidence-interval-cpu=24h0m0s confidence-interval-memory=24h0m0s
    cpu-histogram-decay-half-life=24h0m0s memory-histogram-decay-half-life=24h0m0s
    memory-aggregation-interval=24h0m0s memory-aggregation-interval-count=8
    oom-bump-up-ratio=1.2 oom-min-bump-up-bytes=1.048576e+08
    round-cpu-millicores=1 round-memory-bytes=1 humanize-memory=false
    cpu-integer-post-processor-enabled=false container-recommendation-max-allowed-cpu=
    container-recommendation-max-allowed-memory=
    use-external-metrics=false external-metrics-cpu-metric= external-metrics-memory-metric=
    prometheus-address=http://prometheus.monitoring.svc prometheus-insecure=false
    prometheus-query-timeout=5m prometheus-cadvisor-job-name=kubernetes-cadvisor
    history-length=8d history-resolution=1h history-cpu-metric=container_cpu_usage_seconds_total
    history-memory-metric=container_memory_working_set_bytes container-namespace-label=namespace
    container-pod-name-label=pod_name container-name-label=name
    metric-for-pod-labels=up{job="kubernetes-pods"} pod-namespace-label=kubernetes_namespace
    pod-name-label=kubernetes_pod_name pod-label-prefix=pod_label_
    username= password= prometheus-bearer-token= prometheus-bearer-token-file=
"""
# Unless these are given, they are found out from Prometheus itself.
DISCOVERED = (
    *("prometheus-cadvisor-job-name", "metric-for-pod-labels", "pod-label-prefix"),
    *("container-namespace-label", "container-pod-name-label", "container-name-label"),
    *("pod-namespace-label", "pod-name-label"),
)


def parse(line):
    return parse_flags(Flags, line.split())


@pytest.mark.parametrize("setting", UPSTREAM.split())
def test_upstreams_flag_is_accepted_and_has_its_default(setting):
    name, _, value = setting.partition("=")
    field = name.replace("-", "_")
    given, default = (getattr(parse(line), field) for line in (f"--{setting}", ""))
    assert (given, default) == ((value, "") if name in DISCOVERED else (default, given))
    assert f"  --{name} " in usage("test", Flags)


@pytest.mark.parametrize(
    "line, field, value",
    [
        ("--recommender-name a", "recommender_name", "a"),
        ("--recommender-name=a=b", "recommender_name", "a=b"),
        ("--recommender-name --v", "recommender_name", "--v"),
        ("--recommender_name=a_b", "recommender_name", "a_b"),
        ("--v=1 --v=2", "v", 2),
        ("--v=1 -- --v=2 --nonsense", "v", 1),
        ("stray --v=1 -", "v", 1),
        *[(line, "v", 7) for line in ("-v=7", "-v 7", "-v7", "--v=+7")],
        ("-kubeconfig=x", "kubeconfig", "x"),
        ("--memory-saver", "memory_saver", True),
        ("--memory-saver false", "memory_saver", True),
        *[
            (f"--memory-saver={t}", "memory_saver", True)
            for t in (1, "t", "T", "true", True, "TRUE")
        ],
        *[
            (f"--logtostderr={f}", "logtostderr", False)
            for f in (0, "f", "F", "false", False, "FALSE")
        ],
        *[(f"--v={n}", "v", 16) for n in ("0x10", "0X10", "0o20", "020", "0_20", "0b10000", "1_6")],
        ("--v=-010", "v", -8),
        ("--v=0", "v", 0),
        ("--kube-api-qps=2.5e1", "kube_api_qps", 25),
        ("--recommender-interval=1h30m", "recommender_interval", 5400),
        ("--checkpoints-timeout=0", "checkpoints_timeout", 0),
        ("--history-length=1d12h", "history_length", 129600),
        ("--ignored-vpa-object-namespaces=a,b", "ignored_vpa_object_namespaces", ("a", "b")),
        ("--stderrthreshold=2", "log_level", 40),
        ("--stderrthreshold=WARNING", "log_level", 30),
        ("--v=5", "log_level", 10),
        ("--address=[::1]:80", "address", ("::1", 80)),
        ("--address=", "address", ("", 80)),
        ("--address=localhost:", "address", ("localhost", 0)),
        ("--stderrthreshold=4", "log_level", 50),
        ("-v-1", "v", -1),
        ("--kube-api-qps=0x1p-2", "kube_api_qps", 0.25),
        ("--round-memory-bytes=-9223372036854775808", "round_memory_bytes", -(2**63)),
        ("--log-file-max-size=18446744073709551615", "log_file_max_size", 2**64 - 1),
    ],
)
def test_syntax(line, field, value):
    assert getattr(parse(line), field) == value


@pytest.mark.parametrize(
    "lists, gates",
    [
        (["InPlace=true,PerVPAConfig=1"], Gates(in_place=True, per_vpa_config=True)),
        (["InPlace=true", "CPUStartupBoost=t"], Gates(cpu_startup_boost=True, in_place=True)),
        (["InPlace=true", "InPlace=false"], Gates()),
        (["InPlace=false,AllAlpha=true"], Gates(cpu_startup_boost=True, per_vpa_config=True)),
        (["AllBeta=true"], Gates()),
    ],
)
def test_gates(lists, gates):
    assert parse(" ".join(f"--feature-gates={each}" for each in lists)).feature_gates == gates


@pytest.mark.parametrize(
    "line",
    [
        *["--memory-save", "--kubeconfig", "--memory-saver=yes", "--v=09", "--v=1.5"],
        *["--v=x --v=1", "--v=99999999999999999999", "--kube-api-qps=1e999", "--address=8942"],
        *["--recommender-interval=60", "--recommender-interval=1d", "--address=:no-such-port"],
        *["--feature-gates=Nope=true", "--feature-gates=InPlace", "--stderrthreshold=loud"],
        "--container-recommendation-max-allowed-memory=1GB",
        "--history-length=1.5d --storage=prometheus",
        "--history-resolution=0 --storage=prometheus --usage-source=prometheus",
        "--leader-elect-resource-lock=endpoints --leader-elect",
        "--leader-elect-renew-deadline=15s --leader-elect",
    ],
)
def test_an_impossible_value_names_its_flag(line):
    with pytest.raises(FatalError, match=line.partition("=")[0]) as caught:
        parse(line)
    assert caught.value.exit_code == 2


@pytest.mark.parametrize(
    "line, words",
    [
        ("--memory-saver false", "`--flag false` means true"),
        ("--feature-gates=InPlaceOrRecreate=true", "InPlaceOrRecreate has no effect"),
        ("--min-checkpoints=5", "--min-checkpoints has no effect"),
        ("--storage=promethus", "--storage=promethus"),
    ],
)
def test_warnings(line, words):
    assert any(words in warning for warning in parse(line).warnings())


def test_the_defaults_need_no_warning():
    assert list(parse("--v=4 --stderrthreshold=info").warnings()) == []


def test_secrets_are_never_shown():
    flags = parse("--password=s3cret s3cret --prometheus-bearer-token s3cret")
    assert "s3cret" not in " ".join(flags.warnings())
    assert "='s3cret'" not in repr(flags)


EXTREMES = ["", "0", "-1", "1e308", "1e999", "1e-999", "9" * 19, "9" * 5000, "1ns", "2562047h", "²"]
VALUES = st.sampled_from(EXTREMES) | st.text("0123456789.e-+_xhmsd=,: ", max_size=8) | st.text()
NAMES = st.sampled_from([each.name for each in flags_of(Flags)])
SETTINGS = st.builds(
    "{}={}".format, st.sampled_from([each.alias for each in Settings.model_fields.values()]), VALUES
)


@settings(max_examples=400)
@given(st.lists(st.builds("--{}={}".format, NAMES, VALUES) | st.text(), max_size=2))
def test_any_command_line_is_usable_or_refused(words):
    with suppress(FatalError, HelpWanted):
        flags = parse_flags(Flags, words)
        assert flags.post_processing().pod_min_bytes >= 0


@pytest.mark.parametrize("value", EXTREMES, ids=lambda value: value[:20])
def test_extreme_values_are_usable_or_refused(value):
    for each in flags_of(Flags):
        with suppress(FatalError):
            assert (
                parse_flags(Flags, [f"--{each.name}={value}"]).post_processing().pod_min_millis >= 0
            )


@pytest.mark.parametrize("kind", [UpdaterFlags, WebhookFlags], ids=["updater", "webhook"])
@settings(max_examples=200)
@given(data=st.data())
def test_the_other_programs_refuse_a_value_by_the_name_of_a_flag(kind, data):
    names = st.sampled_from([each.name for each in flags_of(kind)])
    pairs = data.draw(st.lists(st.tuples(names, VALUES | SETTINGS), min_size=1, max_size=2))
    try:
        flags = parse_flags(kind, [f"--{name}={value}" for name, value in pairs])
    except FatalError as error:
        assert any(name in str(error) for name, _ in pairs)
    else:
        assert flags.given == {name for name, _ in pairs}
        assert all(flags.warnings())


@given(SETTINGS)
def test_any_setting_is_taken_or_refused_by_name(text):
    name = text.partition("=")[0]
    try:
        given = parse_flags(Flags, [f"--settings={text}"]).settings.model_fields_set
    except FatalError as error:
        assert "--settings" in str(error)
    else:
        assert name.replace("-", "_") in given
