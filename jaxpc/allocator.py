"""Keep freed memory in the process.

XLA's CPU runtime allocates a step's whole workspace anew on every call. glibc hands blocks of that
size straight back to the kernel, which then faults every page in again.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from malloc.h


def keep_freed_memory() -> None:
    """Affects the whole process, so only the commands call it. It must run before threads start."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)  # threads' own arenas cannot hold more than 64 MB in one piece
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
