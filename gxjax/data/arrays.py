"""A Matrix from a DataFrame or an array."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.data.matrix import Matrix, annotations
from gxjax.errors import InputError, some


def from_array(source: Any) -> Matrix:
    """Rows are genes. An array's genes and samples are numbered from 0."""
    if isinstance(source, pd.DataFrame):
        worded = [n for n, kind in source.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
        if worded:
            raise InputError(
                f"The DataFrame's columns {some(worded)} are not numbers. Make the gene ids its "
                "index, and pass other annotations as genes=."
            )
        single = all(kind == np.float32 for kind in source.dtypes)
        values = source.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
        genes, samples = source.index, source.columns
    else:
        values = np.asarray(source)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise InputError(
                f"Cannot take this {type(source).__name__} as a matrix. Give a path, a DataFrame, "
                "or a dense genes × samples array of numbers."
            )
        values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        if np.ma.is_masked(source):
            values = np.where(source.mask, np.nan, values)
        genes, samples = map(range, values.shape)
    if values.size == 0:
        raise InputError(f"The matrix is empty: {len(genes)} genes × {len(samples)} samples.")
    if (infinite := np.isinf(values).any(1)).any():
        raise InputError(
            f"Gene {some(np.asarray(genes)[infinite])} has an infinite value. "
            "Correct it, or use NaN if it is missing."
        )
    return Matrix(values, annotations(genes, "gene"), annotations(samples, "sample"))
