"""Profiles of change, for gene classification."""

import numpy as np
from numpy.typing import NDArray

from gxjax.preparation.scale import Block
from gxjax.preparation.survey import GeneFacts, Survey

# Replicates × points: the samples of each point, and −1 where it has fewer than others.
Replicates = NDArray[np.intp]
# The median random walk from zero has its mean 1.1 of its own SDs away.
_NEAR_ZERO = 2


def holds_log_ratios(logs: Survey, genes: GeneFacts) -> bool:
    """Log ratios straddle zero. So can log CPM, but there most genes lie many SDs away from it."""
    n_values = len(logs.sample_counts) - genes.n_missing
    distances = np.abs(genes.mean) / np.sqrt(genes.sum_of_squares / n_values)
    return 0.1 < logs.n_negative / logs.n_values < 0.9 and bool(np.median(distances) < _NEAR_ZERO)


def replicate_means(block: Block, replicates: Replicates) -> tuple[Block, Block]:
    """Each point's mean over the replicates that have a value, and their number; NaN for none."""
    shape = len(block), replicates.shape[1]
    total, count = np.zeros(shape), np.zeros(shape)
    for samples in replicates:
        values = block.take(samples, axis=1)
        absent = np.isnan(values) | (samples < 0)
        values[absent] = 0
        total += values
        count += ~absent
    count[count == 0] = np.nan
    return total / count, count


def log_ratios(
    logs: Block, treated: Replicates, control: Replicates | None, *, from_gene_mean: bool
) -> Block:
    """From the controls, from each gene's mean, or as they stand. A gap counts as no change."""
    points = replicate_means(logs, treated)[0]
    if control is not None:
        points -= replicate_means(logs, control)[0]
    present = ~np.isnan(points)
    if from_gene_mean:
        points -= np.fmin.reduce(points, axis=1, keepdims=True)
        points -= (points.sum(1, where=present) / present.sum(1).clip(1))[:, None]
    return np.where(present, points, 0)


def symmetric_fold(log_ratio: Block, base: float) -> Block:
    """The paper's Sym: R − 1 for a ratio R of at least 1, and otherwise 1 − 1/R."""
    return np.sign(log_ratio) * np.expm1(np.abs(log_ratio) * np.log(base))


def unit_rows(profiles: Block) -> Block:
    """Centred and of length 1, so that products are correlations. A level profile becomes zero."""
    centred = profiles - profiles.mean(1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(np.finfo(float).tiny)
