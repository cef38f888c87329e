"""For each command: what its methods are given and give back, and how that is scored."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gxjax.options.declaration import Options
from gxjax.simulate import Simulation
from gxjax.simulate.simulation import Draw

# Arrays by name, each with a first axis of replicates.
Found = dict[str, NDArray[Any]]
Scores = dict[str, ArrayLike]
Tables = dict[str, Any]  # of DataFrames


class Replicate(NamedTuple):
    """One study as a method sees it: genes × samples, its labels, and a seed for the method."""

    values: Any
    labels: Any
    seed: Any


class Truth(NamedTuple):
    """What is true of several replicates, with their settings and the level of the tests."""

    each: list[Any]
    labels: NDArray[np.intp]
    settings: Any
    level: float


class Analysed(NamedTuple):
    """A command's tables and facts for one study, with the study and its labels."""

    tables: Tables
    study: Simulation
    labels: NDArray[np.intp]
    facts: Any

    @property
    def genes(self) -> Any:
        """The table of genes, in the matrix's order."""
        return self.tables["genes"].set_index("gene").reindex(self.study.matrix.genes.index)


def missing_share(
    outputs: Iterable[NDArray[Any]], judged: NDArray[np.bool_] | bool = True
) -> NDArray[np.float64]:
    """For each replicate, the largest share of an output's `judged` entries that are NaN."""
    shares = [
        np.isnan(output).mean(tuple(range(1, output.ndim)), where=judged) for output in outputs
    ]
    return np.max(shares, axis=0)


@dataclass(frozen=True)
class Kernel:
    """A pure function as `compare` runs it: `run` takes stacked replicates and `options`.

    `cells(genes, samples, options)` is about how many numbers it works on for each replicate.
    """

    run: Callable[[Replicate, Any], Found]
    options: type[Options]
    cells: Callable[[int, int, Any], int] = lambda genes, samples, options: genes * samples


@dataclass(frozen=True)
class Task:
    """The question that a command answers, and how any method's answer is scored.

    `outputs` says how many axes of genes each has. A method may give any of them.
    `read` takes them from the command's tables, and `unscored` switches off its other work.
    `unanswered` is the share of each replicate's answer that is missing; at 1 it cannot be scored.
    `as_kernel` gives the pure function that equals the command with some options, where one does.
    """

    outputs: dict[str, int]
    metrics: tuple[str, ...]
    score: Callable[[Found, Truth], Scores]
    unanswered: Callable[[Found, Truth], NDArray[np.float64]]
    read: Callable[[Analysed], dict[str, Any]]
    kernels: dict[str, Kernel]
    unscored: dict[str, Any] = field(default_factory=dict)
    as_kernel: Callable[[dict[str, Any], Draw], Kernel | None] = lambda keywords, first: None

    def cells(self, shape: tuple[int, ...]) -> int:
        """The numbers in a study, or in the largest output if that has more."""
        return max(shape[0] * shape[1], shape[0] ** max(self.outputs.values()))


def task_of(command: str) -> Task:
    return importlib.import_module(f"{__name__}.{command.replace('-', '_')}").TASK
