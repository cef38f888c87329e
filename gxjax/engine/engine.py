"""Map, fold, scan and iterate over blocks.

Blocks are dealt to lanes, and lanes to devices. Each lane is a thread that reads its own block
and runs the kernel on it, so reading overlaps computing. Results are taken in block order whatever
finishes first. They therefore do not depend on the number of devices, and a pass is fully
described by the next block's index and the state so far, which is all a checkpoint needs.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from gxjax.data.scratch import Scratch, gather
from gxjax.data.values import Values
from gxjax.engine.blocks import Blocks, plan_blocks, too_little_memory
from gxjax.engine.cache import compilation_cached
from gxjax.engine.devices import choose_devices, count_lanes, describe_devices
from gxjax.engine.progress import tracked

T = TypeVar("T")
State = TypeVar("State")


@dataclass(frozen=True)
class Engine:
    """Kernels are called as `kernel(*block, *shared)`, with the same `shared` for every block."""

    devices: list[Any]
    memory: int

    @property
    def description(self) -> str:
        return describe_devices(self.devices)

    @property
    def lanes(self) -> int:
        return count_lanes(self.devices)

    @property
    def on_gpu(self) -> bool:
        return self.devices[0].platform == "gpu"

    def blocks(
        self,
        *arrays: Values,
        work_per_row: int = 0,
        most_rows: int = 2**16,
        on_host: bool = False,
        reused: bool = False,
    ) -> Blocks:
        """`work_per_row` is the kernel's working space in bytes. `on_host` kernels use NumPy.

        Blocks that are `reused` by several passes stay on their devices if they fit.
        """
        return plan_blocks(
            arrays,
            memory=self.memory,
            lanes=self.lanes,
            work_per_row=work_per_row,
            most_rows=most_rows,
            on_host=on_host,
            reused=reused,
        )

    def host_blocks(self, values: Values) -> Blocks:
        """Blocks for a NumPy pass, small enough that its temporary copies stay in the cache."""
        row_bytes = 8 * values.shape[1]
        most_rows = max(2**21 // row_bytes, 8)
        return self.blocks(values, work_per_row=3 * row_bytes, most_rows=most_rows, on_host=True)

    def holding(self, n_bytes: int) -> "Engine":
        """An engine with what is left of the budget once `n_bytes` are set aside."""
        if n_bytes > 0.8 * self.memory:
            raise too_little_memory(2 * n_bytes)
        return replace(self, memory=self.memory - n_bytes)

    def gather(self, values: Values, rows: NDArray[np.intp]) -> Values:
        """Rows in a new order, in memory if they fit half the budget and otherwise on disk."""
        return gather(values, rows, self.memory // 2)

    def map(self, kernel: Callable[..., T], blocks: Blocks, *shared: Any, label: str) -> T:
        """For kernels whose results have a row for each row of the block. Gives NumPy arrays."""
        results = self._results(kernel, blocks, shared, label)
        return _joined([jax.device_get(result) for result in results], blocks.n_rows)

    def derive(
        self, kernel: Callable[..., Any], blocks: Blocks, *shared: Any, label: str
    ) -> Values:
        """`map` for a result of the input's shape, which goes to disk if it is large."""
        source = blocks.arrays[0]
        if math.prod(source.shape) * source.dtype.itemsize <= self.memory // 8:
            return self.map(kernel, blocks, *shared, label=label)
        derived = Scratch(source.shape[1], source.dtype)
        for rows in self._results(kernel, blocks, shared, label):
            derived.append(np.asarray(rows)[: blocks.n_rows - derived.shape[0]])
        return derived

    def fold(
        self,
        summarise: Callable[..., State],
        merge: Callable[[State, State], State],
        blocks: Blocks,
        *shared: Any,
        label: str,
        start: State | None = None,
        hint: Callable[[State], Any] | None = None,
    ) -> State:
        """Merge the summaries of all blocks. Rows of zeros must add nothing to a summary.

        With `hint`, a kernel's last argument comes from the state merged so far. It may use that
        to skip work, but not to change the answer.
        """
        state: Any = start
        latest = (lambda: (hint(state),)) if hint else tuple
        for summary in self._results(summarise, blocks, shared, label, latest):
            summary = summary if blocks.on_host else jax.device_put(summary, self.devices[0])
            state = summary if state is None else merge(state, summary)
        return state

    def scan(
        self,
        step: Callable[..., tuple[State, T]],
        state: State,
        blocks: Blocks,
        *shared: Any,
        label: str,
    ) -> tuple[State, T]:
        """For kernels that need the blocks in order: `step(state, *block, *shared)`."""
        state, shared = jax.device_put((state, shared), self.devices[0])
        loaded = self._in_order(lambda index, _: blocks.load(index, self.devices[0]), blocks)
        results = []
        for block in tracked(loaded, len(blocks), label, warm_up=2):
            state, result = step(state, *block, *shared)
            results.append(jax.device_get(result))
        return state, _joined(results, blocks.n_rows)

    def iterate(
        self,
        summarise: Callable[..., T],
        merge: Callable[[T, T], T],
        update: Callable[[T, State], State],
        state: State,
        blocks: Blocks,
        *shared: Any,
        until: Callable[[State], bool],
        label: str,
    ) -> State:
        """Fold `summarise(*block, state, *shared)` and update the state from it, repeatedly."""
        state = jax.device_put(state, self.devices[0])
        while not until(state):
            state = update(self.fold(summarise, merge, blocks, state, *shared, label=label), state)
        return state

    def _results(
        self,
        kernel: Callable[..., T],
        blocks: Blocks,
        shared: tuple[Any, ...],
        label: str,
        latest: Callable[[], tuple[Any, ...]] = tuple,
    ) -> Iterator[T]:
        def place(values: tuple[Any, ...], device: Any) -> tuple[Any, ...]:
            return values if blocks.on_host else jax.device_put(values, device)

        copies = {device: place(shared, device) for device in self.devices[: len(blocks)]}

        def run(index: int, device: Any) -> T:
            block = blocks.load(index, device)
            return jax.block_until_ready(kernel(*block, *copies[device], *place(latest(), device)))

        return tracked(self._in_order(run, blocks), len(blocks), label, warm_up=blocks.lanes)

    def _in_order(self, task: Callable[[int, Any], T], blocks: Blocks) -> Iterator[T]:
        def in_lane(index: int) -> T:
            device = self.devices[index % len(self.devices)]
            with _working_on(device):
                return task(index, device)

        pool = ThreadPoolExecutor(blocks.lanes, thread_name_prefix="gxjax-lane")
        try:
            submitted = (pool.submit(in_lane, index) for index in range(len(blocks)))
            # A short queue keeps the lanes busy while bounding what waits in memory.
            waiting = collections.deque(itertools.islice(submitted, 2 * blocks.lanes))
            while waiting:
                yield waiting.popleft().result()
                waiting.extend(itertools.islice(submitted, 1))
        finally:
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def start_engine(device: str, memory: int) -> Iterator[Engine]:
    """Inside, float64 is enabled and compiled kernels are cached. Outside, nothing has changed."""
    devices = choose_devices(device)
    with compilation_cached(), _working_on(devices[0]):
        yield Engine(devices, memory)


@contextlib.contextmanager
def _working_on(device: Any) -> Iterator[None]:
    """These settings are local to a thread, so every lane enters them for itself."""
    with jax.enable_x64(True), jax.default_device(device):
        yield


def _joined(results: list[T], n_rows: int) -> T:
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:n_rows], *results)
