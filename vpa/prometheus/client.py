"""Queries to Prometheus: each in a thread, with a deadline, and answered whole or not at all."""

import asyncio
import re
import string
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import msgspec
import requests
import urllib3
from prometheus_api_client import PrometheusConnect
from requests.adapters import HTTPAdapter

from vpa import __version__
from vpa.prometheus.access import Access
from vpa.prometheus.errors import PrometheusError, TimedOut, Unreachable
from vpa.prometheus.tls import tls_context

_LONGEST_DETAIL = 200
_NO_POST = (HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
_NO_LOGIN = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
# Remarks on the query's style, which say nothing about missing data.
_HARMLESS = ("PromQL info", "PromQL warning")
# Headers by which a server gives itself away.
_OF_VICTORIA_METRICS, _OF_AMAZON = "X-Server-Hostname", "X-Amzn-RequestId"
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_PLAIN = f"{string.ascii_letters}{string.digits}_.-~%".encode()  # `%` is escaped first.

T = TypeVar("T")
# Is told each reply's status code and method, and the seconds that it took.
Observer = Callable[[str, str, float], None]


class _Envelope(msgspec.Struct, rename="camel"):
    """A reply, with its data left as text."""

    status: str
    data: msgspec.Raw = msgspec.Raw()
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False  # VictoriaMetrics says it this way.


class _Data(msgspec.Struct, Generic[T]):
    result: T


@dataclass(frozen=True, slots=True)
class _Reply:
    """As much of a response as prometheus-api-client reads. It spares parsing the text twice."""

    data: msgspec.Raw
    status_code = HTTPStatus.OK

    def json(self) -> dict[str, Any]:
        return {"data": {"result": self.data}}


class _TlsAdapter(HTTPAdapter):
    """Connects with our own TLS context. requests' own trusts certifi's roots and no others."""

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> tuple[Any, Any]:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        tls = tls_context(verify, cert)
        return host, {"ssl_context": tls, "cert_reqs": tls.verify_mode}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """It would add those roots to the context."""


class _Session(requests.Session):
    """Does what prometheus-api-client does not: it sends forms, and it reads `warnings`."""

    def __init__(
        self, access: Access, program: str, observe: Observer | None, most_bytes: int | None
    ) -> None:
        super().__init__()
        self._observe, self._most_bytes = observe, most_bytes
        self.stream = most_bytes is not None
        self._access = access
        self._posts = True
        self._extra_params: dict[str, str] = {}
        self.verify, self.cert = access.verify, access.certificate
        self.headers["User-Agent"] = f"{program}/{__version__} (snug)"
        self.headers.update(access.headers)
        # Once, or requests would search the whole environment twice for each query.
        found = self.merge_environment_settings(access.address.shown, {}, None, self.verify, None)
        self.proxies, self.verify = found["proxies"], found["verify"]
        self.trust_env = False

    def request(  # type: ignore[override]
        self, method: str, url: str, params: dict[str, Any], **options: Any
    ) -> _Reply:
        extra = self._extra_params
        response = self._answer(url, params | extra, **options)
        reply = self._checked(response)
        if _OF_VICTORIA_METRICS in response.headers and not extra:
            # Or it answers for 30 s before the time that was asked for. Others must not be sent
            # this: Google's service refuses a parameter that it does not know.
            self._extra_params = {"nocache": "1"}
            return self._checked(self._answer(url, params | self._extra_params, **options))
        return reply

    def _answer(self, url: str, params: dict[str, Any], **options: Any) -> requests.Response:
        if self._posts:
            form = b"&".join(b"%b=%b" % (key.encode(), _escaped(params[key])) for key in params)
            response = self._timed("POST", url, data=form, **options | {"headers": _FORM})
            self._posts = response.status_code not in _NO_POST
            if self._posts:
                return response
        return self._timed("GET", url, params=params, **options)

    def _timed(self, method: str, url: str, **options: Any) -> requests.Response:
        started = time.perf_counter()
        # A redirect would carry the extra headers to another host, and loses a form.
        response = super().request(method, url, allow_redirects=False, **options)
        if self._most_bytes is not None:
            self._download(response, self._most_bytes)
        if self._observe:
            self._observe(str(response.status_code), method.lower(), time.perf_counter() - started)
        return response

    def _download(self, response: requests.Response, most_bytes: int) -> None:
        body = bytearray()
        with response:
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > most_bytes:
                    raise PrometheusError(
                        f"Prometheus at {self._access.address.shown} sent a reply of over "
                        f"{most_bytes // 1024} KiB; aggregate the query"
                    )
        response._content = bytes(body)  # requests has no limit of its own.

    def _checked(self, response: requests.Response) -> _Reply:
        status, login = response.status_code, self._access.login
        who = f"Prometheus at {self._access.address.shown}"
        if status in _NO_LOGIN:
            fix = f"check {login.origin}" if login else "give it a login, a token or a header"
            if _OF_AMAZON in response.headers:
                fix = "Amazon needs SigV4, so go through a signing proxy that may aps:QueryMetrics"
            raise Unreachable(f"{who} refused our credentials (HTTP {status}); {fix}")
        try:
            answer = msgspec.json.decode(response.content, type=_Envelope)
        except (msgspec.DecodeError, UnicodeError):
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
                raise PrometheusError(f"{who} is failing (HTTP {status})") from None
            what = "a redirect" if response.is_redirect else "not JSON from its API"
            raise PrometheusError(
                f"{who} sent a reply that is {what} (HTTP {status}); "
                "check --prometheus-address and its path prefix"
            ) from None
        if status != HTTPStatus.OK or answer.status != "success":
            detail = self._detail(answer.error, response)
            raise PrometheusError(f"{who} failed a query (HTTP {status}): {detail}")
        warnings = [each for each in answer.warnings or () if not each.startswith(_HARMLESS)]
        if warnings or answer.is_partial:
            detail = self._detail(min(warnings, default="isPartial"), response)
            raise PrometheusError(f"{who} gave a partial response, with the warning: {detail}")
        return _Reply(answer.data)

    def _detail(self, text: str, response: requests.Response) -> str:
        sent = str(response.request.headers.get("Authorization", ""))
        # Times and ports differ from pass to pass, and each new message is a write to every VPA.
        steady = re.sub(r"\d[\d.:]{3,}", "N", self._access.redacted(text, sent))
        return " ".join(steady.split())[:_LONGEST_DETAIL]


class Client:
    """Raises PrometheusError. A `decode` gets the reply's `result`, in the query's thread.

    That comes as a `result_type`, which is one that msgspec can decode.
    """

    def __init__(
        self,
        access: Access,
        program: str,
        *,
        observe: Observer | None = None,
        most_bytes: int | None = None,
        result_type: Any = Any,
    ) -> None:
        self._decoder = msgspec.json.Decoder(_Data[result_type])
        self._access = access
        self.name = f"Prometheus at {access.address.shown}"
        if access.verify is False:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        session = _Session(access, program, observe, most_bytes)
        never = urllib3.Retry(0, read=False)  # The next pass is the retry.
        self._client = PrometheusConnect(
            access.address.shown,
            retry=never,
            auth=self._authorize,
            session=session,
            timeout=access.timeout_seconds,
            method="POST",
        )
        if access.address.shown.startswith("https:"):
            # In place of the one that was just mounted, and also for a URL that requests respells.
            for prefix in (access.address.shown, "https://"):
                session.mount(prefix, _TlsAdapter(max_retries=never))

    async def instant(self, query: str, at: float, decode: Callable[[Any], T]) -> T:
        params = {"time": f"{at:.3f}"}
        return await self._ask(lambda: self._client.custom_query(query, params), decode)

    async def range(
        self, query: str, first: int, last: int, step: int, decode: Callable[[Any], T]
    ) -> T:
        start, end = datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC)
        return await self._ask(
            lambda: self._client.custom_query_range(query, start, end, step), decode
        )

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._access.login:
            request.headers["Authorization"] = self._access.login.authorization()
        return request

    async def _ask(self, query: Callable[[], msgspec.Raw], decode: Callable[[Any], T]) -> T:
        answer: Future[T] = Future()

        def work() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(decode(self._decoder.decode(query()).result))
                except Exception as error:
                    answer.set_exception(error)

        # Not the loop's executor, whose threads a stopping process waits for.
        threading.Thread(target=work, name="prometheus", daemon=True).start()
        seconds = self._access.timeout_seconds
        # The libraries' own messages hold URLs, headers and addresses of objects.
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(answer)
        except (TimeoutError, requests.Timeout):
            raise TimedOut(
                f"{self.name} timed out after {seconds:g}s (--prometheus-query-timeout)"
            ) from None
        except requests.exceptions.SSLError as error:
            raise Unreachable(
                f"TLS to {self.name} failed ({_cause(error)}); "
                "check --prometheus-ca-file and --prometheus-cert-file"
            ) from None
        except OSError as error:
            raise Unreachable(
                f"Cannot reach {self.name} ({_cause(error)}); check --prometheus-address"
            ) from None
        except (LookupError, TypeError, ValueError, msgspec.DecodeError):
            raise PrometheusError(
                f"{self.name} sent a reply that holds no list of series"
            ) from None


def _escaped(value: object) -> bytes:
    """As `urllib.parse.quote`, which goes letter by letter through every list of pods."""
    text = str(value).encode().replace(b"%", b"%25")
    for byte in set(text.translate(None, _PLAIN)):
        text = text.replace(bytes([byte]), b"%%%02X" % byte)
    return text


def _cause(error: BaseException) -> str:
    """The operating system's or OpenSSL's own words, from under the libraries' wrappers."""
    for each in _chain(error):
        with suppress(AttributeError):
            return str(each.verify_message)  # type: ignore[attr-defined]
        if isinstance(each, OSError) and each.strerror:
            return re.sub(r" \(_ssl\.c:\d+\)", "", str(each.strerror))
    return "the connection broke"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
