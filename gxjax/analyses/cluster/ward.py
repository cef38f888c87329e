"""The cross-check: Ward's hierarchical clustering of the whole profiles, with its bootstrap."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.cluster.agreement import Labels, best_matches
from gxjax.analyses.cluster.profiles import PUBLISHED_NEIGHBOURS, Profiles
from gxjax.analyses.imputation import impute
from gxjax.analyses.study import Study
from gxjax.analyses.subjects import codes_of
from gxjax.data.values import Values
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.options.cluster import ClusterOptions
from gxjax.preparation.centring import about_row_means, about_row_medians
from gxjax.preparation.scale import Block
from gxjax.preparation.subjects import Codes, bootstrap_counts
from gxjax.preparation.survey import OK
from gxjax.simulate.scores import adjusted_rand_index

MOST_POINTS = 12_000
_SHUFFLED_TREES, _SDS_ABOVE = 5, 4


def ward_profiles(
    study: Study, profiles: Profiles, options: ClusterOptions, engine: Engine
) -> tuple[tuple[Block, NDArray[np.intp]] | None, list[str]]:
    """The profiles in memory and which rows they are, if the check is to run; and notes.

    The paper runs it always, and on the genes beyond the assay's limits too.
    """
    asked = options.ward or options.ward_clusters is not None
    if not (asked or options.as_published):
        return None, []
    rows = profiles.rows
    if options.as_published:
        rows = study.in_name_order(study.measured_status == OK)
    if len(rows) > MOST_POINTS:
        problem = f"Ward's check takes up to {MOST_POINTS:,} {profiles.kind}s, not {len(rows):,}."
        if asked:
            raise InputError(
                f"{problem} Choose fewer with --most-variable, --drop-genes or --keep."
            )
        return None, [f"{problem} It was skipped."]
    engine.holding(_tree_bytes(len(rows), profiles.values.shape[1]))
    values: Values = profiles.values
    if options.as_published:
        values = profiles.levelling.about_gene_medians(engine.gather(study.values, rows)[:])
        if study.facts.n_missing[rows].any():
            values = impute(values, options.neighbours or PUBLISHED_NEIGHBOURS, engine)
    elif profiles.own_level:
        centred = about_row_medians if profiles.kind == "gene" else about_row_means
        values = centred(values[:])
    return (values[:], rows), []


def cross_check(
    points: Block, clusters: Labels, subjects: Codes | None, options: ClusterOptions, engine: Engine
) -> tuple[Labels, pd.DataFrame, str]:
    """Ward's labels, a table of its clusters, and a line for the summary.

    `clusters` are the mixture's labels of the same points, with −1 where it has none. If the
    points' values are of samples with `subjects`, the bootstrap draws those whole.
    """
    tree = _tree(points)
    count = options.ward_clusters or _levels_above_noise(points, tree, options.seed, engine)
    labels = _cut(tree, count)
    sizes = np.bincount(labels)

    def returns(random: np.random.Generator) -> NDArray[np.float64]:
        units = np.arange(points.shape[1]) if subjects is None else codes_of(subjects)
        resampled = points.repeat(bootstrap_counts(units, 1, random)[0], axis=1)
        return best_matches(labels, _cut(_tree(resampled), count), len(sizes))[0]

    stability = np.full(len(sizes), np.nan)
    if options.ward_resamples:
        indices = _for_trees(returns, options.ward_resamples, points, options.seed, engine)
        stability = indices.mean(0)

    placed = clusters >= 0
    both = np.zeros((len(sizes), clusters.max() + 1), int)
    np.add.at(both, (labels[placed], clusters[placed]), 1)
    table = pd.DataFrame({"ward_cluster": np.arange(1, len(sizes) + 1), "size": sizes})
    table["stability"], table["in_mixture"] = stability, both.sum(1)
    table["cluster"] = pd.Series(both.argmax(1) + 1, dtype="Int64").where(both.any(1))
    table["in_cluster"] = both.max(1)
    rand = adjusted_rand_index(_cut(tree, both.shape[1])[placed], clusters[placed])
    line = (
        f"Ward's tree, cut into {len(sizes)}: {both.max(1).sum() / placed.sum():.0%} are in the "
        f"main cluster of their branch. Cut into {both.shape[1]}, its adjusted Rand index with "
        f"the mixture is {rand:.2f}."
    )
    return labels, table, line


def _levels_above_noise(points: Block, tree: Block, seed: int, engine: Engine) -> int:
    """Split for as long as the tree stands clearly higher than those of shuffled profiles."""

    def heights(random: np.random.Generator) -> NDArray[np.float64]:
        return _tree(random.permuted(points, axis=1))[::-1, 2]

    noise = _for_trees(heights, _SHUFFLED_TREES, points, seed, engine)
    above = tree[::-1, 2] > noise.mean(0) + _SDS_ABOVE * noise.std(0, ddof=1)
    return 1 + int(np.cumprod(above).sum())


def _for_trees(
    task: Callable[[np.random.Generator], Any], count: int, points: Block, seed: int, engine: Engine
) -> Block:
    work = _tree_bytes(*points.shape)
    blocks = engine.blocks(np.arange(count), work_per_row=work, most_rows=1, on_host=True)
    return engine.map(
        lambda number: task(np.random.default_rng([seed, *number]))[None], blocks, label="Ward"
    )


def _tree_bytes(n_points: int, n_features: int) -> int:
    """The distances, scipy's copy of them, and the profiles with a resampled copy."""
    return 8 * n_points**2 + 24 * n_points * n_features


def _tree(points: Block) -> Block:
    """Distances come from products, which is several times faster than scipy's own loop."""
    from scipy.cluster.hierarchy import ward

    n, points = len(points), points - points.mean(0)
    lengths, distances, done = (points * points).sum(1), np.empty(n * (n - 1) // 2), 0
    for first in range(0, n, 256):
        squares = points[first : first + 256] @ (-2 * points[first:].T) + lengths[first:]
        for i, row in enumerate(squares):
            distances[done : done + len(row) - i - 1] = row[i + 1 :] + lengths[first + i]
            done += len(row) - i - 1
    return ward(np.sqrt(distances.clip(0, out=distances), out=distances))


def _cut(tree: Block, count: int) -> Labels:
    """Numbered from the largest, and among equals by their first member."""
    from scipy.cluster.hierarchy import fcluster

    flat = fcluster(tree, count, "maxclust")
    _, first, labels, sizes = np.unique_all(flat)
    return np.argsort(np.lexsort((first, -sizes)))[labels]
