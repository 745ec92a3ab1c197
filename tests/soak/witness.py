"""What Snug has done, by the API server's audit log, and what became of the pods."""

import json
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from vpa.kube import kinds
from vpa.kube.reflector import Cache
from vpa.kube.wire.pod import decode_pod

ACCOUNTS = "system:serviceaccounts:snug"


@dataclass(frozen=True)
class Request:
    at: float
    program: str
    # With its subresource, as in pods/eviction.
    resource: str
    name: str
    body: dict
    code: int
    writes: bool
    denied: bool

    @property
    def done(self):
        return self.writes and self.code < 300

    def __str__(self):
        return f"{clock(self.at)} {self.program} {self.resource} {self.name}"


def clock(at):
    return time.strftime("%H:%M:%S", time.gmtime(at))


class Audit:
    def __init__(self, folder):
        policy, self._log = folder / "audit-policy.json", folder / "audit.log"
        rules = [
            {"level": "Request", "userGroups": [ACCOUNTS], "verbs": ["create", "patch"]},
            {"level": "Metadata", "userGroups": [ACCOUNTS]},
        ]
        head = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}
        omitted = ["RequestReceived", "ResponseStarted"]
        policy.write_text(json.dumps(head | {"omitStages": omitted, "rules": rules}))
        self._log.write_text("")
        self.flags = (
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._log}",
            "--audit-log-maxsize=100000",
        )
        self._requests, self._offset = [], 0

    def since(self, at=0):
        with self._log.open("rb") as log:
            log.seek(self._offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        self._requests += [_request(json.loads(line)) for line in lines]
        return [each for each in self._requests if each.at >= at]


def _request(entry):
    about, body = entry.get("objectRef", {}), entry.get("requestObject")
    body = body if isinstance(body, dict) else {}
    resource = "/".join(about[part] for part in ("resource", "subresource") if part in about)
    asks = "dryRun" in entry["requestURI"] or "dryRun" in body.get("deleteOptions", {})
    asks = asks or resource.endswith("reviews")
    return Request(
        at=datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp(),
        program=entry["user"]["username"].rpartition(":snug-")[2],
        resource=resource,
        name=about.get("name", ""),
        body=body,
        code=entry.get("responseStatus", {}).get("code", 500),
        writes=entry["verb"] not in ("get", "list", "watch") and not asks,
        denied=entry.get("annotations", {}).get("authorization.k8s.io/decision") == "forbid",
    )


class Pods:
    """By a watch, since polling would miss a dip that lasts a moment."""

    def __init__(self, client):
        self.cache = Cache(client, kinds.POD, decode_pod)
        self.cache.listen(self._on_change)
        self._live = defaultdict(dict)
        # By workload, the last pod to stop being Ready, and when.
        self._lost = {}
        # By UID, each pod that was deleted as the last Ready one of several, and the one before it.
        self.last_ready = {}

    def of(self, workload):
        return sorted(self._live[workload.name].copy().values(), key=lambda pod: pod.name)

    def _on_change(self, old, new):
        pod = new or old
        name, gone = pod.labels["app"], not (new and new.live)
        live = self._live[name]
        before = live.pop(old.uid, None) if old else None
        if not gone:
            live[pod.uid] = pod
        if before and before.ready and (gone or not pod.ready):
            if gone and not any(each.ready for each in live.values()):
                uid, at = self._lost.get(name, ("", 0))
                self.last_ready[pod.uid] = name, uid, time.time() - at
            self._lost[name] = pod.uid, time.time()
