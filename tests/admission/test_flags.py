import pytest

from admission.certificate_files import uses_files
from admission.flags import Flags
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import parse_flags, usage

UPSTREAM = """
    address=:8944 port=8000 client-ca-file=/etc/tls-certs/caCert.pem
    tls-cert-file=/etc/tls-certs/serverCert.pem tls-private-key=/etc/tls-certs/serverKey.pem
    reload-cert=false min-tls-version=tls1_2 tls-ciphers= register-webhook=true
    register-by-url=false webhook-service=vpa-webhook webhook-address= webhook-port=
    webhook-labels= webhook-failure-policy-fail=false max-allowed-cpu-boost=
    status-lease-name=vpa-admission-controller status-lease-namespace=
    status-lease-update-interval=10s kubeconfig= kube-api-qps=50 kube-api-burst=100
    profiling=false vpa-object-namespace= ignored-vpa-object-namespaces= feature-gates= v=4
"""


def parse(*words):
    return parse_flags(Flags, words)


@pytest.mark.parametrize("setting", UPSTREAM.split())
def test_upstreams_flag_is_accepted_and_has_its_default(setting):
    name = setting.partition("=")[0]
    field = name.replace("-", "_")
    assert getattr(parse(f"--{setting}"), field) == getattr(parse(), field)
    assert f"  --{name} " in usage("test", Flags)


def test_the_time_out_is_shorter_than_upstreams_unless_given():
    assert parse().webhook_timeout_seconds == 5
    assert parse("--webhook-timeout-seconds=30").webhook_timeout_seconds == 30


@pytest.mark.parametrize(
    "line",
    [
        "--min-tls-version=tls1_1",
        "--webhook-timeout-seconds=31",
        "--status-lease-update-interval=0",
        "--tls-secret=",
        "--tls-secret=other/name",
        "--tls-lifetime=10m",
        "--tls-lifetime=900000h",
        "--tls-overlap=0",
        "--register-by-url",
        "--register-by-url --webhook-address=https://",
        "--register-by-url --webhook-address=https://host --webhook-port=https",
    ],
)
def test_an_impossible_value_is_refused_by_name(line):
    with pytest.raises(UsageError, match=line.split()[-1].partition("=")[0]):
        parse(*line.split())


@pytest.mark.parametrize(
    "text, labels",
    [("", {}), ('"a:b, c : d"', {"a": "b", "c": "d"}), ("a:b,c", None), ("a:b:c", None)],
)
def test_labels(text, labels):
    flags = parse(f"--webhook-labels={text}")
    assert flags.labels == labels
    assert bool(list(flags.warnings())) == (labels is None)


def test_a_dropped_cipher_is_named():
    flags = parse("--tls-ciphers=TLS_RSA_WITH_RC4_128_SHA:TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
    (warning,) = flags.warnings()
    assert warning.endswith(": TLS_RSA_WITH_RC4_128_SHA")


def test_files_are_used_if_named_or_found_where_upstream_mounts_them(tmp_path):
    unnamed = Flags(tls_cert_file=str(tmp_path / "crt"), tls_private_key=str(tmp_path / "key"))
    assert not uses_files(unnamed)
    (tmp_path / "crt").touch()
    assert uses_files(unnamed)
    assert uses_files(parse(f"--tls-private-key={tmp_path / 'absent'}"))
