"""Where Prometheus is, and what to show it. Nothing here may be logged but `Address.shown`."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vpa.prometheus.errors import PrometheusError

_HEADER = re.compile(r"\s*([\w-]+)\s*[:=]\s*([ -~]*?)\s*", re.ASCII)
_SHORTEST_REDACTED = 3


@dataclass(frozen=True, slots=True)
class Address:
    """Prometheus's URL, with any login taken out of it."""

    shown: str
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)


def parse_address(text: str) -> Address:
    wanted = "it must be a URL such as http://prometheus.monitoring.svc:9090"
    try:
        url = urlsplit(text.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        raise ValueError(wanted) from None  # The library's message quotes the text.
    # An `@` further on is the end of a password with a `/` in it.
    if not valid or url.query or url.fragment or "@" in url.path:
        raise ValueError(wanted)
    shown = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
    return Address(shown, unquote(url.username or ""), unquote(url.password or ""))


def parse_headers(text: str) -> tuple[tuple[str, str], ...]:
    headers = []
    for line in filter(str.strip, text.split("\n")):
        if (found := _HEADER.fullmatch(line)) is None:
            raise ValueError("it must be `Name: value`, in ASCII")
        headers.append((found[1], found[2]))
    return tuple(headers)


@dataclass(frozen=True, slots=True)
class Secret:
    """A password or a token, given as it is or in a file."""

    value: str = field(default="", repr=False)
    # Read for each request, so that it can rotate.
    file: str = ""
    flag: str = ""

    def __bool__(self) -> bool:
        return bool(self.value or self.file)

    def read(self) -> str:
        if not self.file:
            return self.value
        if not ((text := self._content()) and text.isprintable()):
            raise PrometheusError(f"Cannot read {self.flag}: it must hold one line of UTF-8")
        return text

    def check_readable(self) -> None:
        """A file that is still empty may be filled later, and keeps no program from starting."""
        if self.file:
            self._content()

    def _content(self) -> str:
        try:
            return Path(self.file).read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise PrometheusError(f"Cannot read {self.flag}: {error.strerror}") from None
        except ValueError:
            return ""


@dataclass(frozen=True, slots=True)
class Login:
    """A bearer token or, with a user, a password."""

    origin: str
    secret: Secret
    username: str = field(default="", repr=False)

    def authorization(self) -> str:
        if not self.username:
            return f"Bearer {self.secret.read()}"
        pair = f"{self.username}:{self.secret.read()}".encode(errors="surrogateescape")
        return f"Basic {base64.b64encode(pair).decode()}"


def logins(
    *,
    token: str,
    token_file: str,
    username: str,
    password: str,
    password_file: str,
    environment: Mapping[str, str],
    address: Address,
) -> list[Login]:
    """All that are complete, the one to use first. The order is upstream's."""
    by_token_file = Secret(file=token_file, flag="--prometheus-bearer-token-file")
    by_file = Secret(file=password_file, flag="--password-file")
    env_user = environment.get("PROMETHEUS_USERNAME", "").strip()
    # A Secret made from a file ends in a newline, and passes it on to the variable.
    env_password = Secret(environment.get("PROMETHEUS_PASSWORD", "").rstrip("\r\n"))
    tokens = [
        Login(by_token_file.flag, by_token_file),
        Login("--prometheus-bearer-token", Secret(token.strip())),
    ]
    passwords = [
        Login(by_file.flag, by_file, username or env_user),
        Login("--password", Secret(password), username or env_user),
        Login("PROMETHEUS_PASSWORD", env_password, env_user or username),
        Login("the login in --prometheus-address", Secret(address.password), address.username),
    ]
    complete = tokens + [login for login in passwords if login.username]
    return [login for login in complete if login.secret]


@dataclass(frozen=True, slots=True)
class Access:
    """All that it takes to connect to Prometheus."""

    address: Address
    login: Login | None
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    # Whether to check the server's certificate, or the file to check it against.
    verify: bool | str
    certificate: tuple[str, str] | None
    timeout_seconds: float

    def redacted(self, text: str, authorization: str) -> str:
        """Text from the server, which may echo what it was sent. Files may have rotated since."""
        secrets = [word for _, value in self.headers for word in (value, *value.split()[1:])]
        secrets.append(sent := authorization.partition(" ")[2])
        if self.login and self.login.username:
            secrets.append(base64.b64decode(sent).decode(errors="replace").partition(":")[2])
        for secret in sorted(secrets, key=len, reverse=True):
            # Hiding every `1` or `a` would garble the text and so give the secret away.
            edge = r"\b" if len(secret) < _SHORTEST_REDACTED else ""
            text = re.sub(f"{edge}{re.escape(secret)}{edge}", "***", text) if secret else text
        return text
