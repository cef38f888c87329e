"""What the values are, and how they become logarithms exactly once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxjax.errors import InputError
from gxjax.preparation.survey import Survey

Block = NDArray[np.float64]
LOG_BASES = {"log2": 2.0, "log10": 10.0, "ln": float(np.e)}
_LARGEST_LOG = 100


class Step(NamedTuple):
    """A change to each gene's row, and its description for the summary."""

    apply: Callable[[Block], Block]
    description: str


UNCHANGED = Step(np.asarray, "used as they are")


def evident_scale(found: Survey) -> str:
    """Logarithms of an unknown base are called log2."""
    if found.whole and found.least == 0 and found.most > 30:
        return "counts"
    if max(found.most, -found.least) > _LARGEST_LOG:
        return "linear"
    # Ratios crowd around 1 with a long upper tail, as no logarithm of an intensity does.
    if found.least > 0 and found.mean < 2.5 and found.most > 4 * found.mean:
        return "ratio"
    return "log2"


def check_scale(declared: str, found: Survey) -> None:
    impossible = (
        max(found.most, -found.least) > _LARGEST_LOG
        if declared in LOG_BASES
        else {"ratio": found.least <= 0, "counts": found.least < 0, "linear": False}[declared]
    )
    if impossible:
        raise InputError(
            f"The scale is declared as {declared}, but the values run from {found.least:g} to "
            f"{found.most:g}. They look like --scale {evident_scale(found)}."
        )


def to_logs(scale: str, found: Survey) -> Step:
    if scale in LOG_BASES:
        return UNCHANGED
    if found.least < 0:
        return Step(np.asarray, "not logged, because some are negative")
    if scale == "counts":
        depth = found.sample_sums / found.sample_sums.mean()
        depth = np.where(depth > 0, depth, 1)
        return Step(lambda block: np.log2(block / depth + 1), "taken as log2(1 + count / depth)")
    if found.least == 0:
        return Step(lambda block: np.log2(block + 1), "taken as log2(1 + value)")
    return Step(np.log2, "taken as log2")
