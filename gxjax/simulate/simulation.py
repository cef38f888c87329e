"""What every simulator returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.matrix import Matrix, annotations


@dataclass(frozen=True, eq=False)
class Simulation:
    """A matrix, the options that analyse it, and the truth. `score(result)` compares the two."""

    matrix: Matrix
    options: dict[str, Any]
    truth: pd.DataFrame
    score: Callable[[Any], dict[str, float]]


def numbered(prefix: str, count: int) -> NDArray[np.object_]:
    return np.array([f"{prefix}{i + 1:0{len(str(count))}}" for i in range(count)], object)


def log_matrix(values: NDArray[np.float64], **sample_columns: Any) -> Matrix:
    """Genes are named g01, g02, … and samples s01, s02, …"""
    columns = {name: list(map(str, column)) for name, column in sample_columns.items()}
    genes = annotations(numbered("g", values.shape[0]), "gene")
    return Matrix(
        values, genes, annotations(numbered("s", values.shape[1]), "sample", columns), "log2"
    )
