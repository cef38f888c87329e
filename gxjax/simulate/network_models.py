"""Ways in which a network makes time courses.

Each overwrites courses of noise, one time after another, and gives them with the true weights.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from gxjax.data.scratch import Scratch
from gxjax.data.values import row_ranges

_SUBSTEPS = 10

Frame = NDArray[np.float64]  # genes × series, at one time


class SimulatedCourses:
    """Time courses that are made one time at a time, and read by gene. Large ones are on disk.

    As a matrix, their samples are each series in turn.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, n_genes: int, n_series: int, n_times: int) -> None:
        self.n_genes, self.sizes = n_genes, (n_genes, n_series, n_times)
        self.shape, self._times = (n_genes, n_series * n_times), range(n_times)
        self._frames = Scratch(n_series)

    @classmethod
    def of_noise(cls, random: np.random.Generator, *sizes: int) -> Self:
        courses = cls(*sizes)
        for rows in row_ranges(courses):
            drawn = random.normal(size=(rows.stop - rows.start, *sizes[1:]))
            for time in courses._times:
                courses.put(time, drawn[:, :, time], rows.start)
        return courses

    def at(self, time: int, rows: slice = slice(None)) -> Frame:
        start, stop, _ = rows.indices(self.n_genes)
        return self._frames[time * self.n_genes + start : time * self.n_genes + stop]

    def put(self, time: int, frame: Frame, first_row: int = 0) -> None:
        self._frames.write(time * self.n_genes + first_row, frame)

    def update(self, change: Callable[[int, Frame], Frame]) -> Self:
        """Replace each frame in turn by `change(time, frame)`."""
        for time in self._times:
            self.put(time, change(time, self.at(time)))
        return self

    def __getitem__(self, rows: slice) -> NDArray[np.float64]:
        by_time = [self.at(time, rows) for time in self._times]
        return np.stack(by_time, axis=2).reshape(-1, self.shape[1])


Drawn = tuple[SimulatedCourses, sparse.csr_array]


def linear(random: np.random.Generator, wiring: sparse.csr_array, noise: SimulatedCourses) -> Drawn:
    """Absolute weights sum to under 1 for each target, which makes the network stable."""
    return _stepped(noise, lambda past, new: 0.25 * past + wiring @ past + 0.5 * new), wiring


def sigmoid(
    random: np.random.Generator, wiring: sparse.csr_array, noise: SimulatedCourses
) -> Drawn:
    return _stepped(noise, lambda past, new: np.tanh(3 * wiring @ past) + 0.5 * new), wiring


def discrete(
    random: np.random.Generator, wiring: sparse.csr_array, noise: SimulatedCourses
) -> Drawn:
    """Three levels. A gene follows the sign of its inputs, or one time in three is drawn afresh."""

    def step(past: Frame, new: Frame) -> Frame:
        afresh = random.random(past.shape) < 1 / 3
        levels = np.sign(_signs(wiring) @ past.round().clip(-1, 1))
        return np.where(afresh, random.integers(-1, 2, past.shape), levels) + 0.1 * new

    return _stepped(noise, step), wiring


def pathway(
    random: np.random.Generator, wiring: sparse.csr_array, noise: SimulatedCourses
) -> Drawn:
    """Chains of ten genes, each passing its signal on one step later."""
    order = random.permutation(noise.n_genes)
    link = np.flatnonzero(np.arange(noise.n_genes) % 10)
    chains = sparse.csr_array(
        (np.full(len(link), 0.8), (order[link], order[link - 1])), wiring.shape
    )
    return _stepped(noise, lambda past, new: chains @ past + 0.6 * new), chains


def modules(
    random: np.random.Generator, wiring: sparse.csr_array, noise: SimulatedCourses
) -> Drawn:
    """Groups of five genes that share a profile. All pairs in a group count as edges."""
    group = random.permutation(noise.n_genes) // 5
    member = sparse.csr_array((np.ones(noise.n_genes), (np.arange(noise.n_genes), group)))
    together = sparse.csr_array(member @ member.T - sparse.eye_array(noise.n_genes))
    profiles = SimulatedCourses.of_noise(random, *noise.sizes)
    return noise.update(lambda time, own: profiles.at(time)[group] + 0.7 * own), together


def kinetic(
    random: np.random.Generator, wiring: sparse.csr_array, noise: SimulatedCourses
) -> Drawn:
    """Unseen proteins act on transcription through Hill functions, in continuous time.

    In each series a fifth of the genes are perturbed for the first half. mRNA is read with noise.
    """
    (n_genes, n_series, n_times), links = noise.sizes, wiring.tocoo()
    half_way, steepness, strength = random.uniform((0.2, 1, 2), (0.8, 4, 5), (links.nnz, 1, 3)).T
    effects = (np.sign(links.data) * strength[0], (links.row, np.arange(links.nnz)))
    gathered = sparse.csr_array(effects, (n_genes, links.nnz))
    rates, basal = random.uniform(0.5, 1.5, (2, n_genes, 1)), random.normal(0, 0.5, (n_genes, 1))
    push = (random.random((n_genes, n_series)) < 0.2) * random.normal(0, 3, (n_genes, n_series))
    state = np.full((2, n_genes, n_series), 0.5)
    for step in range(-10 * _SUBSTEPS, n_times * _SUBSTEPS):
        if step >= 0 and step % _SUBSTEPS == 0:
            time = step // _SUBSTEPS
            noise.put(time, state[0] * np.exp(0.07 * noise.at(time)))
        bound = special.expit(steepness.T * np.log(state[1, links.col] / half_way.T))
        drive = gathered @ (bound - 0.5) + basal + push * (0 <= 2 * step < n_times * _SUBSTEPS)
        made, pace = np.stack([special.expit(drive), state[0]]), rates / _SUBSTEPS
        jitter = 0.03 * np.sqrt(pace * (made + state)) * random.normal(size=state.shape)
        state = (state + pace * (made - state) + jitter).clip(1e-3)
    background = SimulatedCourses.of_noise(random, *noise.sizes)
    return noise.update(lambda time, read: read + 0.02 * background.at(time)), _signs(wiring)


def _signs(wiring: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((np.sign(wiring.data), wiring.indices, wiring.indptr), wiring.shape)


def _stepped(noise: SimulatedCourses, step: Callable[[Frame, Frame], Frame]) -> SimulatedCourses:
    return noise.update(lambda time, new: step(noise.at(time - 1), new) if time else new)


MODELS = {model.__name__: model for model in (linear, sigmoid, discrete, pathway, modules, kinetic)}
