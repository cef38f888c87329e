"""Scoring each sample by the weighted mean of a signature's genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.centring import fit_centring
from gxjax.analyses.study import Study
from gxjax.analyses.survival.signature import Signature
from gxjax.analyses.workflow import HEAT_MAP_GENES
from gxjax.data.matching import among
from gxjax.data.values import Picked, Selected, Transformed, Values
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.survival import EQUAL
from gxjax.preparation.profiles import unit_rows
from gxjax.preparation.scale import Block
from gxjax.preparation.survey import OK

# A signature with more of the matrix's genes than this would move the samples' medians itself.
_LARGEST_SHARE = 0.25
_MOST_GENES_FOR_COMPONENT = 500
_TRACY_WIDOM_95, _Z_95 = 0.98, 1.645


@dataclass(frozen=True)
class Scores:
    """A score for each sample, missing if it lacks most of the genes; and a table of the genes.

    `shown` has the values of those that follow the score best, by gene.
    """

    samples: pd.Series
    genes: pd.DataFrame
    shown: pd.DataFrame
    notes: list[str]


def score_samples(study: Study, signature: Signature, as_published: bool, engine: Engine) -> Scores:
    """The weighted mean of the genes, each measured from its median over all the samples."""
    ids, names, listed = study.matrix.genes.index, pd.Index(study.names), signature.weights
    weight = listed.reindex(names).to_numpy()
    weight = np.where(np.isnan(weight), listed.reindex(ids), weight)
    named, status = ~np.isnan(weight), study.measured_status
    rows = np.flatnonzero(named & (status == OK))
    if len(rows) == 0:
        why = some(sorted(set(status[named]))) or "none has a weight"
        raise InputError(f"No gene of the signature can be used: {why}.")
    small = len(rows) <= _LARGEST_SHARE * study.usable.sum()
    levelling = fit_centring(study, engine, clipped_ratios=as_published, wanted=small)
    values = Selected(study.values, rows, np.arange(study.matrix.shape[1]))
    values = Transformed(values, levelling.about_gene_medians)
    oriented = not (signature.given or as_published)
    if oriented:
        weight[rows] = _signs(values, np.argsort(study.names[rows], kind="stable"), engine)
    score = _weighted_mean(values, weight[rows], engine)

    genes = pd.DataFrame({"gene": names, "weight": weight, "correlation": np.nan, "status": status})
    genes.loc[rows, "correlation"] = correlation = _correlations(values, score, engine)
    agreement = correlation * np.sign(weight[rows])
    best = np.argsort(-agreement, kind="stable")[:HEAT_MAP_GENES]
    best = best[np.argsort(weight[rows[best]] < 0, kind="stable")]
    shown = pd.DataFrame(Picked(values, best)[:], names[rows[best]])
    absent = listed.loc[~among(listed.index, ids.append(names))]
    lacking = pd.DataFrame({"gene": absent.index, "weight": absent.array, "status": "absent"})
    genes = pd.concat([genes.loc[named], lacking]) if len(absent) else genes.loc[named]

    mean = "mean" if np.ptp(np.abs(weight[rows])) == 0 else "weighted mean"
    notes = [f"The score is the {mean} of {len(rows):,} of the signature's {len(genes):,} genes."]
    notes += signature.notes
    if len(falling := np.sort(study.names[rows[weight[rows] < 0]])) and oriented:
        notes.append(
            f"{len(falling):,} move against the rest, and count negatively: {some(falling)}. "
            f"The outcome played no part in that. For the plain mean, give --weights {EQUAL}."
        )
    elif len(falling):
        notes.append(f"{len(falling):,} of them count negatively.")
    notes += [f"Not in the matrix: {some(absent.index)}."] if len(absent) else []
    if n_opposed := np.count_nonzero(agreement < 0):
        notes.append(f"{n_opposed:,} of the genes run against their sign in the score.")
    samples = pd.Series(score, study.matrix.samples.index)
    return Scores(
        samples, genes, shown, [*notes, *([levelling.facts.note] if levelling.facts else [])]
    )


def _signs(values: Values, by_name: NDArray[np.intp], engine: Engine) -> NDArray[np.float64]:
    """−1 for the genes that clearly fall along the first principal component, and otherwise 1.

    The component points the way that most genes rise. If independent genes would give as large
    a one, it says nothing, and every sign is 1.
    """
    n_genes, n_samples = values.shape
    chosen = by_name[:: -(-n_genes // _MOST_GENES_FOR_COMPONENT)]
    profiles = _unit_profiles(Picked(values, chosen)[:])
    variances, axes = np.linalg.eigh(profiles @ profiles.T)
    if variances[-1] <= _largest_by_chance(len(chosen), n_samples):
        return np.ones(n_genes)
    correlations = _correlations(values, axes[:, -1] @ profiles, engine)
    clear = np.sign(correlations) * (np.abs(correlations) > _Z_95 / np.sqrt(n_samples))
    votes = np.array([clear.sum(), correlations.sum().round(9), *clear[by_name]])
    return np.where(clear * next(iter(votes[votes != 0]), 1) < 0, -1.0, 1.0)


def _largest_by_chance(n_genes: int, n_samples: int) -> float:
    """The 95% point of the first eigenvalue of independent genes' correlations (Johnstone 2001)."""
    roots = np.sqrt([max(n_samples - 1.5, 0.5), n_genes - 0.5])
    spread = roots.sum() * np.cbrt((1 / roots).sum())
    return (roots.sum() ** 2 + _TRACY_WIDOM_95 * spread) / max(n_samples - 1, 1)


def _weighted_mean(values: Values, weights: NDArray[np.float64], engine: Engine) -> Block:
    """Missing for a sample whose genes have under half of the weight."""

    def sums(block: Block, weights: NDArray[np.float64]) -> Block:
        return np.array([weights @ np.nan_to_num(block), np.abs(weights) @ ~np.isnan(block)])

    weights = weights / np.abs(weights).sum()
    blocks = engine.host_blocks(values).beside(weights)
    total, share = engine.fold(sums, np.add, blocks, label="Scoring samples")
    # Rounded, so that a sample at the median is not put in a group by rounding error.
    return np.where(share.round(9) >= 0.5, total / share.clip(0.25), np.nan).round(12)


def _correlations(values: Values, score: Block, engine: Engine) -> NDArray[np.float64]:
    def correlate(block: Block, score: Block) -> Block:
        return _unit_profiles(block) @ score

    unit = _unit_profiles(score[None])[0]
    return engine.map(correlate, engine.host_blocks(values), unit, label="Scoring genes")


def _unit_profiles(block: Block) -> Block:
    """Centred rows of length 1, with gaps at their mean. A constant row is all zeros."""
    present = ~np.isnan(block)
    means = np.nansum(block, 1, keepdims=True) / present.sum(1, keepdims=True).clip(1)
    return unit_rows(np.where(present, block, means))
