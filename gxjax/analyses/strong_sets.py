"""The `strong-sets` workflow."""

import functools
import math

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int32
from numpy.typing import NDArray

from gxjax.analyses.study import prepare_study
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.columns import classes_of, levels_of
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.methods.strong_sets.ranking import Bar, BestSets, bar_of, merge_sets, no_sets
from gxjax.methods.strong_sets.search import (
    Search,
    best_singles,
    prepare_search,
    sets_per_step,
    sweep,
)
from gxjax.methods.strong_sets.spread import leave_one_out_error
from gxjax.options.strong_sets import StrongSetsOptions

_SMALLEST_CLASS = 3
_BYTES_PER_SET = 40
_MOST_STEPS_PER_BLOCK = 128


@analysis("strong-sets", outputs=("sets",))
def strong_sets(matrix: Matrix, options: StrongSetsOptions, engine: Engine) -> Findings:
    classes = classes_of(matrix.samples, options.label)
    targets = _targets(classes, options)
    study = prepare_study(matrix, engine, take_logs=not options.as_published, gaps_allowed=False)
    rows = study.in_name_order(study.usable)
    sizes = range(1, min(options.size, len(rows)) + 1)
    n_sets = len(targets) * sum(math.comb(len(rows), size) for size in sizes)
    if n_sets > options.most_sets:
        raise InputError(
            f"This search has {n_sets:.2g} sets, past --most-sets {options.most_sets:.2g}. "
            "Narrow it with --size 2, --target or --drop-genes, or raise that limit."
        )
    engine = engine.holding(20 * len(rows) * matrix.shape[1])
    x = engine.gather(study.values, rows)[:]
    if not options.as_published:
        x /= x.std(1, ddof=1, keepdims=True)

    tables = []
    for number, target in enumerate(targets, start=1):
        labels = (classes == target).to_numpy(np.float64)
        weights = (
            None if options.as_published else 1 / np.where(labels, labels.sum(), (1 - labels).sum())
        )
        search = prepare_search(x, labels, options.sigma, weights)
        for size in sizes:
            label = (
                f"Class {number} of {len(targets)}, {math.comb(len(rows), size):,} sets of {size}"
            )
            best = _best_sets(search, size, options.top, engine, label)
            table, members = _listed(best)
            kernel = functools.partial(_leave_one_out, as_published=options.as_published)
            blocks = engine.blocks(members, work_per_row=64 * size * len(labels), most_rows=256)
            loo_error = engine.map(kernel, blocks, x, labels, options.sigma, label="Leaving out")
            names = {f"gene_{i + 1}": study.names[rows[members[:, i]]] for i in range(size)}
            described = {"target": target, "size": size, "sigma": options.sigma, **names}
            tables.append(table.assign(**described, loo_error=loo_error))

    genes = [f"gene_{size}" for size in range(1, options.size + 1)]
    scores = ["sigma", "error", "improvement", "loo_error", "listed_by"]
    sets = pd.concat(tables).reindex(columns=["target", "size", *genes, *scores])
    leaders = sets.loc[sets["size"] == sizes[-1]].drop_duplicates("target")
    headlines = [
        f"Best for {row['target']}: {', '.join(row[genes].dropna())} (error {row['error']:.3g})."
        for _, row in leaders.iterrows()
    ]
    caution = (
        f"These are the best of {n_sets:,} sets, so error and loo_error rank sets but understate "
        "the error on new samples."
    )
    return Findings({"sets": sets}, headlines, [caution, *study.notes])


def _targets(classes: pd.Series, options: StrongSetsOptions) -> list[str]:
    levels = levels_of(classes)
    if options.target is not None and options.target not in levels:
        raise InputError(f"--target {options.target!r} is not one of {some(levels, 12)}.")
    # With two classes, each against the rest is one and the same search.
    targets = [options.target] if options.target else levels[1:] if len(levels) == 2 else levels
    for target in targets:
        inside = int((classes == target).sum())
        if min(inside, len(classes) - inside) < _SMALLEST_CLASS:
            raise InputError(
                f"Class {target!r} of {options.label!r} has {inside} samples and the rest "
                f"{len(classes) - inside}; each side needs {_SMALLEST_CLASS}. "
                "Use --target or --keep."
            )
    return targets


def _best_sets(search: Search, size: int, top: int, engine: Engine, label: str) -> BestSets:
    if size == 1:
        return best_singles(search, top)
    cube_sets, n_cubes = search.edge**size, search.n_cubes(size)
    affordable = max(engine.memory // (_BYTES_PER_SET * engine.lanes), 1)
    step_sets = min(sets_per_step() // 2, 1 << affordable.bit_length() - 1)
    per_step = max(step_sets // cube_sets, 1)
    steps_per_block = min(max(n_cubes // (per_step * 4 * engine.lanes), 1), _MOST_STEPS_PER_BLOCK)
    starts = np.arange(0, n_cubes, per_step * steps_per_block, dtype=np.int32)
    spans = np.stack([starts, np.append(starts[1:], np.int32(n_cubes))], axis=1)

    def kernel(span: Int32[Array, "1 2"], search: Search, bar: Bar) -> BestSets:
        return sweep(search, np.asarray(span)[0], bar, size, top, step_sets)

    return engine.fold(
        kernel,
        merge_sets,
        engine.blocks(spans, work_per_row=_BYTES_PER_SET * per_step * cube_sets // 2, most_rows=1),
        search,
        start=no_sets(top, size, search.sigma.dtype),
        hint=bar_of,
        label=label,
    )


def _listed(best: BestSets) -> tuple[pd.DataFrame, NDArray[np.int32]]:
    """The sets on either list, once each and by rising error, and their genes."""
    best = jax.device_get(best)
    listed: dict[tuple[int, ...], tuple[float, float, str]] = {}
    for name, sets in (("error", best.by_error), ("improvement", best.by_improvement)):
        for genes, error, improvement in zip(
            sets.genes.tolist(), sets.error, sets.improvement, strict=True
        ):
            if genes[0] >= 0:
                listed[tuple(genes)] = (
                    error,
                    improvement,
                    "both" if tuple(genes) in listed else name,
                )
    members = sorted(listed, key=lambda genes: (listed[genes][0], genes))
    columns = ["error", "improvement", "listed_by"]
    return pd.DataFrame([listed[m] for m in members], columns=columns), np.array(members, np.int32)


@functools.partial(jax.jit, static_argnames="as_published")
def _leave_one_out(
    members: Int32[Array, "sets size"],
    x: Float[Array, "genes samples"],
    labels: Float[Array, " samples"],
    sigma: Float[Array, ""],
    as_published: bool,
) -> Float[Array, " sets"]:
    def one(genes: Array) -> Array:
        return leave_one_out_error(x[genes], labels, sigma, as_published=as_published)

    return jax.vmap(one)(members)
