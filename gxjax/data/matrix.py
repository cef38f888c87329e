"""An expression matrix with its ids and annotations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.scratch import Transposed
from gxjax.data.sparse import SparseValues
from gxjax.data.values import Selected, Values


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """Expression values of genes × samples, with their ids and annotations. `read` makes one.

    The values of an HDF5 or Parquet file stay in it, so it is open until the matrix is closed or
    dropped. A matrix is a context manager that closes itself.

    Attributes:
        values: The numbers, read a range of rows at a time, with NaN for missing ones.
        genes: The genes' annotations as text, indexed by id.
        samples: The samples' annotations as text, indexed by id.
        scale: What the values were declared to be, such as "log2" or "counts", or None.
        path: The file or folder that was read, or None.
        notes: What was noticed while reading.
        close_file: What `close` calls.
        scale_judged: Whether an earlier step judged the `scale` from the values.
        side_files: The files beside `path` that gave the ids, by their role.

    Example:
        >>> import gxjax
        >>> with gxjax.read([[1, 2, 3], [4, 5, 6]]) as matrix:
        ...     values = matrix.to_numpy()
        >>> matrix
        <Matrix: 2 genes × 3 samples>
    """

    values: Values
    genes: pd.DataFrame
    samples: pd.DataFrame
    scale: str | None = None
    path: Path | None = None
    notes: tuple[str, ...] = ()
    close_file: Callable[[], None] | None = None
    scale_judged: bool = False
    side_files: Mapping[str, Path] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of genes and of samples."""
        return len(self.genes), len(self.samples)

    @property
    def name(self) -> str:
        """What messages call this matrix."""
        return str(self.path or "the matrix")

    @property
    def files(self) -> list[Path]:
        """The files that the values and ids were read from."""
        return [self.path, *self.side_files.values()] if self.path else []

    def to_numpy(self) -> NDArray[np.floating[Any]]:
        """Read all the values into memory.

        Returns:
            A new array of genes × samples: float32 if they were stored so, and else float64.
        """
        return np.array(self.values[:])

    def to_frame(self) -> pd.DataFrame:
        """Read all the values into memory, with their ids.

        Returns:
            A new DataFrame with a row for each gene and a column for each sample.
        """
        # Labels of pandas' default type, which under pandas 2 is the only one that anndata writes.
        genes, samples = (
            pd.Index(ids.tolist(), name=ids.name) for ids in (self.genes.index, self.samples.index)
        )
        return pd.DataFrame(self.values[:], genes, samples, copy=True)

    def select(
        self, genes: NDArray[np.bool_] | None = None, samples: NDArray[np.bool_] | None = None
    ) -> "Matrix":
        """Keep the genes and samples marked True. No values are read."""
        rows, columns = (
            np.arange(n) if mask is None else np.arange(n)[mask]
            for mask, n in zip((genes, samples), self.shape, strict=True)
        )
        if (len(rows), len(columns)) == self.shape:
            return self
        return replace(
            self,
            values=Selected(self.values, rows, columns),
            genes=self.genes.iloc[rows],
            samples=self.samples.iloc[columns],
        )

    def transposed(self) -> "Matrix":
        """The matrix with its genes as samples and its samples as genes."""
        values = self.values
        return replace(
            self,
            values=values.T
            if isinstance(values, np.ndarray | SparseValues)
            else Transposed(values),
            genes=self.samples.rename_axis("gene"),
            samples=self.genes.rename_axis("sample"),
        )

    def with_note(self, note: str) -> "Matrix":
        """The matrix with one more note."""
        return replace(self, notes=(*self.notes, note))

    def close(self) -> None:
        """Close the file that holds the values, for this matrix and any selected from it."""
        if self.close_file is not None:
            self.close_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Matrix: {self.shape[0]:,} genes × {self.shape[1]:,} samples>"
