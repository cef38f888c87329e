"""Read counts: the filter of Chen et al. 2016, TMM (Robinson and Oshlack 2010) and log-CPM."""

import numpy as np
from numpy.typing import NDArray

from gxjax.preparation.scale import Block

Vector = NDArray[np.float64]

FEWEST_EXPRESSING = 3  # samples, where there are no groups to go by
_LEAST_COUNT, _LEAST_TOTAL = 10, 15
_LARGE_GROUP, _SHARE_OF_LARGE = 10, 0.7
_SHARE_DETECTING, _MOST_READS, _SPARSE, _FEWEST_CELLS = 0.05, 0.9, 0.75, 30
_HALVINGS = 16
_RATIO_TRIM, _LEVEL_TRIM = 0.3, 0.05


def expressed(counts: Block, libraries: Vector, smallest_group: float) -> NDArray[np.bool_]:
    """Whether each gene has enough reads in about as many samples as the smallest group has."""
    beyond = max(smallest_group - _LARGE_GROUP, 0)
    needed = smallest_group - (1 - _SHARE_OF_LARGE) * beyond
    enough = counts / libraries >= _LEAST_COUNT / np.median(libraries)
    return (enough.sum(1) >= needed - 1e-9) & (np.nansum(counts, 1) >= _LEAST_TOTAL)


def detected(counts: Block, smallest_group: float) -> NDArray[np.bool_]:
    """The filter for single cells, in which even a strong gene seldom has ten reads."""
    needed = max(_SHARE_DETECTING * smallest_group, FEWEST_EXPRESSING)
    return ((counts > 0).sum(1) >= needed) & (np.nansum(counts, 1) >= _LEAST_TOTAL)


def are_cells(totals: Vector, n_detecting: NDArray[np.integer], n_samples: int) -> bool:
    """From each gene's total and the samples that have it: whether these are single cells.

    In bulk, the genes that make up most of the reads are found in nearly every sample.
    """
    order = np.argsort(-totals, kind="stable")
    main = order[: np.searchsorted(totals[order].cumsum(), _MOST_READS * totals.sum()) + 1]
    return bool(n_samples >= _FEWEST_CELLS and n_detecting[main].mean() < _SPARSE * n_samples)


def depth_profile(samples: Block) -> tuple[Vector, Vector, Vector]:
    """For samples in rows: the library size, the upper quartile, and the sum of square roots."""
    samples = np.nan_to_num(samples)
    return samples.sum(1), np.quantile(samples, 0.75, axis=1), np.sqrt(samples).sum(1)


def typical_sample(libraries: Vector, quartiles: Vector, root_sums: Vector) -> int:
    """The sample that TMM compares the others with."""
    shares = quartiles / libraries
    if np.median(shares) == 0:
        return int(root_sums.argmax())
    return int(np.abs(shares - shares.mean()).argmin())


def tmm_factors(samples: Block, reference: Vector) -> Vector:
    """For samples in rows: the trimmed mean ratio of their shares of reads to the reference's."""
    return np.array([_trimmed_ratio(counts, reference) for counts in samples])


def _trimmed_ratio(counts: Vector, reference: Vector) -> float:
    both = (counts > 0) & (reference > 0)
    total, reference_total = np.nansum(counts), np.nansum(reference)
    counts, reference = counts[both], reference[both]
    share, reference_share = counts / total, reference / reference_total
    ratio = np.log2(share / reference_share)
    if np.abs(ratio).max(initial=0) < 1e-6:
        return 1.0
    level = np.log2(share) + np.log2(reference_share)
    kept = _central(ratio, _RATIO_TRIM) & _central(level, _LEVEL_TRIM)
    variance = ((1 - share) / counts + (1 - reference_share) / reference)[kept]
    return float(2 ** np.average(ratio[kept], weights=1 / variance)) if kept.any() else 1.0


def _central(values: Vector, trim: float) -> NDArray[np.bool_]:
    """Those left when a share is cut from each end. Ties stay or go together, by mean rank."""
    ordered, cut = np.sort(values), int(len(values) * trim)
    low, high = ordered[cut], ordered[-cut - 1]
    kept = (values > low) & (values < high)
    for edge in (low, high):
        rank = (ordered.searchsorted(edge) + ordered.searchsorted(edge, "right") - 1) / 2
        if cut <= rank <= len(values) - cut - 1:
            kept |= values == edge
    return kept


def log_counts(counts: Block, sizes: Vector, depth: float | None) -> Block:
    """Logarithms that allow for library size: at a common `depth` for cells, or else log-CPM."""
    return log_cpm(counts, sizes) if depth is None else _log_at_depth(counts, sizes, depth)


def log_cpm(counts: Block, sizes: Vector) -> Block:
    """Log2 counts per million, with half a read added so that zero has a logarithm."""
    return np.log2(counts + 0.5) - log_millions(sizes)


def _log_at_depth(counts: Block, sizes: Vector, depth: float) -> Block:
    """For single cells: a log2 of the counts whose mean does not depend on a cell's depth.

    It is the number of depths, out of `depth`, its half, its quarter and so on, at which the gene
    would still be detected if the cell's reads were thinned to that. Doubling a gene adds 1, once
    it has a few reads. Any plain logarithm of sparse counts follows the cell's depth.
    """
    logs, (rows, columns) = np.zeros_like(counts), np.nonzero(counts)
    found, kept = counts[rows, columns], np.minimum(depth / sizes, 1)
    total = np.zeros_like(found)
    for halvings in range(_HALVINGS):
        with np.errstate(divide="ignore"):
            total -= np.expm1(found * np.log1p(-kept / 2**halvings)[columns])
    logs[rows, columns] = total
    return logs


def log_millions(sizes: Vector) -> Vector:
    return np.log2((sizes + 1) / 1e6)
