"""The HTTP side of the webhook."""

from typing import cast

import msgspec
from aiohttp import HttpVersion11, hdrs, web
from aiohttp.http import HttpProcessingError
from prometheus_client import CollectorRegistry, Counter

from admission.listener import ORDINARY_BYTES, Connection, Handler
from admission.review import Answer, Review, Reviewer
from vpa.runtime.logs import Logger
from vpa.runtime.metrics import REQUEST_BUCKETS, LightHistogram, Steps, label

log = Logger(__name__)

# A review may hold two objects of up to 3 MiB.
MOST_BYTES = 8 * 2**20
_JSON = "application/json"
_PREFIX = "vpa_admission_controller_"

_decode = msgspec.json.Decoder(Review).decode


def webhook_handler(reviewer: Reviewer, registry: CollectorRegistry) -> Handler:
    steps = Steps(_PREFIX, registry)
    pods = Counter(f"{_PREFIX}admission_pods_total", "Pods seen.", ["applied"], registry=registry)
    latency = LightHistogram(
        f"{_PREFIX}admission_latency_seconds",
        "Time to answer a review.",
        ["status", "resource"],
        REQUEST_BUCKETS,
        registry,
    )
    counted = {applied: pods.labels(label(applied)) for applied in (True, False)}

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        connection.work()
        watch = steps.start()
        answer = None
        try:
            review = _parse(await _read(request, connection)).request
            watch.lap("read_request")
            answer = await reviewer.answer(review) if review else Answer(failed=True)
            watch.lap("admit")
            body = answer.encode(review.uid if review else "")
            response = web.Response(body=body, headers={hdrs.CONTENT_TYPE: _JSON})
            # There is no telling when a large answer has left the buffers, except by closing.
            if large := len(body) > ORDINARY_BYTES:
                _reserve(connection, len(body))
                response.force_close()
            watch.lap("build_response")
            await response.prepare(request)
            await response.write_eof()
            watch.lap("write_response")
            if not large:
                connection.rest()
            return response
        except ConnectionError:
            return web.Response(status=408)  # Nobody is left to read it.
        except web.HTTPClientError as refusal:
            # Not the exception itself, whose traceback would keep what was read of the body.
            return _closing(refusal, connection)
        finally:
            answer = answer or Answer(failed=True)
            if answer.subject == "Pod":
                counted[bool(answer.patch)].inc()
            status = "error" if answer.failed else "applied" if answer.patch else "skipped"
            latency.observe((status, answer.subject), watch.stop())

    return handle


async def _read(request: web.BaseRequest, connection: Connection) -> bytearray:
    """Whatever the headers give away is refused before any of the body is asked for."""
    headers, content = request.headers, request.content
    if request.method != hdrs.METH_POST:
        raise web.HTTPMethodNotAllowed(request.method, [hdrs.METH_POST])
    if headers.get(hdrs.CONTENT_TYPE, "").partition(";")[0].strip().lower() != _JSON:
        raise web.HTTPUnsupportedMediaType(text=f"the Content-Type must be {_JSON}")
    if headers.get(hdrs.CONTENT_ENCODING, "identity").lower() != "identity":
        # The API server never compresses a review.
        raise web.HTTPUnsupportedMediaType(text="the body must not be compressed")
    declared = request.content_length or 0
    if declared > ORDINARY_BYTES:
        _check_size(declared)
        _reserve(connection, declared)
    if headers.get(hdrs.EXPECT, "").lower() == "100-continue" and request.version >= HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    try:
        while not content.at_eof():
            body += await content.readany()
            if not declared and len(body) > ORDINARY_BYTES:
                _check_size(len(body))
                _reserve(connection, MOST_BYTES)
    except (web.RequestPayloadError, HttpProcessingError):
        raise web.HTTPBadRequest(text="the body is not framed as its headers say") from None
    return body


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise web.HTTPRequestEntityTooLarge(MOST_BYTES, text="a review may be 8 MiB at most")


def _reserve(connection: Connection, size: int) -> None:
    if not connection.reserve(size):
        text = "too many large reviews at once"
        raise web.HTTPTooManyRequests(text=text, headers={hdrs.RETRY_AFTER: "1"})


def _closing(refusal: web.HTTPClientError, connection: Connection) -> web.Response:
    """aiohttp discards the rest of the body first, so that the client gets to read this."""
    connection.reserve(0)
    response = web.Response(status=refusal.status, headers=refusal.headers, body=refusal.body)
    response.force_close()
    return response


def _parse(body: bytearray) -> Review:
    try:
        review = _decode(body)
    except (ValueError, RecursionError) as error:
        # Allowed like any review that we do not understand, as upstream does.
        log.warning("Could not read a review", cause=error)
        return Review()
    if review.request is None:
        raise web.HTTPBadRequest(text="the AdmissionReview has no request")
    return review
