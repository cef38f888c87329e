"""The tables that say where each gene or sample was placed."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def placements(
    probabilities: NDArray[np.float64], scores: NDArray[np.float64], rows: NDArray[np.intp]
) -> pd.DataFrame:
    """Indexed by the `rows` that the points have in the file."""
    hard = {"cluster": probabilities.argmax(1) + 1, "probability": probabilities.max(1)}
    return pd.DataFrame(hard | _numbered("factor", scores), rows)


def in_file_order(
    placed: pd.DataFrame, kind: str, names: NDArray[np.object_], status: NDArray[np.object_]
) -> pd.DataFrame:
    """With a row for every point, whether it was placed or not."""
    table = placed.astype({"cluster": "Int64"}).reindex(range(len(names)))
    table.insert(0, kind, names)
    table.insert(3, "status", status)
    return table


def memberships(
    probabilities: NDArray[np.float64],
    rows: NDArray[np.intp],
    kind: str,
    names: NDArray[np.object_],
) -> pd.DataFrame:
    return pd.DataFrame(
        {kind: names[rows]} | _numbered("cluster", probabilities), rows
    ).sort_index()


def _numbered(prefix: str, columns: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    return {f"{prefix}_{i + 1}": column for i, column in enumerate(columns.T)}
