"""Filling a matrix's gaps from the nearest genes, and choosing how many of them to use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.values import Values
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.preparation.imputation import NEIGHBOUR_COUNTS, estimate_gaps, hidden_value_errors

MOST_GENES = 200_000


@dataclass(frozen=True)
class Filled:
    """Other values, whose gaps take the `estimates` in reading order."""

    base: Values
    estimates: NDArray[np.float64]
    gaps_before: NDArray[np.int64]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.base.dtype

    def __getitem__(self, rows: slice) -> NDArray[np.float64]:
        start, stop, _ = rows.indices(self.shape[0])
        block = self.base[rows].copy()
        block[np.isnan(block)] = self.estimates[self.gaps_before[start] : self.gaps_before[stop]]
        return block


def impute(values: Values, n_neighbours: int, engine: Engine) -> Filled:
    """Fill each gap as `impute_knn` does, in blocks."""
    _check_size(values)
    places = engine.fold(
        lambda block, rows: [_gaps_of(block, rows)],
        list.__add__,
        engine.host_blocks(values).beside(np.arange(values.shape[0])),
        label="Finding gaps",
    )
    places, own = np.concatenate(places, axis=1), np.arange(values.shape[0])
    estimates = estimate_gaps(engine, values, own, places, values, (n_neighbours,))
    return Filled(values, estimates[:, 0], np.searchsorted(places[0], np.arange(len(own) + 1)))


def try_neighbour_counts(values: Values, seed: int, engine: Engine) -> pd.DataFrame:
    """Tabulate how well each number of neighbours recovers hidden values, and mark the best."""
    _check_size(values)
    errors = hidden_value_errors(engine, values, seed)
    chosen = np.arange(len(errors)) == errors.round(12).argmin()
    return pd.DataFrame({"neighbours": NEIGHBOUR_COUNTS, "error": errors, "chosen": chosen})


def _gaps_of(block: NDArray[np.float64], rows: NDArray[np.intp]) -> NDArray[np.intp]:
    places, samples = np.divmod(np.flatnonzero(np.isnan(block)), block.shape[1])
    return np.stack([rows[places], samples])


def _check_size(values: Values) -> None:
    if values.shape[0] > MOST_GENES:
        raise InputError(
            f"Gaps are imputed for up to {MOST_GENES:,} genes, not {values.shape[0]:,}. "
            "Keep fewer with --most-variable."
        )
