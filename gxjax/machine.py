"""What this machine gives gxjax: its cores, and a place for caches."""

import os
from pathlib import Path


def count_cores() -> int:
    """Those that this process may use, which under a scheduler are not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gxjax"
