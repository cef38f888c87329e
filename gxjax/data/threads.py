"""The threads that parse, inflate and deflate."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gxjax.machine import count_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_N_THREADS = min(count_cores(), 16)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(_N_THREADS, thread_name_prefix=f"gxjax-data-{process}")


def in_order(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`, on every core, and only a few items ahead of its consumer."""
    pool = _pool(os.getpid())
    return outcomes((pool.submit(work, item) for item in items), ahead=2 * _N_THREADS + 1)


def outcomes(started: Iterator[Future[Outcome]], ahead: int) -> Iterator[Outcome]:
    """Drawing from `started` starts a task. A short queue keeps threads busy in bounded memory."""
    waiting = deque(itertools.islice(started, ahead))
    while waiting:
        yield waiting.popleft().result()
        waiting.extend(itertools.islice(started, 1))
