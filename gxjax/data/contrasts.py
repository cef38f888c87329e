"""Contrasts between groups, such as "B - A" or "(B + C) / 2 - A"."""

import re

import numpy as np
from numpy.typing import NDArray

from gxjax.errors import InputError, some

_LONGEST = 2000


def contrast_weights(contrasts: tuple[str, ...], levels: tuple[str, ...]) -> NDArray[np.float64]:
    """A row for each contrast, and a column for each level."""
    weights = np.array([_weights(text, levels) for text in contrasts])
    if np.linalg.matrix_rank(weights) < len(weights):
        raise InputError(f"One of the contrasts {some(contrasts)} follows from the rest. Drop it.")
    return weights


def _weights(text: str, levels: tuple[str, ...]) -> NDArray[np.float64]:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    aliases = {level: f"v{i}" for i, level in enumerate(levels)}
    names = "|".join(map(re.escape, sorted(levels, key=len, reverse=True)))
    token = re.compile(
        # A number that multiplies or divides is not a level, even if a level has its name.
        r"\s*(?:(?P<syntax>[/*]\s*\d[\d.]*(?![\w.])|\d[\d.]*\s*\*)"
        rf"|`?(?P<level>{names})`?(?![\w.])|(?P<sign>[-+()]))\s*"
    )
    problem = InputError(
        f'--contrast {text[:60]!r} is not a comparison such as "B - A" or "(B + C) / 2 - A", '
        f"whose weights sum to 0, of the groups {some(levels, 12)}."
    )
    tokens = list(token.finditer(text[:_LONGEST]))
    if not tokens or sum(len(match[0]) for match in tokens) != len(text):
        raise problem
    safe = " ".join(match["syntax"] or match["sign"] or aliases[match["level"]] for match in tokens)
    try:
        with np.errstate(all="raise"):
            parsed = LinearConstraints.from_spec(safe, list(aliases.values()))
    except (FormulaicError, ArithmeticError, RuntimeError, SyntaxError, ValueError):
        raise problem from None
    (weights,) = np.asarray(parsed.constraint_matrix, float)
    if np.any(parsed.constraint_values) or not abs(weights.sum()) < 1e-9 * np.abs(weights).sum():
        raise problem
    return weights
