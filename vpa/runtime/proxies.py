"""Which proxy a URL goes through, by Go's rules, since the environment is written for those.

Python's libraries each have other rules: none knows both IPv4 and IPv6 ranges in NO_PROXY.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):([0-9]+)")


@dataclass(frozen=True, slots=True)
class Proxy:
    """A proxy's URL, with the login apart so that messages can leave it out."""

    scheme: str
    host: str
    port: int
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @property
    def socks(self) -> bool:
        return self.scheme.startswith("socks")

    def url_with_login(self) -> str:
        login = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@"
        return str(self).replace("://", f"://{login}") if self.username else str(self)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def parse_proxy(text: str, source: str) -> Proxy:
    """Raises ValueError, which names the `source` and not the text."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        # An `@` further on is the end of a password with a `/` in it.
        if url.scheme in _PORTS and url.hostname and "@" not in url.path + url.query + url.fragment:
            login = unquote(url.username or ""), unquote(url.password or "")
            if "".join(login).isascii() and ":" not in login[0]:
                return Proxy(url.scheme, url.hostname, url.port or _PORTS[url.scheme], *login)
    except ValueError:
        pass  # The library's message quotes the text.
    raise ValueError(f"{source} must be an http, https or socks5 URL, with any login in ASCII")


def proxy_from_environment(url: str, environment: Mapping[str, str]) -> Proxy | None:
    """For an http or https URL. Raises ValueError."""

    def variable(name: str) -> str:
        return (environment.get(name) or environment.get(name.lower(), "")).strip()

    parts = urlsplit(url)
    name, host = f"{parts.scheme.upper()}_PROXY", parts.hostname or ""
    address, port = _address(host), parts.port or _PORTS[parts.scheme]
    if not variable(name) or host == "localhost" or (address and address.is_loopback):
        return None
    entries = filter(None, map(str.strip, variable("NO_PROXY").lower().split(",")))
    if any(_covers(entry, host, port) for entry in entries):
        return None
    return parse_proxy(variable(name), name)


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if found := _WITH_PORT.fullmatch(entry):
        if found[3] != str(port):
            return False
        entry = found[1] or found[2]
    if address := _address(host):
        try:
            return address in ip_network(entry, strict=False)
        except ValueError:
            return False
    # With a leading dot it stands for the subdomains alone.
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
