"""Container images, written by hand since there is no registry."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_MEDIA = "application/vnd.oci.image"


def write_image(path: Path, name: str, layer: bytes, config: Mapping[str, Any]) -> None:
    """An OCI archive of one layer, which is an uncompressed tar file."""
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def store(kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    stored = store("layer.v1.tar", layer)
    image = {
        "architecture": "amd64",
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [stored["digest"]]},
        "history": [{"created_by": "hand"}],  # A builder wants an entry for each layer.
    }
    described = store("config.v1+json", json.dumps(image).encode())
    manifest = {"schemaVersion": 2, "config": described, "layers": [stored]}
    entry = store("manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {"org.opencontainers.image.ref.name": name}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    path.write_bytes(archive(files))


def archive(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
