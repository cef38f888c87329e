"""Numbers that stand for a missing value: the logarithm of 0, and any that `--missing` names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxjax.data.values import Values
from gxjax.errors import InputError


def finite(values: NDArray[Any], name: str, place: Callable[..., str]) -> NDArray[Any]:
    """With NaN for minus infinity. Plus infinity is a fault, whose indices go to `place`."""
    if not (infinite := np.isinf(values)).any():
        return values
    if len(faults := np.argwhere(values == np.inf)):
        raise InputError(
            f"{name} has an infinite value {place(*faults[0].tolist())}. "
            "Correct it, or use NaN if it is missing."
        )
    return np.where(infinite, np.nan, values)


def stored_at(row: int, column: int) -> str:
    return f"in stored row {row + 1}, column {column + 1}"


def count_no_signal(values: NDArray[Any]) -> int:
    return int(np.count_nonzero(values == -np.inf))


def no_signal_notes(count: int) -> tuple[str, ...]:
    note = f"Values read as missing, since they are -Inf or a word for no signal: {count:,}."
    return (note,) if count else ()


@dataclass(frozen=True)
class Masked:
    """Other values, with NaN in place of some numbers."""

    base: Values
    numbers: Sequence[float]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.base.dtype

    @np.errstate(over="ignore")
    def __getitem__(self, rows: slice) -> NDArray[Any]:
        block = self.base[rows]
        return np.where(np.isin(block, np.array(self.numbers, self.dtype)), np.nan, block)
