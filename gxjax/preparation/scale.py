"""What the values are, and how they become logarithms exactly once."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Block = NDArray[np.float64]
LOG_BASES = {"log2": 2.0, "log10": 10.0, "ln": float(np.e)}

# Saved results name their step, so these words are part of the result format.
UNCHANGED = "used as they are"
NOT_LOGGED = "not logged, because some are negative"
NEGATED = "negated, since fewer cycles mean more"
LOG, LOG_PLUS_ONE = "taken as log2", "taken as log2(1 + value)"
LOG_FLOORED = "taken as log2 above a floor"
GENERALISED_LOG = "taken as generalised log2"
LOG_OF_NONZERO = "taken as log2, with zeros as missing"
LOG_CPM = "taken as log2 counts per million"
LOG_AT_DEPTH = "taken as log2 of single cells at one depth"


@dataclass(frozen=True)
class Scaling:
    """What values are, and the `step` that makes logarithms of them.

    Logarithms of an unknown base are called log2. Those below `floor` are raised to it. `offset`
    is the c of the generalised logarithm, log2[(x + √(x² + c²))/2] (Durbin et al. 2002).
    """

    name: str
    step: str
    floor: float = -math.inf
    offset: float = 0.0

    @property
    def takes_logs(self) -> bool:
        return self.step in (LOG, LOG_OF_NONZERO) or self.depends_on_units

    @property
    def depends_on_units(self) -> bool:
        """Whether a multiplier of the values does more than shift their logarithms."""
        return self.step in (LOG_PLUS_ONE, LOG_FLOORED, GENERALISED_LOG)

    @property
    def description(self) -> str:
        """The step, with its constants."""
        if self.step == LOG_FLOORED:
            return f"{self.step} of {2**self.floor:.3g}"
        if self.step == GENERALISED_LOG:
            return f"{self.step} with c = {self.offset:.3g}"
        raised = self.step == LOG_PLUS_ONE and self.floor > -math.inf
        return self.step + ", with negative values as 0" * raised

    def to_logs(self, block: Block, levels: NDArray[np.float64] | None = None) -> Block:
        """Genes × samples as logarithms, less each sample's level if `levels` are given.

        A level comes out before any constant goes in, so that zeros stay where they are.
        """
        if self.step not in (LOG_PLUS_ONE, GENERALISED_LOG):
            logs = self.exact_logs(block) if levels is None else self.exact_logs(block) - levels
            return logs if self.floor == -math.inf else np.maximum(logs, self.floor)
        block = block if levels is None else block / np.exp2(levels)
        if self.step == GENERALISED_LOG:
            return np.arcsinh(block / self.offset) / math.log(2) + math.log2(self.offset / 2)
        return np.log2((block if self.floor == -math.inf else np.maximum(block, 0)) + 1)

    def exact_logs(self, block: Block) -> Block:
        """With no floor or other constant, so that a multiplier is a shift. Zero gives −∞."""
        if not self.takes_logs:
            return -block if self.step == NEGATED else block
        if self.step == LOG_OF_NONZERO:
            return np.log2(np.where(block > 0, block, np.nan))
        with np.errstate(divide="ignore"):
            return np.log2(block if self.step == LOG else np.maximum(block, 0))


LOGARITHMS = Scaling("log2", UNCHANGED)
