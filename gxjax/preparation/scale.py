"""What the values are, and how they become logarithms exactly once."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxjax.errors import InputError
from gxjax.preparation.survey import Survey

Block = NDArray[np.float64]
LOG_BASES = {"log2": 2.0, "log10": 10.0, "ln": float(np.e)}
_LARGEST_LOG = 100

# Saved results name their step, so these words are part of the result format.
UNCHANGED = "used as they are"
NOT_LOGGED = "not logged, because some are negative"
NEGATED = "negated, since fewer cycles mean more"
LOG, LOG_PLUS_ONE = "taken as log2", "taken as log2(1 + value)"
LOG_FLOORED = "taken as log2 above a floor"
LOG_OF_NONZERO = "taken as log2, with zeros as missing"
LOG_CPM = "taken as log2 counts per million"


@dataclass(frozen=True)
class Scaling:
    """What values are, and the `step` that makes logarithms of them.

    Logarithms of an unknown base are called log2. Those below `floor` are raised to it.
    """

    name: str
    step: str
    floor: float = -math.inf

    @property
    def takes_logs(self) -> bool:
        return self.step in (LOG, LOG_PLUS_ONE, LOG_FLOORED, LOG_OF_NONZERO)

    def to_logs(self, block: Block, levels: NDArray[np.float64] | None = None) -> Block:
        """Genes × samples as logarithms, less each sample's level if `levels` are given.

        A level comes out before a pseudocount or the floor, so that zeros stay where they are.
        """
        if self.step == LOG_PLUS_ONE:
            return np.log2((block if levels is None else block / np.exp2(levels)) + 1)
        logs = self.exact_logs(block) if levels is None else self.exact_logs(block) - levels
        return logs if self.floor == -math.inf else np.maximum(logs, self.floor)

    def exact_logs(self, block: Block) -> Block:
        """With no floor or pseudocount, so that a multiplier is a shift. Zero gives −∞."""
        if not self.takes_logs:
            return -block if self.step == NEGATED else block
        if self.step == LOG_OF_NONZERO:
            return np.log2(np.where(block > 0, block, np.nan))
        with np.errstate(divide="ignore"):
            return np.log2(block if self.step == LOG else np.maximum(block, 0))


LOGARITHMS = Scaling("log2", UNCHANGED)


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
        if declared in (*LOG_BASES, "ct")
        else {"ratio": found.least <= 0, "counts": found.least < 0, "linear": False}[declared]
    )
    if impossible:
        raise InputError(
            f"The scale is declared as {declared}, but the values run from {found.least:g} to "
            f"{found.most:g}. They look like --scale {evident_scale(found)}."
        )


def step_to_logs(scale: str, found: Survey) -> str:
    """The step that suits values other than counts."""
    if scale in LOG_BASES:
        return UNCHANGED
    if scale == "ct":
        return NEGATED
    if found.least < 0:
        return NOT_LOGGED
    return LOG_PLUS_ONE if found.least == 0 else LOG
