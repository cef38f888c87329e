"""Finding the arrays of a time course that are far from their replicates and neighbours."""

import itertools

import numpy as np

from gxjax.preparation.courses import Courses
from gxjax.preparation.scale import Block

OUTLYING = 3.0
_FEWEST_GENES, _MOST_GENES = 20, 2000


def departures(values: Block, courses: Courses) -> Block:
    """How far each sample is from the nearest of its replicates' mean and the adjacent points.

    Distance is the median over genes of the absolute difference, so the genes that respond do not
    move it. Its unit is the typical sample's, or the distance that those references keep from each
    other if that is larger: a fast change is no outlier. With under two references it is missing.
    """
    complete = np.flatnonzero(~np.isnan(values).any(1))
    nearest, apart = np.full((2, values.shape[1]), np.nan)
    if len(complete) < _FEWEST_GENES:
        return nearest
    samples = values[complete[:: -(-len(complete) // _MOST_GENES)]].T.copy()
    points, follows = courses.means(samples.T).T, np.append(courses.follows, False)
    for point, members in enumerate(
        np.split(courses.members.indices, courses.members.indptr[1:-1])
    ):
        adjacent = [points[point + side] for side in (-1, 1) if follows[point + (side > 0)]]
        for sample in members:
            references = adjacent + _other_replicates(points[point], samples[sample], len(members))
            if len(references) >= 2:
                nearest[sample] = min(_distance(samples[sample], other) for other in references)
                pairs = itertools.combinations(references, 2)
                apart[sample] = min(itertools.starmap(_distance, pairs))
    judged = nearest[~np.isnan(nearest)]
    typical = np.median(judged) if len(judged) else 0
    return nearest / np.maximum(apart, typical) if typical > 0 else np.full_like(nearest, np.nan)


def _other_replicates(mean: Block, own: Block, count: int) -> list[Block]:
    return [mean + (mean - own) / (count - 1)] if count > 1 else []


def _distance(first: Block, second: Block) -> float:
    middle = len(first) // 2
    return np.partition(np.abs(first - second), middle)[middle]
