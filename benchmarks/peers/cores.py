"""Giving a peer every core: one single-threaded worker on each."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from threadpoolctl import threadpool_limits

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def on_threads(function, items):
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, items))


def on_processes(function, items):
    """The workers outlive the call, so only the first call pays for starting them."""
    return list(_workers().map(functools.partial(_single_threaded, function), items))


@functools.cache
def _workers():
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"))


def _single_threaded(function, item):
    with threadpool_limits(1):
        return function(item)
