"""Running the search for one class on the engine, and ranking what it finds."""

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Int32
from numpy.typing import NDArray

from gxjax.analyses.strong_sets.classes import Target, sample_weights
from gxjax.analyses.strong_sets.workload import Workload
from gxjax.engine import Engine
from gxjax.methods.strong_sets.bricks import grid_for, sets_per_step
from gxjax.methods.strong_sets.problem import SHARP_SIGMA, Search, prepare_search
from gxjax.methods.strong_sets.ranking import Bar, BestSets, Sets, bar_of, merge_sets, no_sets
from gxjax.methods.strong_sets.screen import bytes_per_set
from gxjax.methods.strong_sets.search import best_by_size, is_exhaustive
from gxjax.methods.strong_sets.sweep import sweep
from gxjax.options.strong_sets import StrongSetsOptions

N_STRONG = 10
_MOST_STEPS_PER_BLOCK = 256


def affordable_step(wanted: int, n_samples: int, engine: Engine) -> int:
    """The sets in a step: a power of two, so that few programs are compiled."""
    affordable = max(engine.memory // (2 * bytes_per_set(n_samples) * engine.workers), 1)
    return min(wanted, 1 << affordable.bit_length() - 1)


def list_sets(
    x: NDArray[np.float64],
    target: Target,
    load: Workload,
    options: StrongSetsOptions,
    engine: Engine,
) -> pd.DataFrame:
    """For each size, both lists and the strong sets, by rising error. `members` are rows of `x`."""
    weights = sample_weights(target.labels, options.as_published)
    sharp = options.sigma < SHARP_SIGMA
    search = prepare_search(x, target.labels, options.sigma, weights, load.forced, sharp)

    def length(size: int) -> int:
        deep = size > 1 and is_exhaustive(size, load.forced) and not options.as_published
        return min(max(options.top, options.depth if deep else 1), load.n_sets(size))

    def swept(size: int, top: int, improvement: bool) -> BestSets:
        label = f"{target.name!r}, {load.n_sets(size):,} sets of {size}"
        return _swept(search, size, top, improvement, load, engine, label)

    found = best_by_size(search, {size: length(size) for size in load.sizes}, True, swept)
    tables = [
        _ranked(jax.device_get(best), options).assign(
            size=size, search="exhaustive" if is_exhaustive(size, load.forced) else "beam"
        )
        for size, best in found.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _swept(
    search: Search,
    size: int,
    top: int,
    improvement: bool,
    load: Workload,
    engine: Engine,
    label: str,
) -> BestSets:
    n_genes, n_samples = load.n_genes, load.n_samples
    # A worker has one core, and so one cache, to itself.
    step_sets = affordable_step(sets_per_step() // (1 if engine.on_gpu else 2), n_samples, engine)
    grid = grid_for(n_genes, size, search.forced > 0, step_sets)
    # Each block fills lists of its own, which in a small search costs more than the screen.
    steps = -(-grid.n_bricks // (grid.per_step * engine.workers))
    stride = grid.per_step * min(steps, _MOST_STEPS_PER_BLOCK)
    starts = np.arange(0, grid.n_bricks, stride)
    spans = np.column_stack([starts, (starts + stride).clip(max=grid.n_bricks)]).astype(np.int32)

    def kernel(span: Int32[Array, "1 2"], search: Search, bar: Bar) -> BestSets:
        return sweep(search, np.asarray(span)[0], bar, grid, top, improvement)

    working_space = load.worker_bytes + bytes_per_set(n_samples) * grid.per_step * grid.brick_sets
    blocks = engine.blocks(spans, work_per_row=working_space, most_rows=1)
    start = jax.device_put(no_sets(top, size, search.sigma.dtype), engine.devices[0])
    return engine.fold(kernel, merge_sets, blocks, search, start=start, hint=bar_of, label=label)


def _ranked(best: BestSets, options: StrongSetsOptions) -> pd.DataFrame:
    """A rank is missing where it is past the end of its list."""
    genes = [f"row_{i}" for i in range(best.by_error.genes.shape[1])]

    def frame(sets: Sets, rank: str) -> pd.DataFrame:
        table = pd.DataFrame(dict(zip(genes, sets.genes.T, strict=True)))
        table = table.assign(error=sets.error, improvement=sets.improvement)
        return table.assign(**{rank: table.index + 1.0}).loc[table["row_0"] >= 0]

    lists = frame(best.by_error, "error_rank"), frame(best.by_improvement, "improvement_rank")
    table = pd.concat(lists).groupby(genes, as_index=False).first()
    ranks = table.loc[:, ["error_rank", "improvement_rank"]].to_numpy()
    worse = ranks.max(1)
    if options.as_published:
        strong = worse <= options.top
    else:
        strong = (np.lexsort((ranks[:, 0], worse)).argsort() < N_STRONG) & ~np.isnan(worse)
    table = table.assign(strong=strong).loc[strong | (ranks <= options.top).any(1)]
    members = list(table.loc[:, genes].itertuples(index=False, name=None))
    return table.drop(columns=genes).assign(members=members).sort_values("error", kind="stable")
