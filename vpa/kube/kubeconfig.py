"""Kubeconfig files, merged and cut down to one context.

Not the kubernetes package's reader: that passes over a file it cannot open, splits the path at
colons, and names an entry in its errors by its whole content, token included.
"""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import yaml

Entry = dict[str, Any]
T = TypeVar("T")

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_SECRET_FILE_KEYS = ("client-key", "tokenFile")
_FILE_KEYS = ("certificate-authority", "client-certificate", *_SECRET_FILE_KEYS)


class BadConfig(Exception):
    """The message quotes nothing that may be secret."""


@dataclass(frozen=True, slots=True)
class Config:
    """The entries that one context of a kubeconfig names."""

    cluster: Entry = field(repr=False)
    user: Entry = field(repr=False)
    namespace: str


class _Impersonation(msgspec.Struct, rename="kebab"):
    user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str] | None] | None = None


def read_kubeconfig(paths: list[Path], context: str | None) -> Config:
    """As kubectl merges them: the first file to set a value or to name an entry wins."""
    files = [(path, content) for path in paths if (content := _parsed(path)) is not None]
    if not files or not all(isinstance(content, dict) for _, content in files):
        raise BadConfig("it is empty, or is not a kubeconfig")
    clusters, users, contexts = (_entries(files, section) for section in _SECTIONS)
    context = context or next(filter(None, (c.get("current-context") for _, c in files)), "")
    if context not in contexts:
        wrong = f"it has no context {context}" if context else "it has no current-context"
        raise BadConfig(f"{wrong} (there are: {', '.join(sorted(map(str, contexts))) or 'none'})")
    chosen = _part(contexts[context], "context")
    if chosen.get("cluster") not in clusters:
        raise BadConfig(f"it lacks the cluster that its context {context} names")
    cluster = _part(clusters[chosen["cluster"]], "cluster")
    if isinstance(cluster.get("insecure-skip-tls-verify"), str):
        raise BadConfig("insecure-skip-tls-verify must be true or false, unquoted")
    user = _part(users[chosen["user"]], "user") if chosen.get("user") in users else {}
    return Config(cluster, user, str(chosen.get("namespace") or "default"))


def impersonation(user: Entry) -> tuple[tuple[str, str], ...]:
    """The headers by which the user acts as another."""
    asked = typed(user, _Impersonation, "user")
    headers = [("Impersonate-Uid", asked.as_uid)] if asked.as_uid else []
    headers += [("Impersonate-Group", group) for group in asked.as_groups or ()]
    for key, values in (asked.as_user_extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", each) for each in values or ()]
    if asked.user:
        headers.append(("Impersonate-User", asked.user))
    elif headers:
        raise BadConfig("as-uid, as-groups and as-user-extra need a user's name under `as`")
    if not all(value.isprintable() for _, value in headers):
        raise BadConfig("whom it impersonates has a line break or another odd character")
    return tuple(headers)


def typed(entry: object, kind: type[T], name: str) -> T:
    try:
        return msgspec.convert(entry, kind)
    except msgspec.ValidationError as error:  # It names the field and the types.
        raise BadConfig(f"its {name} is malformed: {error}") from None


def pem_of(entry: Entry, key: str) -> bytes | None:
    """What an entry holds under `KEY-data`, or else in the file that it names under `KEY`."""
    if data := entry.get(f"{key}-data"):
        return base64.b64decode(data)
    return file_of(entry, key) if entry.get(key) else None


def file_of(entry: Entry, key: str) -> bytes:
    try:
        return Path(entry[key]).read_bytes()
    except OSError as error:
        # People paste the secret itself where its path belongs.
        path = "" if key in _SECRET_FILE_KEYS else f" {entry[key]}"
        raise BadConfig(f"cannot read its {key}{path}: {error.strerror}") from None


def _parsed(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadConfig(f"it is malformed{where}") from None


def _entries(files: list[tuple[Path, Entry]], section: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for path, content in files:
        if not isinstance(listed := content.get(section) or [], list):
            raise BadConfig(f"expected {section} to be a list")
        for entry in listed:
            _anchor(entry.get(_SECTIONS[section]) or {}, path.parent)
            entries.setdefault(entry["name"], entry)
    return entries


def _part(entry: Entry, key: str) -> Entry:
    if not isinstance(part := entry.get(key), dict):
        raise BadConfig(f"Expected key {key} in the entry {entry['name']}")
    return part


def _anchor(entry: Entry, folder: Path) -> None:
    """A relative path starts at the file that holds it, which a merge would forget."""
    for key in _FILE_KEYS:
        if entry.get(key):
            entry[key] = str(folder / entry[key])
    if "/" in (entry.get("exec") or {}).get("command", ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])
