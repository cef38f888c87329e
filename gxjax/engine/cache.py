"""JAX's persistent compilation cache, for the length of an analysis."""

import contextlib
import glob
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from gxjax.machine import cache_folder

_MOST_BYTES = 10**9
_UNREADABLE = "Error reading persistent compilation cache entry for '(.*?)': "


@contextlib.contextmanager
def compilation_cached() -> Iterator[None]:
    """Keep compiled kernels on disk, unless the user has a cache; then restore JAX's settings."""
    folder = _writable_folder() if jax.config.values["jax_compilation_cache_dir"] is None else None
    if folder is None:
        yield
        return
    settings = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    before, changed = (
        {name: jax.config.values[name] for name in settings},
        folder.stat().st_mtime_ns,
    )
    _apply(settings)
    try:
        with _unreadable_entries_deleted(folder):
            yield
    finally:
        _apply(before)
        with contextlib.suppress(OSError):  # another run, or the user, may be deleting too
            if folder.stat().st_mtime_ns != changed:
                _evict(folder)


def _apply(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads these settings only once


@contextlib.contextmanager
def _unreadable_entries_deleted(folder: Path) -> Iterator[None]:
    """JAX warns of an entry that a kill cut off, and compiles anew, but never replaces a file.

    The warning names only the function, so its entries for other shapes are deleted too.
    """
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *where: Any) -> None:
        if (found := re.match(_UNREADABLE, str(message))) is None:
            show(message, *where)
            return
        for path in folder.glob(f"{glob.escape(found[1])}-*"):
            with contextlib.suppress(OSError):
                path.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = delete_or_show
        yield


def _evict(folder: Path) -> None:
    """Delete the least recently used entries beyond the limit.

    JAX's own limit would need locks, and would list the folder for every entry that it adds.
    """
    entries = {path: path.stat() for path in folder.glob("*-cache")}
    excess = sum(entry.st_size for entry in entries.values()) - _MOST_BYTES
    for path in sorted(entries, key=lambda path: entries[path].st_atime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= entries[path].st_size


def _writable_folder() -> Path | None:
    try:
        folder = cache_folder()
        # Entries are machine code, so nobody else may write here.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
