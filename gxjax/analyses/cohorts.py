"""Whether new samples lie where a study's did, so that its model applies to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gxjax.errors import InputError
from gxjax.facts.strong_sets import FAR
from gxjax.numerics.order_statistics import row_medians
from gxjax.preparation.cohorts import CohortMoments

# In the SDs that each gene has in the study.
_FAR_FOR_A_COHORT, _FEWEST_FOR_DISTANCE = 1.5, 3


@dataclass(frozen=True)
class Cohort:
    """What a model keeps of its study's values: its `CohortMoments`, by gene id.

    `genes` has `sd`, `within_sd`, and each class's mean as `mean_1`, `mean_2`, ….
    """

    genes: pd.DataFrame
    n_samples: int
    level_sd: float

    @classmethod
    def of(cls, values: pd.DataFrame, classes: ArrayLike) -> "Cohort":
        """Summarise genes × samples, given each sample's class."""
        found = CohortMoments.of(values.to_numpy(), pd.factorize(np.asarray(classes))[0])
        means = {f"mean_{number}": mean for number, mean in enumerate(found.means, start=1)}
        genes = pd.DataFrame(means | {"sd": found.sd, "within_sd": found.within_sd}, values.index)
        return cls(genes.loc[found.sd > 0], found.n_samples, found.level_sd)

    def to_tables(self) -> dict[str, pd.DataFrame]:
        about = {"samples": self.n_samples, "level_sd": self.level_sd}
        genes = self.genes.rename_axis("gene").reset_index()
        return {"cohort": pd.DataFrame([about]), "cohort_genes": genes}

    @classmethod
    def from_tables(cls, model: dict[str, pd.DataFrame]) -> "Cohort":
        n_samples, level_sd = model["cohort"].iloc[0]
        return cls(model["cohort_genes"].set_index("gene"), int(n_samples), level_sd)

    @staticmethod
    def levels_of(values: pd.DataFrame) -> pd.DataFrame:
        """Tabulate each gene's mean and SD over all classes."""
        found = CohortMoments.of(values.to_numpy(), np.zeros(values.shape[1], np.intp))
        return pd.DataFrame({"gene": values.index, "mean": found.means[0], "sd": found.sd})

    @classmethod
    def from_levels(cls, levels: pd.DataFrame) -> "Cohort":
        """Make a cohort of one class, for `far_samples`, from the table of `levels_of`."""
        genes = levels.set_index("gene").rename(columns={"mean": "mean_1"})
        return cls(genes.assign(within_sd=np.nan), 0, np.nan)

    def far_samples(self, values: pd.DataFrame, *, own_level: bool = False) -> NDArray[np.bool_]:
        """Mark the samples in which most genes are over `FAR` SDs from every class's mean."""
        return self._moments(values.index).distances(values.to_numpy(), own_level) > FAR

    def check(
        self, values: pd.DataFrame, name: str, *, centred: bool, own_level: bool = False
    ) -> None:
        """Refuse genes × samples that differ from the study more than a new mix of classes could.

        A shift that all genes share is looked for unless the values were `centred`, or the model
        gives each sample its `own_level`.
        """
        values = values.loc[values.index.isin(self.genes.index)].dropna(axis=1, how="all")
        if values.empty:
            return
        study, new = self._moments(values.index), values.to_numpy()
        distances = study.distances(new, own_level)
        near = new[:, ~(distances > FAR)]
        if not (centred or own_level) and (shift := study.shift(near)):
            problem = (
                f"lie {abs(shift):.2g} SD {'above' if shift > 0 else 'below'} the study's, whose "
                f"genes were too few to centre samples by. Normalise both in the same way, as "
                "strong-sets does with --reference-genes"
            )
        elif (ratio := study.spread_ratio(near) or study.slope(new)) is not None:
            problem = (
                f"vary {ratio:.2g} times as much as the study's. If they are logarithms to another "
                "base, give --scale both to the analysis and here"
            )
        elif len(distances) >= _FEWEST_FOR_DISTANCE and (
            (distance := row_medians(distances[None])[0]) > _FAR_FOR_A_COHORT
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

    def _moments(self, ids: pd.Index) -> CohortMoments:
        genes = self.genes.reindex(ids)
        means, (sd, within_sd) = genes.filter(like="mean_"), genes[["sd", "within_sd"]].to_numpy().T
        sizes = len(self.genes), self.n_samples
        return CohortMoments(means.to_numpy().T, sd, within_sd, self.level_sd, *sizes)
