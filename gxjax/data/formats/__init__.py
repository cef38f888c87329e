"""The readers of each format, and the choice among the matrices of a file that has several."""

from pathlib import Path
from typing import Any

from gxjax.data.matrix import Matrix
from gxjax.errors import InputError, some


def choose_layer(
    names: list[str], wanted: str | None, source: str, usual: str | None = None
) -> tuple[str, tuple[str, ...]]:
    """The name of the matrix to read, and a note if the user may not know of the others."""
    if not names:
        raise InputError(f"{source} holds no two-dimensional matrix of numbers.")
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"{source} has no layer {wanted!r}; it has {some(names, 12)}.")
        return wanted, ()
    if len(names) == 1:
        return names[0], ()
    if usual is None or usual not in names:
        raise InputError(f"{source} has the matrices {some(names, 12)}. Choose one with --layer.")
    others = some(name for name in names if name != usual)
    return usual, (f"Read {usual!r}; --layer can choose {others} instead.",)


def refuse_layer(wanted: str | None, source: Path | str) -> None:
    """Refuse `--layer` for a source that holds one matrix."""
    if wanted is not None:
        raise InputError(f"{source} holds one matrix only. Leave out --layer.")


def of_feature_type(matrix: Matrix, wanted: str | None, name: str) -> Matrix:
    """Keep the rows of one 10x feature type, or note that there are several."""
    column: Any = matrix.genes.get("feature_type")
    types = [] if column is None else list(column.dropna().unique())
    if wanted is None:
        note = f"The rows are of the types {some(types)}; --layer keeps one of them."
        return matrix.with_note(note) if len(types) > 1 else matrix
    if wanted not in types:
        raise InputError(
            f"{name} has no features of type {wanted!r}; it has {some(types) or 'one type'}."
        )
    return matrix.select(genes=matrix.genes["feature_type"].eq(wanted).to_numpy())
