"""What the virtual machine needs of this machine, and the closed network that it runs in."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from tests.vm import disk
from vpa.sandbox import SandboxError, programs

# Each program, and the Debian package that has it.
_PROGRAMS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "gcc": "gcc libc6-dev",
    "unshare": "util-linux",
    "ip": "iproute2",
}


def lacking() -> list[str]:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return [f"Linux on x86_64; this is {platform.system()} on {platform.machine()}"]
    missing = [
        f"{name} (Debian: apt-get install {package})"
        for name, package in _PROGRAMS.items()
        if not shutil.which(name)
    ]
    if not missing:
        tried = subprocess.run(_on_loopback(["true"]), capture_output=True, text=True)
        if tried.returncode:
            return [f"a network namespace of its own ({tried.stderr.strip()})"]
    return missing


def run_tests(arguments: Sequence[str], *, fetch: Callable[[], object] | None = None) -> NoReturn:
    """Download all that is needed, and then become pytest in a network of loopback alone."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"  # Debian leaves these out for all but root.
    if missing := lacking():
        sys.exit("\n  ".join(["This machine cannot run a real node. It lacks:", *missing]))
    try:
        for program in ("prometheus", "helm"):
            programs.find(program)
        disk.build()
        if fetch:
            fetch()
    except SandboxError as error:
        sys.exit(str(error))
    command = _on_loopback([sys.executable, "-m", "pytest", "--real-node", *arguments])
    os.execvp(command[0], command)


def _on_loopback(command: Sequence[str]) -> list[str]:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", *user, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]
