"""Choosing among the matrices of a file that holds several."""

from pathlib import Path

from gxjax.errors import InputError, some


def choose_layer(
    names: list[str], wanted: str | None, source: str, usual: str | None = None
) -> tuple[str, tuple[str, ...]]:
    """The matrix to read, and a note if the user may not know of the others."""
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
    if wanted is not None:
        raise InputError(f"{source} holds one matrix only. Leave out --layer.")
