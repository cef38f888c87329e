"""Whether new samples lie where a study's did, so that its model applies to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gxjax.errors import InputError
from gxjax.numerics.order_statistics import row_medians

# Distances are in the SDs that each gene has in the study.
FAR = 3
_FAR_FOR_A_COHORT, _SHIFT_THAT_MATTERS = 1.5, 0.25
_STANDARD_ERRORS = 3.5
# Logs to base 2 are 3.3 times those to base 10.
_SPREAD_RATIO = 2.2
# Natural logs are 0.69 times those to base 2.
_SLOPE_THAT_MATTERS = 0.25
_FEWEST_FOR_DISTANCE, _FEWEST_FOR_SPREAD, _FEWEST_FOR_SLOPE = 3, 10, 20


@dataclass(frozen=True)
class Cohort:
    """What a model keeps of its study's values.

    `genes` is indexed by gene, and has `sd`, the least SD within a class as `within_sd`, and each
    class's mean as `mean_1`, `mean_2`, …. `level_sd` is the SD within classes of a sample's mean
    standardised value.
    """

    genes: pd.DataFrame
    n_samples: int
    level_sd: float

    @classmethod
    def of(cls, values: pd.DataFrame, classes: ArrayLike) -> "Cohort":
        """From genes × samples, and each sample's class."""
        samples: Any = values.T.groupby(pd.factorize(np.asarray(classes))[0] + 1)
        sd = values.std(axis=1)
        genes = samples.mean().T.add_prefix("mean_").assign(sd=sd, within_sd=samples.std().min())
        levels: Any = ((values.T - samples.transform("mean")) / sd).mean(axis=1)
        return cls(genes.loc[sd > 0], values.shape[1], float(levels.std()))

    def to_tables(self) -> dict[str, pd.DataFrame]:
        about = {"samples": self.n_samples, "level_sd": self.level_sd}
        genes = self.genes.rename_axis("gene").reset_index()
        return {"cohort": pd.DataFrame([about]), "cohort_genes": genes}

    @classmethod
    def from_tables(cls, model: dict[str, pd.DataFrame]) -> "Cohort":
        n_samples, level_sd = model["cohort"].iloc[0]
        return cls(model["cohort_genes"].set_index("gene"), int(n_samples), level_sd)

    def far_samples(self, values: pd.DataFrame, *, own_level: bool = False) -> NDArray[np.bool_]:
        """The samples in which most genes are over `FAR` SDs from the mean of every class."""
        return self._distances(values, own_level) > FAR

    def check(
        self, values: pd.DataFrame, name: str, *, levelled: bool, own_level: bool = False
    ) -> None:
        """Refuse genes × samples that differ from the study more than a new mix of classes could.

        A shift that all genes share is looked for unless the values were `levelled`, or the model
        gives each sample its `own_level`.
        """
        values = values.loc[values.index.isin(self.genes.index)].dropna(axis=1, how="all")
        if values.empty:
            return
        near = values.loc[:, ~self.far_samples(values, own_level=own_level)]
        if not (levelled or own_level) and (shift := self._shift(near)):
            problem = (
                f"lie {abs(shift):.2g} SD {'above' if shift > 0 else 'below'} the study's, whose "
                f"genes were too few to level samples by. Normalise both in the same way, as "
                "strong-sets does with --reference-genes"
            )
        elif (ratio := self._spread_ratio(near) or self._slope(values)) is not None:
            problem = (
                f"vary {ratio:.2g} times as much as the study's. If they are logarithms to another "
                "base, give --scale both to the analysis and here"
            )
        elif values.shape[1] >= _FEWEST_FOR_DISTANCE and (
            (distance := np.median(self._distances(values, own_level))) > _FAR_FOR_A_COHORT
        ):
            problem = (
                f"lie {distance:.2g} SD from the study's in a typical gene. They need the same "
                "platform, scale and normalisation"
            )
        else:
            return
        raise InputError(
            f"The values of {name} {problem}. If the difference is real, add --comparable."
        )

    def _departures(self, values: pd.DataFrame) -> NDArray[np.float64]:
        """From each class's mean: classes × samples × genes."""
        genes = self.genes.reindex(values.index)
        means = genes.filter(like="mean_").to_numpy().T
        return values.to_numpy().T - means[:, None]

    def _sds(self, values: pd.DataFrame) -> NDArray[np.float64]:
        return self.genes["sd"].reindex(values.index).to_numpy()

    def _distances(self, values: pd.DataFrame, own_level: bool) -> NDArray[np.float64]:
        """Each sample's median distance from the class that it is nearest to."""
        distances = []
        for departures in self._departures(values):
            level = row_medians(departures)[:, None] if own_level else 0
            distances.append(row_medians(np.abs(departures - level) / self._sds(values)))
        return np.fmin.reduce(distances)

    def _shift(self, values: pd.DataFrame) -> float:
        """How far the samples' level is beyond that of every class, or 0 if chance explains it."""
        if values.empty:
            return 0.0
        levels = np.nanmean(self._departures(values) / self._sds(values), axis=2)
        shift = float(np.clip(0, levels.mean(1).min(), levels.mean(1).max()))
        n_genes, n_new = values.shape
        expected = self.level_sd**2 + 1 / n_genes - 1 / len(self.genes)
        of_class_mean = expected * len(levels) / self.n_samples
        error = np.sqrt(max(expected, levels[0].var()) / n_new + of_class_mean)
        return shift if abs(shift) > max(_SHIFT_THAT_MATTERS, _STANDARD_ERRORS * error) else 0.0

    def _spread_ratio(self, values: pd.DataFrame) -> float | None:
        """A typical gene's SD over the study's, if neither one class nor a mix could have it."""
        if min(values.shape[1], self.n_samples) < _FEWEST_FOR_SPREAD:
            return None
        genes, sd = self.genes.loc[values.index], values.std(axis=1)
        ratio, within = (sd / genes["sd"]).median(), (sd / genes["within_sd"]).median()
        return ratio if ratio > _SPREAD_RATIO or within < 1 / _SPREAD_RATIO else None

    def _slope(self, values: pd.DataFrame) -> float | None:
        """That of the genes' means on the study's, if it is not 1 for any class or for their mix.

        It shows only where the genes' levels differ by more than their SDs, unlike log ratios'.
        """
        new = pd.Series(values.mean(axis=1)).dropna()
        genes = self.genes.loc[new.index]
        means = genes.filter(like="mean_").to_numpy().T
        if len(new) < _FEWEST_FOR_SLOPE or means.mean(0).std() < 2 * genes["sd"].median():
            return None
        fits = [np.polyfit(old, new, 1, cov=True) for old in (*means, means.mean(0))]
        (slope, _), covariance = min(fits, key=lambda fit: abs(fit[0][0] - 1))
        allowed = max(_SLOPE_THAT_MATTERS, _STANDARD_ERRORS * np.sqrt(covariance[0, 0]))
        return slope if abs(slope - 1) > allowed else None
