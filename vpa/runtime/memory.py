"""How the process manages its memory."""

import ctypes
import gc
import platform

_ALLOCATIONS_A_COLLECTION = 20_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Below a page of a list, and above TLS's buffer for a read, which is allocated again and again.
_LARGE_BYTES = 512 * 2**10


def tune_memory() -> None:
    """Call once, when the program's modules are loaded."""
    # Our records form no cycles, and the modules never go: there is little to look for.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
    if platform.libc_ver()[0] == "glibc":
        # Left to itself it learns to keep blocks of up to 32 MiB after they are freed, such as a
        # pass's usage and outgrown histograms. For 100,000 pods that comes to 50 MiB.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
