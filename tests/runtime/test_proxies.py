import pytest

from vpa.runtime.proxies import Proxy, proxy_from_environment

# The host, NO_PROXY, and whether it is reached directly. Nothing is dialled.
CASES = [
    ("10.96.0.1", "example.test, 10.96.0.0/12", True),
    ("10.96.0.1", "10.96.0.7/24", True),
    ("10.112.0.1", "10.96.0.0/12,fd00::/8,.1", False),
    ("[fd00::1]", "10.0.0.0/8,FD00::/108", True),
    ("[fd00::1]", "fd00:0::1", True),
    ("[fd00::1]:6443", "[fd00::1]:6443", True),
    ("10.96.0.1", "10.96.0.1:443", True),
    ("10.96.0.1:6443", "10.96.0.1:443", False),
    ("api.example.test", "example.test", True),
    ("api.example.test", "*.example.test", True),
    ("example.test", ".example.test", False),
    ("myexample.test", "example.test", False),
    ("api.example.test", "other.test,*", True),
    ("127.0.0.2", "", True),
    ("localhost", "", True),
]


@pytest.mark.parametrize("host, no_proxy, direct", CASES)
def test_no_proxy(host, no_proxy, direct):
    environment = {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy}
    expected = None if direct else Proxy("http", "proxy.test", 3128)
    assert proxy_from_environment(f"https://{host}", environment) == expected


def test_upper_case_wins_and_the_scheme_chooses():
    environment = {"HTTPS_PROXY": "socks5://u:p%40@a.test", "https_proxy": "b.test"}
    found = proxy_from_environment("https://api.test", environment)
    assert found == Proxy("socks5", "a.test", 1080, "u", "p@")
    assert proxy_from_environment("http://api.test", environment) is None


@pytest.mark.parametrize(
    "text",
    [
        "ftp://u:s3cret@a",
        "http://u:s3cret",
        "http://u:1/s3cret@a",
        "http://u:s3cret€@a",
        "http://u%3Av:s3cret@a",
    ],
)
def test_a_bad_proxy_is_named_and_not_quoted(text):
    with pytest.raises(
        ValueError,
        match=r"^HTTPS_PROXY must be an http, https or socks5 URL, with any login in ASCII$",
    ):
        proxy_from_environment("https://api.test", {"HTTPS_PROXY": text})
