"""A stand-in for the Dockerfile's base image: Debian's Python, and the wheels that Snug needs."""

import hashlib
import io
import shutil
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from tests.vm import disk, images
from vpa.sandbox import programs

NAME = "snug.test/python:1"
PROJECT = Path(__file__).parents[2]

_VERSION = "3.11"
_GLIBC_MINOR = 36
_PACKAGES = ("coreutils", "dash", "libstdc++6", f"python{_VERSION}-venv")
_TEXTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/pip.conf": "[global]\nno-index = true\nfind-links = /wheels\n",
}


def build() -> Path:
    """An OCI archive. It is built again when the requirements or their pins change."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    requirements = project["build-system"]["requires"] + project["project"]["dependencies"]
    sources = [PROJECT / "constraints.txt", Path(__file__), Path(images.__file__)]
    digest = hashlib.sha256(b"".join(each.read_bytes() for each in sources))
    digest.update(" ".join(requirements).encode())
    built = programs.cache_directory() / f"base-{digest.hexdigest()[:12]}.tar"
    if built.exists():
        return built
    print(f"Building the base image into {built} (once)", file=sys.stderr)
    built.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
        root, out = Path(scratch) / "root", Path(scratch) / "out"
        disk.unpack(root, *_PACKAGES)
        _furnish(root)
        _download(requirements, root / "wheels")
        config = {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"]}
        images.write_image(out, NAME, _layer(root), config)
        out.rename(built)
    return built


def _furnish(root: Path) -> None:
    # Every byte is hashed several times over by an emulated processor.
    for folder in ("dev", "var", "usr/share/doc", "usr/share/locale", "usr/share/man"):
        shutil.rmtree(root / folder, ignore_errors=True)
    # The real base has Python in /usr/local, and that is where the Dockerfile compiles it.
    python = f"python{_VERSION}"
    for folder in ("bin", "lib"):
        (root / "usr/local" / folder).mkdir(parents=True, exist_ok=True)
        (root / "usr" / folder / python).rename(root / "usr/local" / folder / python)
    (root / "usr/local/bin/python").symlink_to(python)
    for path, text in _TEXTS.items():
        (root / path).write_text(text)
    (root / "tmp").mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)


def _download(requirements: list[str], folder: Path) -> None:
    # For the image's Python and C library, which need not be those of this machine.
    platforms = ["manylinux2014", *(f"manylinux_2_{n}" for n in range(_GLIBC_MINOR, 4, -1))]
    options = [
        f"--dest={folder}",
        f"--constraint={PROJECT / 'constraints.txt'}",
        "--only-binary=:all:",
        f"--python-version={_VERSION}",
        *(f"--platform={each}_x86_64" for each in platforms),
    ]
    disk.run(sys.executable, "-m", "pip", "download", *options, *requirements)


def _layer(root: Path) -> bytes:
    def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for each in sorted(root.iterdir()):
            tar.add(each, each.name, filter=owned_by_root)
    return buffer.getvalue()
