"""The HTTP side of the webhook."""

import asyncio

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram

from admission.review import Answer, Review, Reviewer
from vpa.runtime.logs import Logger
from vpa.runtime.metrics import REQUEST_BUCKETS, Steps, label

log = Logger(__name__)

# A review may hold two objects of up to 3 MiB.
MOST_BYTES = 8 * 2**20
_READ_SECONDS = 30.0
_PREFIX = "vpa_admission_controller_"

_decode = msgspec.json.Decoder(Review).decode


def webhook_app(reviewer: Reviewer, registry: CollectorRegistry) -> web.Application:
    steps = Steps(_PREFIX, registry)
    pods = Counter(f"{_PREFIX}admission_pods_total", "Pods seen.", ["applied"], registry=registry)
    latency = Histogram(
        f"{_PREFIX}admission_latency_seconds",
        "Time to answer a review.",
        ["status", "resource"],
        buckets=REQUEST_BUCKETS,
        registry=registry,
    )
    counted = {applied: pods.labels(label(applied)) for applied in (True, False)}

    async def handle(request: web.Request) -> web.StreamResponse:
        watch = steps.start()
        answer = Answer(failed=True)
        try:
            review = await _read(request)
            watch.lap("read_request")
            if review.request:
                answer = await reviewer.answer(review.request)
            watch.lap("admit")
            body = answer.encode(review.request.uid if review.request else "")
            response = web.Response(body=body, content_type="application/json")
            watch.lap("build_response")
            await response.prepare(request)
            await response.write_eof()
            watch.lap("write_response")
            return response
        finally:
            if answer.subject == "Pod":
                counted[bool(answer.patch)].inc()
            status = "error" if answer.failed else "applied" if answer.patch else "skipped"
            latency.labels(status, answer.subject).observe(watch.stop())

    app = web.Application(client_max_size=MOST_BYTES)
    app.router.add_post("/{path:.*}", handle)
    return app


async def _read(request: web.Request) -> Review:
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="the Content-Type must be application/json")
    if (request.content_length or 0) > MOST_BYTES:
        raise web.HTTPRequestEntityTooLarge(MOST_BYTES, request.content_length or 0)
    try:
        async with asyncio.timeout(_READ_SECONDS):
            review = _decode(await request.read())
    except (TimeoutError, ConnectionError):
        raise web.HTTPRequestTimeout from None
    except (ValueError, RecursionError) as error:
        # Allowed like any review that we do not understand, as upstream does.
        log.warning("Could not read a review", cause=error)
        return Review()
    if review.request is None:
        raise web.HTTPBadRequest(text="the AdmissionReview has no request")
    return review
