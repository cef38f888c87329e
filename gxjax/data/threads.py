"""The threads that parse, inflate and deflate."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gxjax.machine import count_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_N_THREADS = min(count_cores(), 16)
_THREADS = ThreadPoolExecutor(_N_THREADS, thread_name_prefix="gxjax-data")


def in_order(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`, on every core, and only a few items ahead of its consumer."""
    started: deque[Future[Outcome]] = deque()
    for item in items:
        started.append(_THREADS.submit(work, item))
        if len(started) > 2 * _N_THREADS:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()
