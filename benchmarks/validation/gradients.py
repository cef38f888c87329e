"""The lasso's and the mixture's gradients on real studies, at default settings.

python -m benchmarks.validation.gradients [lasso] [mixture]

Each is compared with finite differences of an independent float64 solution, in both modes and both
precisions. An error is the distance between the slopes along several random directions, over
their length. The script fails if one exceeds 1%.
"""

import os
import sys
from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import digamma, softmax

from gxjax.methods import fit_mixture, lasso, lasso_path

DATA = Path(os.environ.get("GXJAX_TEST_DATA", "../shared/data"))
# Each study, and whether its values are yet to be logged.
STUDIES = {
    "golub": True,
    "khan_srbct": True,
    "nutt_glioma": False,
    "armstrong": True,
    "crc_gse16125": False,
    "nki295": False,
}
MOST_ERROR = 0.01


def logs_of(name):
    """Samples × genes, for the 2,000 most variable complete genes, in the file's order."""
    values = pd.read_csv(DATA / name / "expression.tsv.gz", sep="\t", index_col=0).dropna()
    if STUDIES[name]:
        values = np.log2(values.clip(lower=20 if values.min().min() <= 0 else None))
    return values[values.var(axis=1).rank(ascending=False) <= 2000].to_numpy(float).T


def exact_lasso(x, y, penalties):
    """One target's weights, by following the piecewise linear path (LARS) down to the penalties."""
    x = x / penalties
    weights, correlation = np.zeros(x.shape[1]), x.T @ y / len(x)
    level, support = np.abs(correlation).max(), [np.abs(correlation).argmax()]
    while level > 1:
        inverse = np.linalg.pinv(x[:, support])
        slope = len(x) * inverse @ (inverse.T @ np.sign(correlation[support]))
        fall = x.T @ (x[:, support] @ slope) / len(x)
        with np.errstate(divide="ignore", invalid="ignore"):
            events = np.array([(level - s * correlation) / (1 - s * fall) for s in (1, -1)])
            events[np.array([fall >= 1, fall <= -1]) | (len(support) == len(x))] = np.inf
            events[:, support] = np.where(
                weights[support] * slope < 0, -weights[support] / slope, np.inf
            )
        step, which = min(events.min(), level - 1), events.min(0).argmin()
        weights[support] += step * slope
        level = 1 if step == level - 1 else level - step
        if level > 1 and which in support:
            support.remove(which)
            weights[which] = 0
        elif level > 1:
            support.append(which)
        correlation = x.T @ (y - x @ weights) / len(x)
    assert np.abs(correlation).max() < 1 + 1e-6
    assert np.allclose(correlation[weights != 0], np.sign(weights[weights != 0]), 0, 1e-6)
    return weights / penalties


def exact_mixture(points, responsibilities):
    """The means and responsibilities at the fixed point that Bishop's (10.2) updates lead to."""
    (_, d), centred = points.shape, points - points.mean(0)
    for _ in range(200_000):
        beta = responsibilities.sum(0) + 1
        means = responsibilities.T @ centred / beta[:, None]
        scatter = (responsibilities.T[:, None] * centred.T) @ centred + np.cov(points.T)
        scale = np.linalg.inv(scatter - beta[:, None, None] * means[:, None] * means[..., None])
        df, offsets = beta + d + 1, centred - means[:, None]
        log_det = digamma((df - np.arange(d)[:, None]) / 2).sum(0) + np.linalg.slogdet(scale)[1]
        distances = df * ((offsets @ scale) * offsets).sum(2).T + d / beta
        new = softmax(digamma(beta) + (log_det - distances) / 2, axis=1)
        if np.abs(new - responsibilities).max() < 1e-11:
            return means + points.mean(0), new
        responsibilities = new
    raise AssertionError("The reference mixture did not converge.")


def finite_differences(function, argument, directions, step):
    return np.array(
        [function(argument + step * d) - function(argument - step * d) for d in directions]
    ) / (2 * step)


def relative_errors(found, exact):
    """Absolute where the exact slopes are all zero, as for a lasso with no weights."""
    length = np.linalg.norm(exact, axis=-1)
    return np.linalg.norm(found - exact, axis=-1) / np.where(length > 0, length, 1)


def in_both_modes(loss):
    """The slopes of `loss`, which also returns its fit, in reverse and in forward mode."""

    @jax.jit
    def slopes(directions, argument, *others):
        _, forward, fit = jax.linearize(lambda a: loss(a, *others), argument, has_aux=True)
        (gradient,) = jax.linear_transpose(forward, argument)(jnp.ones((), argument.dtype))
        reverse = (directions * gradient[None]).reshape(len(directions), -1).sum(1)
        return jnp.stack([reverse, jax.vmap(forward)(directions)]), fit

    def in_precision(dtype, *arguments):
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            return jax.device_get(slopes(*(np.asarray(a, dtype) for a in arguments)))

    return in_precision


def _parts(problem):
    """The training inputs, the target and each input's penalty, packed as one array."""
    return problem[:-1, :-1], problem[:-1, -1:], problem[-1, :-1]


@in_both_modes
def lasso_slopes(problem, held_out):
    fit = lasso(*_parts(problem))
    return jnp.square(fit(held_out[:, :-1]) - held_out[:, -1:]).mean(), fit.converged.all()


@in_both_modes
def path_slopes(problem, held_out):
    x, y, penalties = _parts(problem)
    path = lasso_path(x, y, jnp.array([8, 4, 2, 1], x.dtype), factors=penalties)
    fitted = held_out[:, :-1] @ path.weights_at(3).T
    return jnp.square(fitted - held_out[:, -1:]).mean(), path.converged.all()


def lasso_error(values, n_rows, penalties, random, dtype, slopes=lasso_slopes):
    """For the held-out loss of the last column, regressed on the others in the first rows.

    The worst error of the gradients for the inputs, the target and the penalties.
    """
    values = values.astype(np.float32).astype(float)
    problem, held_out = np.vstack([values[:n_rows], np.r_[penalties, 0]]), values[n_rows:]

    def exact_loss(problem):
        x, y, penalties = _parts(problem)
        weights = exact_lasso(x, y[:, 0], penalties)
        return np.square(held_out[:, :-1] @ weights - held_out[:, -1]).mean()

    directions = np.zeros((3, 4, *problem.shape))
    for index, scale in enumerate((1, 1, penalties)):
        for direction in directions[index]:
            part = _parts(direction)[index]
            part += scale * random.normal(size=part.shape)
    directions = directions.reshape(-1, *problem.shape)
    exact = finite_differences(exact_loss, problem, directions, 1e-8).reshape(3, -1)
    found, converged = slopes(dtype, directions, problem, held_out)
    return relative_errors(found.reshape(2, 3, -1), exact).max() if converged else np.inf


def check_lasso(values, centred, dtype):
    """100 inputs and 28 rows, with one penalty for all inputs and with one for each."""
    random = np.random.default_rng(0)
    for penalty, spread, slopes in product(
        (0.2, 0.05, 0.01), (0, 0.5), (lasso_slopes, path_slopes)
    ):
        some = values[:38, random.choice(values.shape[1], 101, replace=False)]
        penalties = penalty * np.exp(spread * random.normal(size=100))
        yield lasso_error(some - centred * some[:28].mean(0), 28, penalties, random, dtype, slopes)


@in_both_modes
def mixture_slopes(points, of_means, of_points):
    fit = fit_mixture(points, len(of_means), jax.random.key(0))
    return (fit.means * of_means).sum() + (fit.responsibilities * of_points).sum(), fit


def mixture_error(points, n_components, random, dtype):
    """For a weighted sum of the means and the responsibilities."""
    points = points.astype(np.float32).astype(float)
    of_means = random.normal(size=(n_components, points.shape[1])) / points.std(0)
    of_points = random.normal(size=(len(points), n_components)) / len(points) ** 0.5
    directions = random.normal(size=(3, *points.shape)) * points.std(0)
    found, fit = mixture_slopes(dtype, directions, points, of_means, of_points)
    start = exact_mixture(points, fit.responsibilities.astype(float))[1]

    def exact_loss(points):
        means, responsibilities = exact_mixture(points, start)
        return (means * of_means).sum() + (responsibilities * of_points).sum()

    exact = finite_differences(exact_loss, points, directions, 3e-5)
    return relative_errors(found, exact).max() if fit.converged else np.inf


def check_mixture(values, centred, dtype):
    """400 genes, on the leading principal components of their profiles."""
    random = np.random.default_rng(0)
    for d, n_components in (2, 3), (3, 5), (5, 4):
        genes = values[:, random.choice(values.shape[1], 400, replace=False)]
        genes = (genes - centred * genes.mean(0)).T
        axes = np.linalg.svd(genes - genes.mean(0), full_matrices=False).Vh[:d]
        yield mixture_error(genes @ axes.T, n_components, random, dtype)


if __name__ == "__main__":
    checks, passed = {"lasso": check_lasso, "mixture": check_mixture}, True
    studies = {name: logs_of(name) for name in STUDIES}
    for function in sys.argv[1:] or checks:
        errors = pd.DataFrame(
            {"study": name, "centred": centred, "dtype": dtype, "error": error}
            for name, centred, dtype in product(studies, (False, True), ("float32", "float64"))
            for error in checks[function](studies[name], centred, dtype)
        ).fillna(np.inf)
        worst = errors.pivot_table("error", "study", ["dtype", "centred"], "max")
        right = errors["error"] <= MOST_ERROR
        print(f"{function}: the largest errors\n{worst.to_string(float_format='{:.1e}'.format)}")
        print(f"{right.sum()} of {len(right)} are within {MOST_ERROR:.0%}.\n", flush=True)
        passed &= right.all()
    sys.exit(not passed)
