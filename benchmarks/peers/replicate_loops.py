"""The methods of `compare` as one would write them with SciPy and scikit-learn, and a loop."""

import functools
import warnings

import numpy as np
from scipy import linalg, special, stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, lasso_path
from sklearn.neighbors import NearestNeighbors

from benchmarks.peers.scikit_learn import _SeededMixture
from gxjax.analyses.compare.tasks import Truth, task_of
from gxjax.options.simulators import SIMULATORS
from gxjax.simulate import simulator_named


def loop(job):
    """One metric for each seed. Studies are drawn and scored by the same code as in `compare`."""
    method, simulator, keywords, metric, seeds = job
    settings, draw = SIMULATORS[simulator](**keywords), simulator_named(simulator).draw
    studies = [draw(seed, settings) for seed in seeds]
    found = [method(study.values[:], study.labels) for study in studies]
    stacked = {name: np.array([each[name] for each in found]) for name in found[0]}
    labels = np.array([study.labels for study in studies])
    truth = Truth([study.truth for study in studies], labels, settings, 0.05)
    return task_of(simulator).score(stacked, truth)[metric]


def robust_z(y, labels):
    weights, corrected = 1 / y.var(1), y
    for _ in range(6):  # as many as the factors take to settle
        level = corrected.mean(1)
        centred = level - np.average(level, weights=weights)
        scale = (weights * centred) @ y / (weights @ centred**2)
        offset = (weights @ y - scale * (weights @ level)) / weights.sum()
        scale /= scale.mean()
        corrected = (y - (offset - scale * offset.mean())) / scale
    first, second = (corrected[:, labels == group] for group in (0, 1))
    variance = first.var(1) / first.shape[1] + second.var(1) / second.shape[1]
    p = 2 * special.ndtr(-np.abs(second.mean(1) - first.mean(1)) / np.sqrt(variance))
    p_fwer = np.minimum((len(p) + 1 - stats.rankdata(p, "min")) * p, 1)
    return {"p": p, "p_fwer": p_fwer, "q": stats.false_discovery_control(p)}


def knn_vote(logs, labels, permutations=1000, p0=0.01):
    profiles = stats.zscore(np.sign(logs) * np.expm1(np.abs(logs) * np.log(2)), axis=1)
    markers, classes = profiles[labels >= 0], labels[labels >= 0]
    genes, shuffled = profiles.astype(np.float32), markers.astype(np.float32)
    orders = np.tile(np.arange(logs.shape[1]), (permutations, 1))
    r_max, better = (genes @ shuffled.T).max(1), 0
    for part in np.split(np.random.default_rng(0).permuted(orders, axis=1), permutations // 20):
        products = shuffled[:, part].reshape(-1, logs.shape[1]) @ genes.T
        better += (products.reshape(len(markers), len(part), -1).max(0) > r_max).sum(0)
    votes = classes[NearestNeighbors(n_neighbors=2).fit(markers).kneighbors(profiles)[1]]
    called = (better <= p0 * permutations) & (votes[:, 0] == votes[:, 1])
    return {"classes": np.where(called, votes[:, 0], -1)}


def _spread(x, y, sigma):
    return sigma * np.sqrt(max(x[:, y == label].var(1, ddof=1).max() for label in (0, 1)))


def _by_scipy(x, y, spread):
    mean = x.mean(1)
    centred = x - mean[:, None]
    system = centred @ centred.T + len(y) * spread**2 * np.eye(len(x))
    weights = linalg.lapack.dposv(system, centred @ y)[1]
    return weights, y.mean() - weights @ mean


def _by_ridge(x, y, spread):
    fit = Ridge(len(y) * spread**2).fit(x.T, y)
    return fit.coef_, fit.intercept_


def _spread_error(solve, x, y, sigma=0.6, leave_one_out=True):
    spread = _spread(x, y, sigma)
    weights, intercept = solve(x, y, spread)
    margins = (2 * y - 1) * (weights @ x + intercept - 0.5)
    error = special.ndtr(-margins / (spread * np.linalg.norm(weights))).mean()
    found = {"weights": weights, "intercept": intercept, "error": error}
    if leave_one_out:
        wrong = 0
        for left, kept in enumerate(~np.eye(len(y), dtype=bool)):
            rest = x[:, kept], y[kept]
            weights, intercept = solve(*rest, _spread(*rest, sigma))
            wrong += (weights @ x[:, left] + intercept > 0.5) != y[left]
        found["loo_error"] = wrong / len(y)
    return found


scipy_spread = functools.partial(_spread_error, _by_scipy)
ridge_spread = functools.partial(_spread_error, _by_ridge)


def lasso_ranking(values, series):
    """Each target's own past is regressed out of everything, which leaves it unpenalised."""
    before = np.flatnonzero(np.diff(series) == 0)
    x, y = (stats.zscore(values[:, times], axis=1) for times in (before, before + 1))
    noise_level = np.sqrt(2 * np.log(len(x) + 1) / len(before))
    penalties, score = np.geomspace(1.001, min(noise_level / 4, 0.2002), 30), []
    for own, target in zip(x, y, strict=True):
        inputs = (x - np.outer(x @ own / len(own), own)).T
        target = target - own * (own @ target) / len(own)
        target /= target.std()
        shared = {"precompute": inputs.T @ inputs, "Xy": target @ inputs, "check_input": False}
        path = lasso_path(inputs, target, alphas=penalties, tol=1e-4, max_iter=10**5, **shared)[1]
        score.append(np.abs(path).mean(1))
    return {"score": np.array(score)}


def mixture(values, _, components=3, factors=3, restarts=5):
    """With gxjax's priors, starts and tolerance, which is 1e-6 for each point."""
    profiles = values - np.median(values, axis=0)
    points = PCA(factors).fit_transform(profiles - profiles.mean(1, keepdims=True))
    model = _SeededMixture(
        n_components=components,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1,
        degrees_of_freedom_prior=factors + 2,
        n_init=restarts,
        max_iter=1000,
        tol=1e-6 * len(points),
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return {"cluster": model.fit_predict(points)}
