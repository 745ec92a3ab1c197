"""Finds the programs that the sandbox runs: on PATH, or else installed once from conda-forge.

A version that an environment variable asks for always comes from conda-forge.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from vpa.sandbox.errors import SandboxError
from vpa.sandbox.processes import tail

INSTALLERS = ("micromamba", "mamba", "conda")

KUBERNETES_VARIABLE = "SNUG_KUBERNETES_VERSION"
HELM_VARIABLE = "SNUG_HELM_VERSION"
OLDEST_KUBERNETES = "1.29"
NEWEST_KUBERNETES = "1.34"
HELM_VERSIONS = ("3", "4")

_KUBERNETES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
PROGRAMS = (*_KUBERNETES, "prometheus", "helm")


@dataclass(frozen=True, slots=True)
class Bundle:
    """Programs that come from one place, so that their versions fit together."""

    folder: str
    programs: tuple[str, ...]
    packages: tuple[str, ...]
    # A version was asked for, and those on PATH may be any.
    pinned: bool = False


def find(program: str) -> Path:
    """Return the program's path, installing it first if need be."""
    if program == "kubectl":
        # The first kubectl on PATH may be a vendor's wrapper, or too old for this server.
        sibling = find("kube-apiserver").with_name(program)
        if sibling.exists():
            return sibling
    bundle = _bundle_of(program)
    on_path = {name: Path(path) for name in bundle.programs if (path := shutil.which(name))}
    if len(on_path) == len(bundle.programs) and not bundle.pinned:
        return on_path[program]
    return _installed(bundle) / "bin" / program


def _bundle_of(program: str) -> Bundle:
    if program in _KUBERNETES:
        return _kubernetes(os.environ.get(KUBERNETES_VARIABLE, ""))
    if program == "helm":
        return _helm(os.environ.get(HELM_VARIABLE, ""))
    return Bundle(program, (program,), (program,))


def _kubernetes(asked: str) -> Bundle:
    version = asked or NEWEST_KUBERNETES
    if not re.fullmatch(r"1\.[1-9][0-9]", version) or version < OLDEST_KUBERNETES:
        raise SandboxError(
            f"{KUBERNETES_VARIABLE} is {asked!r}; give a minor version from {OLDEST_KUBERNETES} "
            f"on, such as {NEWEST_KUBERNETES}"
        )
    packages = ("etcd", f"kubernetes-server={version}", f"kubernetes-client={version}")
    return Bundle(f"kubernetes-{version}", _KUBERNETES, packages, pinned=bool(asked))


def _helm(asked: str) -> Bundle:
    if not asked:
        return Bundle("helm", ("helm",), ("kubernetes-helm",))
    if asked not in HELM_VERSIONS:
        raise SandboxError(f"{HELM_VARIABLE} is {asked!r}; give {' or '.join(HELM_VERSIONS)}")
    return Bundle(f"helm-{asked}", ("helm",), (f"kubernetes-helm={asked}",), pinned=True)


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "snug"


def _installed(bundle: Bundle) -> Path:
    cache = cache_directory()
    prefix = cache / bundle.folder
    # A conda environment cannot be moved into place, so a marker tells a finished one.
    marker = prefix / ".complete"
    if marker.exists():
        return prefix
    installer = _installer(bundle)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f"{bundle.folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install(bundle, prefix, installer, lock.fileno())
                marker.touch()
    except OSError as error:
        raise SandboxError(
            f"cannot install into {prefix}: {error}; set XDG_CACHE_HOME to a writable folder"
        ) from error
    return prefix


def _installer(bundle: Bundle) -> str:
    for name in INSTALLERS:
        if path := shutil.which(name):
            return path
    if bundle.pinned:
        raise SandboxError(f"install micromamba, mamba or conda, to fetch {bundle.folder}")
    missing = ", ".join(name for name in bundle.programs if not shutil.which(name))
    raise SandboxError(
        f"the sandbox needs {missing} on PATH; or install micromamba, mamba or conda, "
        "and it fetches what it needs from conda-forge"
    )


def _install(bundle: Bundle, prefix: Path, installer: str, lock: int) -> None:
    packages = ", ".join(bundle.packages)
    print(f"Installing {packages} from conda-forge into {prefix} (once)", file=sys.stderr)
    command = [installer, "create", "--yes", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *bundle.packages]
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        # An installer that outlives this process keeps the lock until it is done.
        pass_fds=[lock],
    )
    if result.returncode or not all((prefix / "bin" / name).exists() for name in bundle.programs):
        raise SandboxError(f"{installer} could not install {packages}:\n{tail(result.stdout)}")
