"""Choosing devices, and how many blocks they work on at once."""

import functools
import os
from typing import Any

import jax

from gxjax.errors import InputError
from gxjax.machine import count_cores

_WORKERS_PER_GPU = 2  # one block is read and sent while another is computed


def choose_devices(kind: str) -> list[Any]:
    """All of this process's devices of a kind; for `auto`, of the kind that JAX prefers."""
    if _first_process() != os.getpid():
        raise InputError(
            "This process was forked after an analysis, and JAX's threads do not survive a fork. "
            'Start the workers from multiprocessing.get_context("spawn").'
        )
    # JAX would otherwise claim 75% of a GPU that other jobs may share. It reads this at start-up.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return jax.local_devices(backend=None if kind == "auto" else kind)
    except RuntimeError:
        if kind != "gpu":
            raise
        raise InputError(
            "--device gpu: JAX sees no GPU. With an NVIDIA GPU and driver, "
            'run pip install ".[cuda]" in the gxjax folder.'
        ) from None


@functools.cache
def _first_process() -> int:
    """The id of the process that first asked, which a forked child inherits."""
    return os.getpid()


def count_workers(devices: list[Any]) -> int:
    """XLA spreads only large operations over a CPU's cores, so each core gets blocks of its own."""
    if devices[0].platform == "cpu":
        return max(count_cores(), len(devices))
    return _WORKERS_PER_GPU * len(devices)


def describe_devices(devices: list[Any]) -> str:
    if devices[0].platform == "cpu":
        return f"CPU, {count_cores()} cores"
    return f"GPU, {len(devices)} × {devices[0].device_kind}"
