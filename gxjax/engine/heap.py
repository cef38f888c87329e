"""Handing freed memory back to the system."""

import ctypes
import sys

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed, which over many passes comes to hundreds of MB."""
    if _TRIM is not None:
        _TRIM(0)
