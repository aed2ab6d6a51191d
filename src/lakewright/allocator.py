"""Fresh pages are dear, and a load asks for gigabytes of them in blocks of a few megabytes."""

import os
import sys

_MALLOC_OPTIONS = {-1: 64 << 20, -2: 64 << 20, -3: 32 << 20}
"""glibc's trim threshold, top pad and mmap threshold."""


def keep_freed_pages() -> None:
    """Have Arrow allocate through glibc, and glibc keep what is freed for the next block.

    Does nothing in a process that has Arrow already, or whose owner has chosen an allocator for it.
    """
    if sys.platform != "linux" or "pyarrow" in sys.modules or "ARROW_DEFAULT_MEMORY_POOL" in os.environ:
        return
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)
