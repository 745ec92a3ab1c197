"""What a person means by `deployment/web`, `deploy/web` or `web`."""

from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import controlling, owner_chain
from vpa.model.reference import Ref
from vpa.runtime.errors import FatalError

_SHORT_NAMES = {
    "cj": "cronjob",
    "deploy": "deployment",
    "ds": "daemonset",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sts": "statefulset",
    "vpa": kinds.VPA.name.lower(),
}
_SUGGESTIONS = 5


def autoscaler_named(cluster: Cluster, text: str) -> Autoscaler:
    """By its own name or its workload's, from filled caches of one namespace."""
    namespace, (word, _, name) = cluster.scope.namespace, text.rpartition("/")
    if (not word or is_kind(word, kinds.VPA.name)) and (
        vpa := cluster.autoscalers.get(namespace, name)
    ):
        return vpa
    found = [
        vpa
        for vpa in cluster.autoscalers
        # A VPA on a Deployment's ReplicaSet speaks for that Deployment too.
        if any(names(text, ref) for ref in owner_chain(vpa.target, cluster))
    ]
    if (
        len(
            targets := {
                f"{vpa.target.kind.lower()}/{vpa.target.name}" for vpa in found if vpa.target
            }
        )
        > 1
    ):
        raise FatalError(f"{text} could be {' or '.join(sorted(targets))}; say which")
    if found:
        return controlling(found) or min(found, key=lambda vpa: vpa.age_order)
    every = sorted(each.name for each in cluster.autoscalers)
    more = ", ..." if len(every) > _SUGGESTIONS else ""
    hint = f"it has {', '.join(every[:_SUGGESTIONS])}{more}" if every else "name another with -n"
    subject = f"for {text}" if word and not is_kind(word, kinds.VPA.name) else name
    raise FatalError(f"there is no VPA {subject} in namespace {namespace}; {hint}")


def names(text: str, workload: Ref) -> bool:
    word, _, name = text.rpartition("/")
    return name == workload.name and (not word or is_kind(word, workload.kind))


def is_kind(word: str, kind: str) -> bool:
    """As kubectl takes it: singular, plural or short, in any case, with or without its group."""
    word = word.partition(".")[0].lower()
    return _SHORT_NAMES.get(word, word) in (kind.lower(), f"{kind.lower()}s", f"{kind.lower()}es")
