"""A large page that is compressed once, although a line near its top differs for each request."""

import struct
import zlib

# Deflate, with no name and no time.
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"


class Spliced:
    def __init__(self, page: bytes, slot: bytes) -> None:
        self._head, self._tail = page.split(slot, 1)
        self._deflated_tail = zlib.compress(self._tail, wbits=-zlib.MAX_WBITS)

    def plain(self, insert: bytes) -> bytes:
        return self._head + insert + self._tail

    def gzipped(self, insert: bytes) -> bytes:
        """One deflate stream, since browsers stop at the end of a gzip file's first member."""
        head, deflate = self._head + insert, zlib.compressobj(wbits=-zlib.MAX_WBITS)
        # This flush ends on a whole byte and leaves the stream open, so the tail's blocks follow.
        start = deflate.compress(head) + deflate.flush(zlib.Z_FULL_FLUSH)
        check = zlib.crc32(self._tail, zlib.crc32(head))
        trailer = struct.pack("<II", check, len(head) + len(self._tail))
        return _GZIP_HEADER + start + self._deflated_tail + trailer
