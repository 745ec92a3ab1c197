"""The flags that say how to reach Prometheus."""

import os
import ssl
from collections.abc import Iterator

from vpa.prometheus import access
from vpa.prometheus.access import Access, Address, Login
from vpa.prometheus.errors import PrometheusError
from vpa.prometheus.promql import Matcher, parse_matchers
from vpa.prometheus.tls import tls_context
from vpa.runtime.errors import FatalError, UsageError
from vpa.runtime.flags import BOOL, STRING, FlagSet, Syntax, flag


class PrometheusFlags(FlagSet):
    # Each program makes flags of these two, with defaults of its own.
    prometheus_address: Address
    prometheus_query_timeout: float

    prometheus_label_matchers: tuple[Matcher, ...] = flag(
        Syntax("matchers", parse_matchers, joiner=","),
        "",
        'Added to Snug\'s own queries, such as `cluster="prod"` in a store for several clusters.',
    )
    prometheus_header: tuple[tuple[str, str], ...] = flag(
        Syntax("header", access.parse_headers, joiner="\n"),
        "",
        "`Name: value`, sent with every query. May be repeated.",
        secret=True,
    )
    prometheus_insecure: bool = flag(BOOL, "false", "Trust any certificate from Prometheus.")
    prometheus_ca_file: str = flag(STRING, "", "The CA bundle that Prometheus is checked against.")
    prometheus_cert_file: str = flag(STRING, "", "A client certificate to show Prometheus.")
    prometheus_key_file: str = flag(
        STRING, "", "The client certificate's key, unless it is in the same file."
    )
    username: str = flag(
        STRING, "", "The user for Prometheus's basic auth; else `PROMETHEUS_USERNAME`."
    )
    password: str = flag(
        STRING, "", "The password for Prometheus; else `PROMETHEUS_PASSWORD`.", secret=True
    )
    password_file: str = flag(STRING, "", "A file with the password. It may rotate.")
    prometheus_bearer_token: str = flag(STRING, "", "A token for Prometheus.", secret=True)
    prometheus_bearer_token_file: str = flag(STRING, "", "A file with the token. It may rotate.")

    @property
    def uses_prometheus(self) -> bool:
        return bool(self.prometheus_address.shown)

    def validate(self) -> None:
        super().validate()
        if self.uses_prometheus:
            if self.prometheus_query_timeout <= 0:
                raise UsageError("--prometheus-query-timeout must be above 0")
            self.validate_files()

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if not self.uses_prometheus:
            return
        origins = [login.origin for login in self._logins()]
        if len(origins) > 1:
            yield f"Prometheus gets {origins[0]}; ignoring {' and '.join(origins[1:])}"
        if not origins and (self.username or self.password or self.password_file):
            yield "Prometheus gets no login: basic auth needs both a user and a password"
        if self.prometheus_insecure and self.prometheus_ca_file:
            yield "--prometheus-ca-file has no effect with --prometheus-insecure"

    def access(self) -> Access:
        certificate = self.prometheus_cert_file
        key = self.prometheus_key_file or certificate
        return Access(
            address=self.prometheus_address,
            login=next(iter(self._logins()), None),
            headers=self.prometheus_header,
            verify=False if self.prometheus_insecure else self.prometheus_ca_file or True,
            certificate=(certificate, key) if certificate else None,
            timeout_seconds=self.prometheus_query_timeout,
        )

    def _logins(self) -> list[Login]:
        return access.logins(
            token=self.prometheus_bearer_token,
            token_file=self.prometheus_bearer_token_file,
            username=self.username,
            password=self.password,
            password_file=self.password_file,
            environment=os.environ,
            address=self.prometheus_address,
        )

    def validate_files(self) -> None:
        if self.prometheus_key_file and not self.prometheus_cert_file:
            raise UsageError("--prometheus-key-file needs --prometheus-cert-file")
        given = self.access()
        at_fault = "--prometheus-ca-file"
        try:
            if given.login:
                given.login.secret.check_readable()
            if isinstance(given.verify, str):
                tls_context(given.verify, None)
            at_fault = "--prometheus-cert-file and its key"
            if given.certificate:
                tls_context(given.verify, given.certificate)
        except PrometheusError as error:
            raise FatalError(str(error)) from None
        except OSError as error:
            cause = "it is not usable PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise FatalError(f"Cannot read {at_fault}: {cause}") from None
