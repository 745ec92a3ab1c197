"""Builds deploy/Dockerfile inside the virtual machine, and hands the image to containerd."""

import shutil
from pathlib import Path

from tests.image import base
from tests.vm import disk
from tests.vm.machine import Machine
from vpa.sandbox import SandboxError, programs

REPOSITORY, TAG = "snug.test/snug", "1"
# Where the guest has what `write_inputs` wrote.
INPUTS = "/inputs"

_TIMEOUT_SECONDS = 3600


def machine_disk() -> Path:
    return disk.build("buildah")


def fetch() -> None:
    """All that needs the network, which the tests do not have."""
    _kube_proxy()
    machine_disk()
    base.build()


def write_inputs(scratch: Path) -> Path:
    """A file system with the source as it is now, the base image and kube-proxy."""
    folder, drive = scratch / "inputs", scratch / "inputs.ext4"
    # Hidden folders such as .venv are only too large. To choose is left to .dockerignore.
    shutil.copytree(
        base.PROJECT, folder / "source", symlinks=True, ignore=shutil.ignore_patterns(".*")
    )
    shutil.copy(base.PROJECT / ".dockerignore", folder / "source")
    shutil.copy(base.build(), folder / "base.tar")
    shutil.copy(_kube_proxy(), folder)
    disk.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", folder, drive, "4G")
    shutil.rmtree(folder)
    return drive


def mount_inputs(machine: Machine) -> None:
    machine.run(f"mkdir -p {INPUTS} /tmp /var/tmp\nmount -t ext4 -o ro /dev/vdb {INPUTS}")


def build_image(machine: Machine) -> None:
    image = f"{REPOSITORY}:{TAG}"
    buildah = "buildah --storage-driver=overlay"
    for step in (
        f"{buildah} pull oci-archive:{INPUTS}/base.tar",
        # With two jobs, one stage compiles Python while the other installs Snug.
        f"{buildah} build --isolation=chroot --pull-never --jobs=2 --build-arg BASE={base.NAME} "
        f"-f deploy/Dockerfile -t {image} .",
        # This kind of archive is not compressed, which would take minutes here.
        f"{buildah} push {image} docker-archive:/tmp/image.tar:{image}",
        "ctr -n k8s.io images import /tmp/image.tar",
    ):
        machine.run(f"cd {INPUTS}/source && {step}", timeout=_TIMEOUT_SECONDS)


def _kube_proxy() -> Path:
    api_server = programs.find("kube-apiserver")
    if not (path := api_server.with_name("kube-proxy")).exists():
        raise SandboxError(f"there is no kube-proxy beside {api_server}")
    return path
