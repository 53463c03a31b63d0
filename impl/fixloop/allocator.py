"""Keeping the memory that one brief run frees for the next."""

import numpy as np

_LARGEST_KEPT_BYTES = 30 << 20  # glibc adapts to blocks of up to 32 MiB


def keep_freed_memory() -> None:
    """By default glibc gives a run's arrays back, and the next run faults them in page by page.

    It stops doing so for blocks as large as any that was freed (mallopt(3), M_MMAP_THRESHOLD).
    This one is never touched, so it costs nothing on any system.
    """
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)
