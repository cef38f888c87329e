"""The classes to separate from the rest, and how their samples are weighed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import levels_of
from gxjax.errors import InputError, some
from gxjax.options.strong_sets import StrongSetsOptions

_SMALLEST_CLASS = 3


@dataclass(frozen=True)
class Target:
    """`labels` are 1 for the class and 0 for the `rest`.

    `subjects` number the samples' subjects, if any has more than one.
    """

    name: str
    rest: str
    labels: NDArray[np.float64]
    subjects: NDArray[np.intp] | None = None


def choose_targets(
    classes: pd.Series, subjects: NDArray[np.intp] | None, options: StrongSetsOptions
) -> tuple[list[Target], list[str]]:
    """The targets, and a note on any class that is too small to be one."""
    levels, counts = levels_of(classes), classes.value_counts().to_dict()
    if options.target is not None and options.target not in levels:
        raise InputError(f"--target {options.target!r} is not one of {some(levels, 12)}.")
    # With two classes, each against the rest is one and the same search.
    wanted = [options.target] if options.target else levels[1:] if len(levels) == 2 else levels
    sides = {name: (counts[name], len(classes) - counts[name]) for name in wanted}
    small = [name for name in wanted if min(sides[name]) < _SMALLEST_CLASS]
    if small == wanted:
        inside, outside = sides[small[0]]
        raise InputError(
            f"Class {small[0]!r} of {options.label!r} has {inside} samples and the rest {outside}; "
            f"each side needs {_SMALLEST_CLASS}. Choose another --label, --target or --keep."
        )

    def target(name: str) -> Target:
        rest = levels[1 - levels.index(name)] if len(levels) == 2 else rest_of(name)
        return Target(name, rest, (classes == name).to_numpy(np.float64), subjects)

    note = f"Not searched, as each side needs {_SMALLEST_CLASS} samples: {some(small)}."
    return [target(name) for name in wanted if name not in small], [note] if small else []


def rest_of(name: str) -> str:
    """What the other classes are called, where there are several."""
    return f"not {name}"


def sample_weights(
    labels: NDArray[np.float64], as_published: bool, counted: NDArray[np.bool_] | bool = True
) -> NDArray[np.float64]:
    """Both classes weigh the same, unless `as_published`. Samples not `counted` weigh nothing."""
    weights = np.ones(len(labels)) * counted
    if as_published:
        return weights
    return weights / np.where(labels, weights @ labels, weights @ (1 - labels)).clip(1)


def error_rates(
    errors: NDArray[np.float64], labels: NDArray[np.float64], as_published: bool
) -> tuple[NDArray[np.float64], ...]:
    """Overall, in the class and in the rest, from each sample's error along the last axis.

    A sample whose error is NaN had no call, and does not count.
    """

    def mean(members: NDArray[np.bool_]) -> NDArray[np.float64]:
        called = members & ~np.isnan(errors)
        with np.errstate(invalid="ignore"):
            return errors.sum(-1, where=called) / called.sum(-1)

    inside, outside = mean(labels == 1), mean(labels == 0)
    return mean(labels >= 0) if as_published else (inside + outside) / 2, inside, outside
