"""How many of a class's finds belong to no class that the markers know.

Three things say so: the filter's level, decoys, and finds that lie further out than markers do.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_PASSES = 40
_ONE_SIDED_5_PERCENT = 1.645


class Calls(NamedTuple):
    """For each profile, its class or a negative number, and its best correlation with a marker."""

    codes: NDArray[np.int32]
    r_max: NDArray[np.float64]


class Spurious(NamedTuple):
    """Numbers of finds, for one class at one setting or several. `by_chance` is P₀N₀.

    `fringe` is a share of the finds. It and `decoys` are NaN as published.
    """

    assigned: Any
    by_chance: Any
    decoys: Any
    fringe: Any
    fringe_variance: Any

    @property
    def expected(self) -> Any:
        rest = np.maximum(self.assigned - self.by_chance, 0)
        return np.fmax(self.decoys, self.by_chance + np.nan_to_num(self.fringe) * rest)

    @property
    def variance(self) -> Any:
        """Of the true count about `expected`. Decoys are counted with an error like its own."""
        counting = np.fmax(self.by_chance, 2 * self.decoys)
        return counting + np.nan_to_num(self.fringe_variance) * self.assigned**2


def count_decoys(blanks: Calls, copies: list[Calls], n_classes: int) -> NDArray[np.float64]:
    """The false finds of each class, from copies of the blanks with their shapes scrambled.

    A true member's decoy keeps some of its shape, and says nothing about noise. So the decoys
    of a class's finds count only as far as those finds are false, which is solved by iteration.
    """
    decoys = Calls._make(map(np.stack, zip(*copies, strict=True)))
    copy, blank = np.nonzero(decoys.codes >= 0)
    source, target = blanks.codes[blank].clip(-1), decoys.codes[copy, blank]
    assigned = np.bincount(blanks.codes[blanks.codes >= 0], minlength=n_classes)
    middle = np.full(n_classes, -np.inf)
    for code in np.flatnonzero(assigned):
        middle[code] = np.median(blanks.r_max[blanks.codes == code])
    close = decoys.r_max[copy, blank] >= middle[target]

    false = assigned.astype(float)
    for _ in range(_PASSES):
        weights = np.append(np.minimum(false / assigned.clip(1), 1), 1)[source] / len(copies)
        near, far = (np.bincount(target, weights * side, n_classes) for side in (close, ~close))
        # Decoys fill gaps that real genes leave empty, but only half the finds are that far out.
        false = near + np.minimum(far, assigned / 2)
    return false.astype(np.float64)


def fringe_share(
    finds: NDArray[np.float64], recovered: NDArray[np.float64], n_genes: int
) -> tuple[float, float]:
    """The share of finds that are unlike members, and its variance, from values of r_max.

    True finds come as close to a marker as `recovered` markers (of `n_genes` genes) come to
    another, so on average each beats half of them. Genes that are regulated with a class without
    being in it lie further out, where they beat few, and no decoy imitates them. The share is 0
    unless this rank-sum test is significant.
    """
    if not len(finds) or not n_genes:
        return 0, 0
    beaten = np.searchsorted(np.sort(recovered), finds).mean() / len(recovered)
    fringe, variance = 1 - 2 * float(beaten), (1 / len(finds) + 1 / n_genes) / 3
    if fringe < _ONE_SIDED_5_PERCENT * np.sqrt(variance):
        return 0, 0
    return fringe, variance * (1 - fringe)
