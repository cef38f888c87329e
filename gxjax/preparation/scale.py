"""What the values are, and how they become logarithms exactly once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gxjax.errors import InputError
from gxjax.preparation.survey import Survey

Block = NDArray[np.float64]
LOG_BASES = {"log2": 2.0, "log10": 10.0, "ln": float(np.e)}
_LARGEST_LOG = 100

UNCHANGED = "used as they are"
_NOT_LOGGED = "not logged, because some are negative"
_LOG, _LOG_PLUS_ONE = "taken as log2", "taken as log2(1 + value)"
# Saved results name their step, so the keys are part of the result format.
STEPS: dict[str, Callable[[Block], Block]] = {
    UNCHANGED: np.asarray,
    _NOT_LOGGED: np.asarray,
    _LOG: np.log2,
    _LOG_PLUS_ONE: lambda block: np.log2(block + 1),
}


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


def step_to_logs(scale: str, found: Survey) -> str:
    """Which of the `STEPS` suits values other than counts."""
    if scale in LOG_BASES:
        return UNCHANGED
    if found.least < 0:
        return _NOT_LOGGED
    return _LOG_PLUS_ONE if found.least == 0 else _LOG
