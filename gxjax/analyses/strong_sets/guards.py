"""Guards against selection: the whole search again, on shuffled labels and inside folds."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.strong_sets.appraisal import padded, values_of
from gxjax.analyses.strong_sets.budget import FOLDS, SHUFFLES, Job, Vector, jobs_for
from gxjax.analyses.strong_sets.candidates import Candidates, standardised
from gxjax.analyses.strong_sets.classes import Target, sample_weights
from gxjax.analyses.strong_sets.searching import affordable_step
from gxjax.analyses.strong_sets.workload import Workload
from gxjax.engine import Blocks, Engine
from gxjax.methods.strong_sets.bricks import sets_per_step
from gxjax.methods.strong_sets.forecast import share_screened
from gxjax.methods.strong_sets.problem import SHARP_SIGMA
from gxjax.methods.strong_sets.ranking import Sets
from gxjax.methods.strong_sets.refitting import refit
from gxjax.methods.strong_sets.search import is_exhaustive, least_errors
from gxjax.methods.strong_sets.spread import counted_errors
from gxjax.options.strong_sets import StrongSetsOptions
from gxjax.preparation.subjects import shuffles_of

_PERMUTATIONS, _FOLDS, _PILOTS = 99, 10, 4
_CAP_QUANTILES = (0, 0.45, 0.6, 0.8, 1)
_TIED = 1 + 1e-9

# By size: each shuffle's least error, and the cap past which that is given as ∞.
Null = dict[int, tuple[Vector, float]]


@dataclass(frozen=True)
class HeldOut:
    """Each sample's error, NaN if it lacks a gene of its fold's set, and each fold's set."""

    errors: Vector
    chosen: list[tuple[int, ...]]


@dataclass(frozen=True)
class Guards:
    """`x` holds the values that the search itself saw."""

    candidates: Candidates
    x: NDArray[np.float64]
    n_subjects: int
    load: Workload
    options: StrongSetsOptions
    engine: Engine

    @property
    def n_permutations(self) -> int:
        return _PERMUTATIONS if self.options.permutations is None else self.options.permutations

    @property
    def n_folds(self) -> int:
        return min(_FOLDS if self.options.folds is None else self.options.folds, self.n_subjects)

    def jobs(self, target: Target, sets: pd.DataFrame) -> list[Job]:
        """Shuffles need only tell whether they beat the errors of these sets."""
        caps = {size: _caps_for(sets.loc[sets["size"] == size]) for size in self.load.sizes}
        uncapped = {size: np.full_like(levels, np.inf) for size, levels in caps.items()}

        def jobs(guard: str, repeats: int, pilots: Any, caps: dict[int, Vector]) -> list[Job]:
            def forecast(size: int) -> Vector:
                problems = ((self.x, y, self._weights(y), self.options.sigma) for y in pilots)
                return np.mean([share_screened(*p, caps[size], size) for p in problems], axis=0)

            return (
                jobs_for(guard, target.name, repeats, self.load, caps, forecast) if repeats else []
            )

        return [
            *jobs(FOLDS, self.n_folds, [target.labels], uncapped),
            *jobs(SHUFFLES, self.n_permutations, self._shuffles(target, _PILOTS), caps),
        ]

    def shuffled(self, target: Target, jobs: list[Job]) -> Null:
        caps = self._caps(jobs, SHUFFLES, target)
        if not caps:
            return {}

        def kernel(shuffles: NDArray[np.float64]) -> dict[int, Sets]:
            return self._search(self.x, shuffles[0], self._weights(shuffles[0]), caps)

        shuffles = self._shuffles(target, self.n_permutations)
        blocks = self._one_by_one(shuffles)
        found = self.engine.map(kernel, blocks, label=f"{target.name!r}, shuffled")
        return {
            size: (np.where(found[size].error <= cap, found[size].error, np.inf), cap)
            for size, cap in caps.items()
        }

    def cross_validate(self, target: Target, jobs: list[Job]) -> dict[int, HeldOut]:
        """By size. Gaps, SDs, class weights, the best set and its classifier are all refitted."""
        caps, labels, options = self._caps(jobs, FOLDS, target), target.labels, self.options
        results = {size: HeldOut(np.full(len(labels), np.nan), []) for size in caps}
        if not caps:
            return results

        # A fold imputes on its own: other processes and the checkpoints know only the outer pass.
        worker = self.engine.of_this_worker()

        def kernel(folds: NDArray[np.bool_]) -> dict[int, tuple[NDArray[Any], ...]]:
            fitted = ~folds[0]
            values = self.candidates.filled(fitted, worker)
            x = values if options.as_published else standardised(values, fitted)
            found = self._search(x, labels, self._weights(labels, fitted), caps)
            return {size: self._tested(values, labels, fitted, found[size]) for size in caps}

        folds = self._folds(target)
        blocks = self._one_by_one(folds)
        tested = self.engine.map(kernel, blocks, label=f"{target.name!r}, in folds")
        for size, (errors, genes) in tested.items():
            results[size].errors[:] = errors.T[folds.T]
            results[size].chosen.extend(map(tuple, genes.tolist()))
        return results

    def _tested(
        self, values: NDArray[np.float64], labels: Vector, fitted: NDArray[np.bool_], best: Sets
    ) -> tuple[NDArray[Any], ...]:
        members, options = padded(best.genes.tolist(), self.options.size)[0], self.options
        found = refit(
            values_of(values, members), labels, fitted, options.sigma, options.as_published
        )
        weights, intercept = jax.device_get((found.weights, found.intercept))
        scores = weights @ values_of(self.candidates.measured, members) + intercept
        errors = np.where(
            np.isnan(scores), np.nan, counted_errors((2 * labels - 1) * (scores - 0.5))
        )
        return errors[None], np.asarray(best.genes)

    def _search(
        self, x: NDArray[np.float64], labels: Vector, weights: Vector, caps: dict[int, float]
    ) -> dict[int, Sets]:
        load, sigma = self.load, self.options.sigma
        exhaustive = [size for size in load.sizes if is_exhaustive(size, load.forced)]
        largest = max(*caps, *exhaustive)
        limits = np.array([caps.get(size, -1.0) for size in range(1, largest + 1)])
        if largest > exhaustive[-1]:  # the beam starts from the true best, however poor
            limits[exhaustive[-1] - 1] = np.inf
        # Most bricks are skipped, so short steps waste less.
        step = affordable_step(sets_per_step() // 8, len(labels), self.engine)
        static = largest, step, load.forced, sigma < SHARP_SIGMA
        problem = x, labels, weights, np.float64(sigma), limits
        return jax.device_get(least_errors(*problem, *static))

    def _one_by_one(self, rows: NDArray[Any]) -> Blocks:
        working_space = self.load.worker_bytes
        return self.engine.blocks(rows, work_per_row=working_space, most_rows=1, on_host=True)

    def _caps(self, jobs: list[Job], guard: str, target: Target) -> dict[int, float]:
        ours = (job for job in jobs if (job.guard, job.target) == (guard, target.name))
        return {size: job.cap for job in ours if job.level >= 0 for size in job.sizes}

    def _weights(self, labels: Vector, counted: NDArray[np.bool_] | bool = True) -> Vector:
        return sample_weights(labels, self.options.as_published, counted)

    def _shuffles(self, target: Target, count: int) -> NDArray[np.float64]:
        random = np.random.default_rng([self.options.seed, 0])
        return shuffles_of(target.labels, target.subjects, count, random)

    def _folds(self, target: Target) -> NDArray[np.bool_]:
        """Each fold's held-out samples. Both classes are dealt out evenly, a subject at a time."""
        subjects = np.arange(len(target.labels)) if target.subjects is None else target.subjects
        share = np.bincount(subjects, target.labels) / np.bincount(subjects)
        draws = np.random.default_rng([self.options.seed, 1]).random(len(share))
        turn = np.lexsort((draws, share)).argsort()[subjects]
        return turn % self.n_folds == np.arange(self.n_folds)[:, None]


def _caps_for(sets: pd.DataFrame) -> Vector:
    """Errors that cover ever more of the sets. One of them covers all the strong sets."""
    errors = sets["error"].to_numpy()
    strong = errors.max(initial=errors.min(), where=sets["strong"].to_numpy())
    return _TIED * np.sort([*np.quantile(errors, _CAP_QUANTILES, method="lower"), strong])


def p_search(sets: pd.DataFrame, null: Null) -> Vector:
    """For each of the sets. NaN where the budget did not reach."""
    sizes, errors = sets["size"].to_numpy(), sets["error"].to_numpy()
    p, least = np.full(len(sets), np.nan), {size: null[size][0] for size in null}
    adjusted = adjusted_p(least, {size: errors[sizes == size] for size in null}) if null else {}
    for size, (_, cap) in null.items():
        p[sizes == size] = np.where(errors[sizes == size] <= cap, adjusted[size], np.nan)
    return p


def adjusted_p(least: dict[int, Vector], errors: dict[int, Vector]) -> dict[int, Vector]:
    """P-values of the `errors` of each size, allowing for the look at every size (min-P).

    `least` holds each shuffle's least error of a size, or ∞ if that is only known to be above those
    of the real sets. Such a shuffle is counted wherever its unknown rank could matter.
    """
    pools = {size: np.sort([*least[size], errors[size].min()]) for size in least}

    def rank(size: int, values: Vector) -> NDArray[np.intp]:
        return np.searchsorted(pools[size], _TIED * values, side="right")

    ranks = [np.where(np.isinf(least[size]), np.inf, rank(size, least[size])) for size in least]
    best_rank = np.sort(np.min(ranks, axis=0))

    def p(own_rank: NDArray[np.intp]) -> Vector:
        unknown = sum((own_rank - np.isfinite(pool).sum()).clip(0) for pool in pools.values())
        as_good = np.searchsorted(best_rank, own_rank, side="right") + unknown
        return ((1 + as_good) / (1 + len(best_rank))).clip(max=1)

    return {size: p(rank(size, errors[size])) for size in least}
