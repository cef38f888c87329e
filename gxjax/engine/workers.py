"""Threads that each read a block and run a kernel on it, so that reading overlaps computing."""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

import jax

from gxjax.machine import outcomes

T = TypeVar("T")

_worker = threading.local()


def in_workers(
    task: Callable[[int, Any], T], placed: Iterable[tuple[int, Any]], workers: int
) -> Iterator[T]:
    """Run `task(index, device)` for each pair. Results keep their order whatever finishes first."""
    abandoned = threading.Event()

    def in_worker(index: int, device: Any) -> T:
        _worker.abandoned = abandoned
        with working_on(device):
            return task(index, device)

    pool = ThreadPoolExecutor(workers, thread_name_prefix="gxjax-worker")
    try:
        yield from outcomes((pool.submit(in_worker, *pair) for pair in placed), ahead=2 * workers)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """For a long task in a worker, which an interrupt or an error would otherwise wait for."""
    if _worker.abandoned.is_set():
        raise CancelledError


@contextlib.contextmanager
def working_on(device: Any) -> Iterator[None]:
    """These settings are local to a thread, so every worker enters them for itself."""
    with jax.enable_x64(True), jax.default_device(device):
        yield


_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed, which over many passes comes to hundreds of MB."""
    if _TRIM is not None:
        _TRIM(0)
