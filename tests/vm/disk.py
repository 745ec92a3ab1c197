"""The virtual machine's kernel, initrd and disk, made from Debian's packages and kept in a cache.

Packages are only unpacked. Nothing is mounted, and none of their scripts runs on this machine.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.vm.images import archive, write_image
from vpa.sandbox import SandboxError, programs
from vpa.sandbox.processes import tail

WORKLOAD_IMAGE = "snug.test/workload:1"

_HERE = Path(__file__).parent
_GUEST = _HERE / "guest"
_PACKAGES = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "linux-image-cloud-amd64",
    "mount",
    "runc",
)
# In the order in which they depend on each other.
_BOOT_MODULES = (
    "virtio_ring",
    "virtio",
    "virtio_pci_modern_dev",
    "virtio_pci_legacy_dev",
    "virtio_pci",
    "virtio_blk",
)
_COPIES = {
    "init.sh": "init",
    "containerd.toml": "etc/containerd/config.toml",
    "cni.conflist": "etc/cni/net.d/pods.conflist",
    "kubelet.yaml": "etc/kubelet.yaml",
}
# What the packages' scripts would have written.
_TEXTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/resolv.conf": "",
    "etc/machine-id": "5" * 32 + "\n",
}


def build(*more_packages: str) -> Path:
    """A folder with `kernel`, `initrd` and `disk`. It is built again when its sources change."""
    kubelet = programs.find("kube-apiserver").with_name("kubelet")
    if not kubelet.exists():
        raise SandboxError(f"there is no kubelet beside {kubelet.with_name('kube-apiserver')}")
    sources = sorted([*_GUEST.iterdir(), Path(__file__), _HERE / "images.py"])
    digest = hashlib.sha256(b"".join(each.read_bytes() for each in [*sources, kubelet]))
    digest.update(" ".join(more_packages).encode())
    built = programs.cache_directory() / f"vm-{digest.hexdigest()[:12]}"
    if built.exists():
        return built
    print(f"Building the virtual machine into {built} (once)", file=sys.stderr)
    built.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
        root, initrd, out = (Path(scratch) / name for name in ("root", "initrd", "out"))
        unpack(root, *_PACKAGES, *more_packages)
        _furnish(root, kubelet)
        out.mkdir()
        shutil.copy(next(root.glob("boot/vmlinuz-*")), out / "kernel")
        _write_initrd(root, initrd, out / "initrd")
        run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, out / "disk", "8G")
        out.rename(built)
    return built


def unpack(root: Path, *packages: str) -> None:
    """Debian's packages, with all that they depend on."""
    # The check is about scripts that would run as root. This variant runs none.
    options = "--mode=chrootless", "--variant=extract", "--skip=check/chrootless"
    run("mmdebstrap", *options, f"--include={','.join(packages)}", "bookworm", root)


def run(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=cwd)
    if result.returncode:
        raise SandboxError(f"{command[0]} failed:\n{tail(result.stderr)}")
    return result.stdout


def _furnish(root: Path, kubelet: Path) -> None:
    for folder in ("proc", "sys", "run", "root", "var/log", "busybox", "usr/local/bin"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for source, path in _COPIES.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(_GUEST / source, root / path)
    (root / "init").chmod(0o755)
    for path, text in _TEXTS.items():
        (root / path).write_text(text)
    links = {
        f"busybox/{name}": "/bin/busybox" for name in run(root / "bin/busybox", "--list").split()
    }
    links |= {f"usr/sbin/iptables{end}": "xtables-nft-multi" for end in ("", "-save", "-restore")}
    links |= {"bin/sh": "busybox", "var/run": "/run"}
    for path, target in links.items():
        (root / path).unlink(missing_ok=True)
        (root / path).symlink_to(target)
    shutil.copy(kubelet, root / "usr/local/bin")

    program = root / "workload"
    run("gcc", "-static", "-O2", "-Wall", "-Werror", "-o", program, _GUEST / "workload.c")
    layer = archive({"workload": program.read_bytes()})
    write_image(root / "workload.tar", WORKLOAD_IMAGE, layer, {"Entrypoint": ["/workload"]})


def _write_initrd(root: Path, folder: Path, path: Path) -> None:
    for name in ("bin", "dev", "modules", "root"):
        (folder / name).mkdir(parents=True)
    busybox = shutil.copy(root / "bin/busybox", folder / "bin")
    shutil.copy(_GUEST / "initrd.sh", folder / "init")
    (folder / "init").chmod(0o755)
    for number, name in enumerate(_BOOT_MODULES):
        module = next(root.glob(f"lib/modules/**/{name}.ko"))
        shutil.copy(module, folder / "modules" / f"{number}.ko")
    listing = "\n".join(str(each.relative_to(folder)) for each in sorted(folder.rglob("*")))
    run(busybox, "cpio", "-o", "-H", "newc", "-F", path, stdin=listing, cwd=folder)
