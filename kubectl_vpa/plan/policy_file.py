"""Reading AutoscalingPolicies from a manifest, as strictly as `kubectl apply` would."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from importlib.resources import files
from typing import Any, BinaryIO, NamedTuple

import fastjsonschema
import msgspec
import yaml

from recommender.policies.plan import mistake_in
from vpa.kube.kinds import POLICY
from vpa.kube.wire.policy import decode_policy
from vpa.model.budgets import parse_budgets
from vpa.model.policy import Policy
from vpa.model.settings import DEFAULT_SETTINGS, override
from vpa.runtime.errors import FatalError

_DRAFT_4 = "http://json-schema.org/draft-04/schema#"


class Manifests(NamedTuple):
    policies: list[Policy]
    # The kinds of the other objects.
    passed_over: list[str]


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Two manifests without a `---` between them would pass for the second alone."""
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"line {line}: {key.value} is given twice; is a `---` missing?")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_policies(streams: Iterable[BinaryIO]) -> Manifests:
    found = [_read(each, getattr(each, "name", "<stdin>")) for each in streams]
    policies = [policy for each in found for policy in each.policies]
    for name, times in Counter(each.name for each in policies).items():
        if times > 1:
            raise FatalError(f"-f has the {POLICY.name} {name} {times} times")
    return Manifests(policies, sorted({kind for each in found for kind in each.passed_over}))


def _read(stream: BinaryIO, name: str) -> Manifests:
    policies, others = [], []
    try:
        for each in _objects(list(yaml.load_all(stream.read(), _Loader))):
            if each["kind"].lower() == POLICY.name.lower():
                policies.append(_policy(each))
            else:
                others.append(each["kind"])
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise FatalError(f"{name} is not YAML: {line}{error.problem}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise FatalError(f"{name}: {error}") from None
    if not policies:
        only = f", only {', '.join(dict.fromkeys(others))}" if others else ""
        raise FatalError(f"{name} has no {POLICY.name}{only}")
    return Manifests(policies, others)


def _objects(documents: list[Any]) -> Iterator[dict[str, Any]]:
    """`kubectl get -o yaml` wraps several in a List."""
    for each in (each for each in documents if each is not None):
        if not (isinstance(each, dict) and isinstance(each.get("kind"), str)):
            raise ValueError("a document has no `kind`, so it is no Kubernetes object")
        if each["kind"].endswith("List") and "items" in each:
            yield from _objects(each["items"] or [])
        else:
            yield each


def _policy(manifest: dict[str, Any]) -> Policy:
    metadata = manifest.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    if not (name and isinstance(name, str)):
        raise ValueError(f"an {POLICY.name} has no metadata.name")
    try:
        if (manifest.get("apiVersion"), manifest["kind"]) != (POLICY.api_version, POLICY.name):
            raise ValueError(f"it must have apiVersion {POLICY.api_version}, kind {POLICY.name}")
        applied = _without_nulls(manifest | {"metadata": {"name": name}, "status": None})
        _check_schema(applied)
        policy = decode_policy(msgspec.json.encode(applied))
        parse_budgets(override(DEFAULT_SETTINGS, policy.settings).disruption_budgets)
        if mistake := mistake_in(policy):
            raise ValueError(mistake)
        for term in (*policy.namespaces.requirements, *policy.workloads.requirements):
            if bool(term.values) != (term.operator in ("In", "NotIn")):
                needs = "takes no" if term.values else "needs"
                raise ValueError(f"the operator {term.operator} on {term.key} {needs} values")
    except ValueError as error:
        raise ValueError(f"{POLICY.name} {name}: {error}") from None
    return policy


def _without_nulls(value: Any) -> Any:
    """The API server drops a field that is null."""
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _check_schema(manifest: dict[str, Any]) -> None:
    """By our own CRD. A dry run on the server would need the right to write policies."""
    crd = files("vpa.sandbox").joinpath("crds", f"{POLICY.plural}.yaml").read_bytes()
    schema = yaml.load(crd, _Loader)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    try:
        fastjsonschema.validate(
            {"$schema": _DRAFT_4, **_closed(schema)}, manifest, use_default=False, use_formats=False
        )
    except fastjsonschema.JsonSchemaValueException as error:
        where = str(error.name).removeprefix("data").removeprefix(".") or "it"
        if error.rule == "additionalProperties":
            known = error.definition["properties"]
            unknown = min(error.value.keys() - known)
            raise ValueError(f"{where} has no field {unknown}; it has {', '.join(known)}") from None
        unquoted = isinstance(error.value, bool) and error.rule == "type"
        hint = '; in YAML, such as "Off" and "true" need their quotes' if unquoted else ""
        raise ValueError(f"{where}{error.message.removeprefix(str(error.name))}{hint}") from None


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """Kubernetes allows no field that a schema does not list, unlike JSON Schema."""
    if "items" in schema:
        return schema | {"items": _closed(schema["items"])}
    if "properties" not in schema:
        return schema
    listed = {name: _closed(each) for name, each in schema["properties"].items()}
    return schema | {"properties": listed, "additionalProperties": False}
