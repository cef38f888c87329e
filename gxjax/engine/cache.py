"""JAX's persistent compilation cache, for the length of an analysis."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from gxjax.machine import cache_folder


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
    before = {name: jax.config.values[name] for name in settings}
    _apply(settings)
    try:
        yield
    finally:
        _apply(before)


def _apply(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads these settings only once


def _writable_folder() -> Path | None:
    try:
        folder = cache_folder()
        # Entries are machine code, so nobody else may write here.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
