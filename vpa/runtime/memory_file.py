"""A path for bytes that must not be stored."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_file(content: bytes) -> Iterator[str]:
    """`ssl` loads keys only from paths, and a pod's file system is read-only."""
    with (
        os.fdopen(os.memfd_create("pem"), "w+b")
        if sys.platform == "linux" and hasattr(os, "memfd_create")
        else tempfile.TemporaryFile()
    ) as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
