"""The one thing that the agents ask of the memory allocator."""

import numpy as np


def keep_freed_memory() -> None:
    """Make glibc reuse the memory of an update's buffers, and not fault it in anew at each update.

    glibc hands large blocks back to the system, but raises its idea of large to any freed block under 32 MB.
    """
    np.empty(30_000_000, np.uint8)
