"""Error rates, from markers that were classified without their own gene and from decoys."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.classify.spurious import Spurious

Floats = NDArray[np.float64]


class Checks(NamedTuple):
    """Marker genes × settings, for one class: numbers of probes.

    `own` probes are its markers, and those `recovered` were given the class; so were the
    `intruders`, which are markers of other classes.
    """

    own: Floats
    recovered: Floats
    intruders: Floats


def check_class(
    code: int, calls: NDArray[np.int32], codes: NDArray[np.int32], genes: NDArray[np.int32]
) -> Checks:
    """`calls` are markers × settings, and `codes` and `genes` describe those markers."""
    own, given = (codes == code)[:, None], calls == code
    involved = own[:, 0] | given.any(1)
    gene, distinct = pd.factorize(genes[involved])

    def by_gene(probes: NDArray[np.bool_]) -> Floats:
        total = np.zeros((len(distinct), probes.shape[1]))
        np.add.at(total, gene, probes[involved])
        return total

    return Checks(by_gene(own), by_gene(own & given), by_gene(~own & given))


def sensitivity_and_fp_cv(checks: Checks, weights: Floats) -> tuple[Floats, Floats]:
    """With each gene counted `weights` (… × genes) times."""
    own, recovered, intruders = (weights @ part for part in checks)
    return share(recovered, own), share(intruders, recovered + intruders)


def false_share(fp_cv: Any, spurious: Any, assigned: Any) -> Floats:
    """Missing where nothing is assigned. An `fp_cv` that no marker informs counts as 0."""
    return np.minimum(1, np.nan_to_num(fp_cv) + share(spurious, assigned))


def share(part: Any, whole: Any) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


def class_rates(checks: Checks, finds: Spurious, optimism: tuple[float, float]) -> dict[str, float]:
    """For one class and setting."""
    own, recovered, intruders = (part[:, 0] for part in checks)
    sensitivity, fp_cv = (rate[0] for rate in sensitivity_and_fp_cv(checks, np.ones(len(own))))
    sensitivity, fp_cv = np.clip([sensitivity - optimism[0], fp_cv + optimism[1]], 0, 1)
    fp_cv_se = _share_se(intruders, recovered + intruders)

    def with_fp_cv(count_variance: Any) -> float:
        se = np.hypot(np.nan_to_num(fp_cv_se), share(np.sqrt(count_variance), finds.assigned))
        return float(np.minimum(se, 0.5))

    return {
        "sensitivity": sensitivity,
        "fp_cv": fp_cv,
        "fp_rate": float(false_share(fp_cv, finds.expected, finds.assigned)),
        "fp_u": float(false_share(fp_cv, finds.by_chance, finds.assigned)),
        "sensitivity_se": _share_se(recovered, own),
        "fp_cv_se": fp_cv_se,
        "fp_rate_se": with_fp_cv(finds.variance),
        "fp_u_se": with_fp_cv(finds.by_chance),
        "decoys": float(finds.decoys),
        "fringe": float(finds.fringe),
    }


def _share_se(parts: Floats, wholes: Floats) -> float:
    """Of Σ parts / Σ wholes, with genes as the independent units.

    It is never less than a binomial's with Jeffreys' half count, so 0 of 10 is not certain.
    """
    n_genes, total = np.count_nonzero(wholes), wholes.sum()
    if not n_genes:
        return np.nan
    rate = parts.sum() / total
    tempered = (rate * n_genes + 0.5) / (n_genes + 1)
    by_gene = np.square(parts - rate * wholes).sum() / total**2
    return float(np.sqrt(max(by_gene, tempered * (1 - tempered) / (n_genes + 1))))
