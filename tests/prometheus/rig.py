"""The recommender's own passes with hand-filled caches, and a scripted stand-in for Prometheus."""

import asyncio
import json
import threading
import time
from collections import namedtuple
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from recommender.flags import Flags
from recommender.loop import Recommender
from tests.support.offline import Offline, flags_from
from vpa.kube.kinds import STATE
from vpa.model.quantity import parse_quantity
from vpa.model.reference import Ref
from vpa.model.times import format_instant
from vpa.sandbox import manifests

MIB = 2**20
CHECKPOINTS = "verticalpodautoscalercheckpoints"
# Targets at default flags for a steady 500m, 512Mi.
STEADY = {"cpu": "587m", "memory": "628694953"}
EMPTY = {"status": "success", "data": {"resultType": "vector", "result": []}}


def login(prometheus):
    return {
        "prometheus-address": prometheus.url,
        "username": prometheus.username,
        "password": prometheus.password,
    }


def condition(status, type_):
    return next((c for c in status.get("conditions", ()) if c["type"] == type_), {})


def advice(status, container="app"):
    entries = (status.get("recommendation") or {}).get("containerRecommendations") or ()
    return next((each for each in entries if each["containerName"] == container), None)


def amount(text):
    return parse_quantity(text).nanos / 1e9


class _Tasks(list):
    def create_task(self, coroutine):
        self.append(asyncio.create_task(coroutine))
        return self[-1]


class Rig:
    """One run of the recommender in one namespace. `after` is the run that it replaces."""

    def __init__(self, namespace, values, *, now=None, after=None):
        self.namespace = namespace
        self.world = world = Offline(now or int(time.time()))
        flags = flags_from(Flags, {"vpa-object-namespace": namespace} | values)
        self.recommender = Recommender(flags, world.context)
        self.objects = dict(after.objects) if after else {}
        self.usage = dict(after.usage) if after else {}
        self.checkpoints = dict(after.checkpoints) if after else {}
        world.client.answers |= {
            ("GET", "/pods"): self._pod_metrics,
            ("GET", CHECKPOINTS): lambda _: {"items": list(self.checkpoints.values())},
            ("POST", CHECKPOINTS): self._create_checkpoint,
            ("PATCH", ""): self._patch,
            ("PATCH", "/status"): self._patch_status,
        }
        world.put(*self.objects.values())

    def put(self, *things):
        self.objects |= {(each["kind"], each["metadata"]["name"]): each for each in things}
        self.world.put(*things)

    def deploy(self, name="web", *, usage=None, status=None, **vpa_fields):
        """A Deployment with a VPA and, if it has usage, one running pod."""
        container = manifests.container(cpu="2", memory="4Gi")
        vpa = manifests.vpa(self.namespace, name, **vpa_fields) | {"status": status or {}}
        vpa["metadata"]["creationTimestamp"] = format_instant(self.world.clock.now() - 3)
        self.put(manifests.deployment(self.namespace, name, container), vpa)
        if usage:
            pod = manifests.pod(self.namespace, f"{name}-live", container, labels={"app": name})
            owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
            pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            self.put(pod | {"status": {"phase": "Running"}})
            self.usage[f"{name}-live"] = usage

    async def run_pass(self):
        """A pass that waits for its attempts at history and kills, however long they take."""
        loading = self.world.context.tasks = _Tasks()

        def to_the_end(advance):
            async def patiently(*arguments, **options):
                await advance(*arguments, **options)
                await asyncio.gather(*loading)

            return patiently

        with ExitStack() as patches:
            for each in filter(None, (self.recommender._backfill, self.recommender._child_kills)):
                patches.enter_context(mock.patch.object(each, "advance", to_the_end(each.advance)))
            return await self.recommender.run_pass()

    def status(self, name="web"):
        return self.objects["VerticalPodAutoscaler", name]["status"]

    def snapshot(self, name="web", kind="Deployment"):
        workload, now = Ref(self.namespace, kind, name), self.world.clock.now()
        return self.recommender.model.tracker.snapshot(workload, "app", now=now)

    def _pod_metrics(self, _):
        items = [
            {
                "metadata": {"namespace": self.namespace, "name": pod},
                "timestamp": format_instant(self.world.clock.now()),
                "containers": [{"name": "app", "usage": usage}],
            }
            for pod, usage in self.usage.items()
        ]
        return {"items": items}

    def _patch_status(self, request):
        vpa = self.objects["VerticalPodAutoscaler", request.path.split("/")[-2]]
        self.put(vpa | {"status": request.body["status"]})

    def _create_checkpoint(self, request):
        metadata = request.body["metadata"] | {"namespace": self.namespace}
        self.checkpoints[metadata["name"]] = request.body | {"metadata": metadata}

    def _patch(self, request):
        if STATE.plural not in request.path:
            return self._patch_checkpoint(request)
        self.put(request.body)
        return request.body

    def peaks(self, name="web"):
        return self.objects[STATE.name, name]["status"]["recommender"]["memoryPeaks"]

    def _patch_checkpoint(self, request):
        name, (_, status, state) = request.path.split("/")[-1], request.body
        old = self.checkpoints[name]
        metadata = old["metadata"] | {"annotations": {"snug.vpa/state": state["value"]}}
        self.checkpoints[name] = old | {"metadata": metadata, "status": status["value"]}


Asked = namedtuple("Asked", "method path headers form body")


class Front(ThreadingHTTPServer):
    """Answers with what `script` gives for a request: a status and a body, or None to hang."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.asked = []
        self.script = lambda _: (200, EMPTY)
        self.reply_headers = {}
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode() or url.query
        asked = Asked(self.command, url.path, self.headers, dict(parse_qsl(body)), body)
        self.server.asked.append(asked)
        if (answer := self.server.script(asked)) is None:
            self.server.closing.wait()
            return
        status, reply = answer
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for header in (self.server.reply_headers | {"Content-Length": str(len(data))}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def passing_on(prometheus):
    return lambda asked: prometheus.endpoint.request(f"{asked.path}?{asked.body}")
