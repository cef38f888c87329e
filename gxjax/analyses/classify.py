"""The `classify` workflow."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, Float, Int32
from numpy.typing import NDArray

from gxjax.analyses.study import Study, host_blocks, prepare_study
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.columns import classes_of, levels_of
from gxjax.data.matrix import Matrix
from gxjax.data.sheets import read_sheet
from gxjax.data.values import Transformed
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.methods.classification.correlation import (
    CorrelationTest,
    correlation_test,
)
from gxjax.methods.classification.vote import NO_CLASS, knn_vote, plurality
from gxjax.numerics.resampling import random_permutations
from gxjax.options.classify import ClassifyOptions
from gxjax.preparation.profiles import holds_log_ratios, log_ratios, symmetric_fold
from gxjax.preparation.scale import LOG_BASES

_BACKGROUND_MARKERS, _BACKGROUND_DRAWS = 200, 11
# Counts this close to the cut are made again in float64.
_CLOSE_CALL = 2


@analysis("classify", outputs=("genes", "classes"))
def classify(matrix: Matrix, options: ClassifyOptions, engine: Engine) -> Findings:
    _check_reachable(matrix.shape[1], options)
    labels = _marker_labels(matrix, options)
    levels = levels_of(labels)
    study = prepare_study(matrix, engine, take_logs=True, gaps_allowed=True)
    rows, profiles, how = _most_variable(study, options, engine)
    codes = pd.Categorical(labels.iloc[rows], levels).codes.astype(np.int32)
    is_marker = codes != NO_CLASS
    if is_marker.sum() < options.neighbours or is_marker.all():
        raise InputError(
            f"The {len(rows):,} most variable genes hold {is_marker.sum():,} markers. The "
            f"vote needs {options.neighbours}, and other genes too: see --markers, --most-variable."
        )
    blanks, markers = profiles[~is_marker], profiles[is_marker]
    engine = engine.holding(profiles.nbytes + 4 * options.permutations * matrix.shape[1])
    test = _correlation_filter(blanks, markers, options, engine)
    votes, voting = _votes(blanks, markers, codes[is_marker], len(levels), options, engine)

    voted = np.array([*levels, None, None], object)[votes]
    passed = test.p <= options.p0
    outcome = np.select(
        [~passed, votes == NO_CLASS, votes == len(levels), np.isin(voted, options.controls)],
        ["not_correlated", "no_majority", "background", "control"],
        "assigned",
    )
    genes = pd.DataFrame({"gene": study.names, "class": labels.to_numpy(), "r_max": np.nan})
    genes["p"], genes["status"] = np.nan, np.where(study.usable, "not_variable", study.status)
    genes["nearest_marker"] = pd.Series(
        study.names[rows[is_marker]][test.nearest], rows[~is_marker]
    )
    genes.loc[rows[is_marker], "status"] = "marker"
    found = {
        "class": pd.Series(voted).where(passed).to_numpy(),
        "r_max": test.r_max,
        "p": test.p,
        "status": outcome,
    }
    for name, column in found.items():
        genes.loc[rows[~is_marker], name] = column

    def tally(*statuses: str) -> NDArray[np.int64]:
        marked = genes["status"].isin(statuses)
        return genes.loc[marked, "class"].value_counts().reindex(levels, fill_value=0).to_numpy()

    classes = pd.DataFrame(
        {
            "class": levels,
            "assigned": tally("assigned", "control"),
            "markers": tally("marker"),
            "control": np.isin(levels, options.controls),
        }
    )
    counts = ", ".join(f"{row[0]} {row[1]:,}" for row in classes.to_numpy() if not row[3])
    headline = f"Assigned {(outcome == 'assigned').sum():,} of {len(blanks):,} genes: {counts}."
    notes = [
        f"{passed.sum():,} passed the correlation filter at P ≤ {options.p0:g}, where chance alone "
        f"would pass {options.p0 * len(blanks):,.0f}. No false-positive rate is estimated.",
        f"Voters: {len(markers):,} of the {labels.notna().sum():,} markers found{voting}.",
        f"Profiles: {how}; {study.facts.n_missing[rows].sum():,} gaps count as no change.",
        *study.notes,
    ]
    return Findings({"genes": genes, "classes": classes}, [headline], notes)


def _check_reachable(length: int, options: ClassifyOptions) -> None:
    if math.factorial(min(length, 20)) * options.p0 < 1 or length < 3:
        raise InputError(
            f"Profiles of {length} samples have too few orders to reach --p0 {options.p0:g}."
        )
    if (options.permutations + 1) * options.p0 < 1:
        raise InputError(
            f"--p0 {options.p0:g} needs --permutations {math.ceil(1 / options.p0)} or more."
        )


def _marker_labels(matrix: Matrix, options: ClassifyOptions) -> pd.Series:
    """Each gene's class, or a missing value."""
    sheet = read_sheet(options.markers, matrix.genes.index, "marker")
    columns = list(sheet.table.columns)
    name = options.marker_column or (columns[0] if len(columns) == 1 else "class")
    if name not in columns:
        raise InputError(
            f"{sheet.name} has no column {name!r}. Name its column of classes with "
            f"--marker-column; beside the ids it has {some(columns, 12) or 'none'}."
        )
    labels = classes_of(sheet.only(name).aligned(matrix.genes.index), name, complete=False)
    if unknown := set(options.controls) - set(levels_of(labels)):
        raise InputError(
            f"--controls {some(unknown)}: the classes are {some(levels_of(labels), 12)}."
        )
    return labels


def _most_variable(
    study: Study, options: ClassifyOptions, engine: Engine
) -> tuple[NDArray[np.intp], NDArray[np.float64], str]:
    """The rows that change most, in name order; their profiles; and how those were made."""
    relative = study.scale == "ratio" or holds_log_ratios(study.survey)
    ratios = Transformed(study.values, functools.partial(log_ratios, from_gene_mean=not relative))
    blocks = host_blocks(engine, ratios)
    change = engine.map(lambda block: np.square(block).sum(1), blocks, label="Ranking genes")
    rows = study.in_name_order(study.usable)
    rows = rows[np.sort(np.argsort(-change[rows], kind="stable")[: options.most_variable])]
    profiles = engine.gather(ratios, rows)[:]
    how = "the values" if relative else "changes from each gene's mean"
    if study.scale == "ratio" or (options.as_published and study.scale in LOG_BASES):
        return rows, symmetric_fold(profiles, LOG_BASES.get(study.scale, 2)), "symmetric folds"
    return rows, profiles, how


def _correlation_filter(
    blanks: NDArray[np.float64],
    markers: NDArray[np.float64],
    options: ClassifyOptions,
    engine: Engine,
) -> CorrelationTest:
    permutations = random_permutations(
        jax.random.key(options.seed), options.permutations, blanks.shape[1]
    )
    count_ties = not options.as_published

    def run(profiles: NDArray[np.float64], dtype: type, most_rows: int) -> CorrelationTest:
        kernel = functools.partial(correlation_test, count_ties=count_ties, count_dtype=dtype)
        blocks = engine.blocks(profiles, work_per_row=8 * len(markers) + 4096, most_rows=most_rows)
        return engine.map(kernel, blocks, markers, permutations, label="Permuting profiles")

    test = run(blanks, np.float32, 2**16 if engine.on_gpu else 1024)
    close = np.abs(np.asarray(test.p) - options.p0) * options.permutations <= _CLOSE_CALL
    if close.any() and options.p0 < 1:
        settled = run(blanks[close], np.float64, 32)
        for whole, part in zip(jax.tree.leaves(test), jax.tree.leaves(settled), strict=True):
            whole[close] = part
    return test


def _votes(
    blanks: NDArray[np.float64],
    markers: NDArray[np.float64],
    classes: NDArray[np.int32],
    background_class: int,
    options: ClassifyOptions,
    engine: Engine,
) -> tuple[NDArray[np.int32], str]:
    """With no negative control the vote must pick some class, so random blanks stand in for one."""
    needed = not options.controls and not options.as_published
    n_drawn = min(_BACKGROUND_MARKERS, len(blanks) // 2) if needed else 0
    random = np.random.default_rng(options.seed)
    drawn = np.array(
        [
            random.choice(len(blanks), n_drawn, replace=False)
            for _ in range(_BACKGROUND_DRAWS if n_drawn else 1)
        ]
    )
    classes = np.concatenate([classes, np.full(n_drawn, background_class, np.int32)])
    blocks = engine.blocks(blanks, np.arange(len(blanks)), work_per_row=32 * len(classes))
    kernel = functools.partial(_vote_block, n_neighbours=options.neighbours)
    votes = engine.map(kernel, blocks, markers, classes, blanks[drawn], drawn, label="Voting")
    voting = f", with {len(drawn)} draws of {n_drawn} other genes as background" if n_drawn else ""
    return np.asarray(votes), voting


@functools.partial(jax.jit, static_argnames="n_neighbours")
def _vote_block(
    profiles: Float[Array, "genes m"],
    numbers: Int32[Array, " genes"],
    markers: Float[Array, "markers m"],
    classes: Int32[Array, " voters"],
    background: Float[Array, "draws drawn m"],
    drawn: Int32[Array, "draws drawn"],
    n_neighbours: int,
) -> Int32[Array, " genes"]:
    """The class that wins most draws. A gene never votes for itself."""

    def vote(draw: tuple[Array, Array]) -> Array:
        itself = jnp.pad(numbers[:, None] == draw[1][None], [(0, 0), (len(markers), 0)])
        voters = jnp.concatenate([markers, draw[0]])
        return knn_vote(profiles, voters, classes, n_neighbours, excluded=itself)

    leader, support = plurality(lax.map(vote, (background, drawn)))
    return jnp.where(2 * support > len(drawn), leader, NO_CLASS)
