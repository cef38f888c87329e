"""Fitting the heterogeneity factors over blocks of genes, as published or safely."""

import functools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from gxjax.analyses.differential.fitting import fit_model
from gxjax.analyses.differential.pvalues import Vector
from gxjax.engine import Blocks, Engine
from gxjax.errors import InputError
from gxjax.methods.differential.factors import (
    Factors,
    FactorSums,
    summarise_factors,
    update_factors,
)
from gxjax.methods.differential.model import LinearModel
from gxjax.preparation.survey import GeneFacts

MOST_PASSES = 200
_REFITS = 3
_UNCHANGED_P = special.erfc(2 / np.sqrt(2))  # |t| < 2
_WIDEST_SCALE = 3.0
FEWEST_GENES = 50


@jax.jit
def _added(first: FactorSums, second: FactorSums) -> FactorSums:
    return jax.tree.map(jnp.add, first, second)


@dataclass(frozen=True)
class FactorFitter:
    """`model` has no factors yet, and `facts` describe the genes in `blocks`."""

    engine: Engine
    blocks: Blocks
    facts: GeneFacts
    model: LinearModel

    def published(self) -> Factors:
        factors = self._fitted(1 / self.facts.sum_of_squares, True, self.model.factors)
        # A line for each sample would pass through two genes exactly, and leave nothing to test.
        if not (factors.converged and np.isfinite(factors.scale).all() and self.blocks.n_rows > 2):
            raise InputError(
                "The published heterogeneity factors cannot be fitted to these data, which may "
                "have too few genes or no common profile to regress on. Add --normalise none."
            )
        return factors

    def safe(self, *, may_scale: bool) -> Factors:
        """Factors that log ratios, near-constant genes and one-sided change cannot damage."""
        n_samples, n_tested = len(self.model.design), self.model.n_tested
        variances = self.facts.sum_of_squares / (n_samples - self.facts.n_missing)
        weights = 1 / variances.clip(np.quantile(variances, 0.1))
        fit_scale = may_scale and bool(self.facts.mean.var() > variances.mean())
        factors = self._sound(weights, fit_scale, self.model.factors)
        largest_f = special.chdtri(n_tested, _UNCHANGED_P) / n_tested
        for _ in range(_REFITS):
            fit = fit_model(self.engine, self.blocks, replace(self.model, factors=factors))
            unchanged = fit.moderated_f(fit.prior()) < largest_f
            if unchanged.sum() >= FEWEST_GENES // 2:
                factors = self._sound(weights * unchanged, fit_scale, factors)
        return factors

    def _sound(self, weights: Vector, fit_scale: bool, start: Factors) -> Factors:
        factors = self._fitted(weights, fit_scale, start)
        scale = np.asarray(factors.scale)
        if factors.converged and 1 / _WIDEST_SCALE <= scale.min() <= scale.max() <= _WIDEST_SCALE:
            return factors
        return self._fitted(weights, False, self.model.factors)

    def _fitted(self, weights: Vector, fit_scale: bool, start: Factors) -> Factors:
        origin = np.average(self.facts.mean, weights=weights)
        return self.engine.iterate(
            functools.partial(summarise_factors, has_gaps=self.model.has_gaps),
            _added,
            lambda sums, factors: update_factors(sums, factors, origin, fit_scale),
            replace(start, steps=self.model.factors.steps, converged=self.model.factors.converged),
            self.blocks.beside(weights),
            origin,
            until=lambda factors: bool(factors.converged) or int(factors.steps) >= MOST_PASSES,
            label="Normalising",
        )
