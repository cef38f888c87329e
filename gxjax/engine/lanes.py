"""Threads that each read a block and run a kernel on it, so that reading overlaps computing."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def in_order(
    task: Callable[[int, Any], T], placed: Iterable[tuple[int, Any]], lanes: int
) -> Iterator[T]:
    """Run `task(index, device)` for each pair. Results keep their order whatever finishes first."""

    def in_lane(index: int, device: Any) -> T:
        with working_on(device):
            return task(index, device)

    pool = ThreadPoolExecutor(lanes, thread_name_prefix="gxjax-lane")
    try:
        submitted = (pool.submit(in_lane, *pair) for pair in placed)
        # A short queue keeps the lanes busy while bounding what waits in memory.
        waiting = collections.deque(itertools.islice(submitted, 2 * lanes))
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(itertools.islice(submitted, 1))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def working_on(device: Any) -> Iterator[None]:
    """These settings are local to a thread, so every lane enters them for itself."""
    with jax.enable_x64(True), jax.default_device(device):
        yield
