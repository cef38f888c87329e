"""How far new samples lie from a study's, in distance, level and scale. Matrices may have gaps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxjax.numerics.order_statistics import row_medians

Floats = NDArray[np.float64]

# Distances are in the SDs that each gene has in the study.
_SHIFT_THAT_MATTERS, _STANDARD_ERRORS = 0.25, 3.5
# Logs to base 2 are 3.3 times those to base 10.
_SPREAD_RATIO = 2.2
# Natural logs are 0.69 times those to base 2.
_SLOPE_THAT_MATTERS = 0.25
_FEWEST_FOR_SPREAD, _FEWEST_FOR_SLOPE = 10, 20


@dataclass(frozen=True)
class CohortMoments:
    """Each gene's `means` in each class, its `sd`, and its least SD within a class.

    `level_sd` is the SD within classes of a sample's mean standardised value, over `n_genes`. The
    methods take genes × samples, with a row for each of these genes.
    """

    means: Floats
    sd: Floats
    within_sd: Floats
    level_sd: float
    n_genes: int
    n_samples: int

    @classmethod
    def of(cls, values: Floats, classes: NDArray[np.intp]) -> "CohortMoments":
        """Summarise genes × samples, whose classes are numbered from 0."""
        groups = [_moments(values[:, classes == each]) for each in range(classes.max() + 1)]
        (means, within), sd = np.stack(groups, 1), _moments(values)[1]
        levels = _moments((values.T - means[classes]) / np.where(sd > 0, sd, np.nan))[0]
        level_sd = float(_moments(levels)[1])
        return cls(means, sd, np.fmin.reduce(within), level_sd, int((sd > 0).sum()), len(classes))

    def distances(self, values: Floats, own_level: bool) -> Floats:
        """Find each sample's median distance from the class that it is nearest to."""
        distances = []
        for departures in self._departures(values):
            level = row_medians(departures)[:, None] if own_level else 0
            distances.append(row_medians(np.abs(departures - level) / self.sd))
        return np.fmin.reduce(distances)

    def shift(self, values: Floats) -> float:
        """Find how far the samples' level is beyond every class's, or 0 if chance explains it."""
        if not values.size:
            return 0.0
        levels = np.nanmean(self._departures(values) / self.sd, axis=2)
        shift = float(np.clip(0, levels.mean(1).min(), levels.mean(1).max()))
        expected = self.level_sd**2 + 1 / len(values) - 1 / self.n_genes
        of_class_mean = expected * len(levels) / self.n_samples
        error = np.sqrt(max(expected, levels[0].var()) / values.shape[1] + of_class_mean)
        return shift if abs(shift) > max(_SHIFT_THAT_MATTERS, _STANDARD_ERRORS * error) else 0.0

    def spread_ratio(self, values: Floats) -> float | None:
        """Find a typical gene's SD over the study's, if no class or mix of them could have it."""
        if min(values.shape[1], self.n_samples) < _FEWEST_FOR_SPREAD:
            return None
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio, within = row_medians(_moments(values)[1] / [self.sd, self.within_sd])
        return ratio if ratio > _SPREAD_RATIO or within < 1 / _SPREAD_RATIO else None

    def slope(self, values: Floats) -> float | None:
        """Find the slope of the genes' means on the study's, if no class or mix would give 1.

        It shows only where the genes' levels differ by more than their SDs, unlike log ratios'.
        """
        new = _moments(values)[0]
        known = ~np.isnan(new)
        means, sd = self.means[:, known], self.sd[known]
        if len(sd) < _FEWEST_FOR_SLOPE or means.mean(0).std() < 2 * np.median(sd):
            return None
        fits = [np.polyfit(old, new[known], 1, cov=True) for old in (*means, means.mean(0))]
        (slope, _), covariance = min(fits, key=lambda fit: abs(fit[0][0] - 1))
        allowed = max(_SLOPE_THAT_MATTERS, _STANDARD_ERRORS * np.sqrt(covariance[0, 0]))
        return slope if abs(slope - 1) > allowed else None

    def _departures(self, values: Floats) -> Floats:
        """From each class's mean: classes × samples × genes."""
        return values.T - self.means[:, None]


def _moments(values: Floats) -> tuple[Floats, Floats]:
    """The mean and SD along the last axis; NaN where there are too few values."""
    count = np.count_nonzero(~np.isnan(values), axis=-1)
    mean = np.nansum(values, -1) / np.where(count > 0, count, np.nan)
    squares = np.nansum((values - mean[..., None]) ** 2, -1)
    return mean, np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
