"""Fitting the heterogeneity factors and the linear model over blocks of genes."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.analyses.differential.moderation import fit_prior
from gxjax.analyses.differential.pvalues import Vector
from gxjax.data.design import Design
from gxjax.data.values import Values
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.differential.factors import (
    Factors,
    no_factors,
    summarise_factors,
    update_factors,
)
from gxjax.methods.differential.regression import RobustFit, robust_z
from gxjax.numerics.moments import merge_moments
from gxjax.preparation.genes import GeneFacts

_MOST_PASSES = 200
_REFITS, _NULL_T = 3, 2.0
_WIDEST_SCALE = 3.0
_FEWEST_GENES = 50


class Fit(NamedTuple):
    """The tested coefficient of every gene."""

    effect: Vector
    se: Vector
    z: Vector
    variance: Vector


@jax.jit
def _fit_block(y: Float[Array, "genes samples"], factors: Factors, design: Array) -> RobustFit:
    return robust_z(factors.correct(y), design)


class Fitter:
    """Holds the blocks of the testable genes, which all the passes share."""

    def __init__(self, engine: Engine, values: Values, facts: GeneFacts, design: Design) -> None:
        self.engine, self.facts, self.design = engine, facts, design
        self.blocks = engine.blocks(values, work_per_row=32 * values.shape[1], reused=True)
        self.no_factors = no_factors(values.shape[1], values.dtype)

    def fit(self, factors: Factors) -> Fit:
        design = self.design
        fit = self.engine.map(_fit_block, self.blocks, factors, design.matrix, label="Fitting")
        effect, se, z = (
            np.asarray(column)[:, design.tested][:, 0] for column in (fit.effect, fit.se, fit.z)
        )
        return Fit(effect, se, z, np.asarray(fit.residual_ss) / design.residual_df)

    def moderated_t(self, fit: Fit) -> tuple[Vector, float]:
        """Smyth's statistic, and its degrees of freedom."""
        df = self.design.residual_df
        prior = fit_prior(fit.variance, df)
        unscaled = np.square(np.linalg.pinv(self.design.matrix)[self.design.tested]).sum()
        t = fit.effect / np.sqrt(unscaled * prior.shrink(fit.variance, df))
        return t, min(df + prior.df, df * len(t))

    def published_factors(self) -> Factors:
        factors = self._factors(1 / self.facts.sum_of_squares, fit_scale=True)
        if not factors.converged:
            raise InputError(
                "The published heterogeneity factors do not converge on these data, which may "
                "have no common profile to regress on. Leave out --as-published."
            )
        return factors

    def safe_factors(self) -> tuple[Factors, str]:
        """Factors that log ratios, near-constant genes and one-sided change cannot damage."""
        squares = self.facts.sum_of_squares
        if len(squares) < _FEWEST_GENES:
            return self.no_factors, f"none, with under {_FEWEST_GENES} genes"
        weights = 1 / squares.clip(np.quantile(squares, 0.1))
        fit_scale = self.facts.mean.var() > squares.mean() / len(self.design.matrix)
        factors = self._safest(weights, fit_scale)
        for _ in range(_REFITS):
            unchanged = np.abs(self.moderated_t(self.fit(factors))[0]) < _NULL_T
            if unchanged.sum() >= _FEWEST_GENES // 2:
                factors = self._safest(weights * unchanged, fit_scale)
        scaled = np.ptp(np.asarray(factors.scale)) > 0
        return factors, "an offset and a scale" if scaled else "an offset"

    def _safest(self, weights: NDArray[np.float64], fit_scale: bool) -> Factors:
        factors = self._factors(weights, fit_scale)
        scale = np.asarray(factors.scale)
        sound = (
            factors.converged and 1 / _WIDEST_SCALE <= scale.min() <= scale.max() <= _WIDEST_SCALE
        )
        return factors if sound else self._factors(weights, fit_scale=False)

    def _factors(self, weights: NDArray[np.float64], fit_scale: bool) -> Factors:
        return self.engine.iterate(
            summarise_factors,
            merge_moments,
            lambda summary, factors: update_factors(summary, factors, bool(fit_scale)),
            self.no_factors,
            self.blocks.beside(weights),
            until=lambda factors: bool(factors.converged) or int(factors.steps) >= _MOST_PASSES,
            label="Normalising",
        )
