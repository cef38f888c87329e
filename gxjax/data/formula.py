"""Evaluating a model formula. The formula is data: it can name columns, not run code."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import column_of, is_numeric
from gxjax.errors import InputError

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"\s*(?:(?:C|factor)\(\s*(?P<groups>{_NAME})\s*\)"
    r"|(?P<syntax>(?:bs|cr|ns|poly|log|log2|log10|center|scale)\(|(?:df|degree)\s*=|\d{1,2}(?:\.\d+)?\b|\*(?!\*)|[-+:/(),])"
    rf"|(?P<column>{_NAME})(?![\w.]*\s*\())\s*"
)
_MOST_TOKENS, _MOST_PRODUCTS = 200, 6
_CENTRED = ", constraints='center'"
_CENTRED_SPLINE = rf"cr(\1{_CENTRED})"


@dataclass(frozen=True)
class Variable:
    column: str
    as_groups: bool


@dataclass(frozen=True)
class Columns:
    """A model matrix that spans the constant. Each column has a name and its term's variables."""

    matrix: NDArray[np.float64]
    names: list[str]
    terms: list[tuple[str, ...]]


def with_aliases(
    formula: str, samples: pd.DataFrame, blocks: str | None
) -> tuple[str, dict[str, Variable]]:
    """Rebuild the formula from allowed tokens, with v0, v1, … in place of the user's names."""
    formula += f" + `{blocks}`" if blocks else ""
    text, pieces, aliases, position = formula.strip().removeprefix("~"), [], {}, 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise InputError(
                f"--design cannot hold {text[position:].strip()[:30]!r}. Use column names (in "
                "backticks if they have spaces), + - * : and C(), log(), poly(), bs() or ns()."
            )
        position = token.end()
        if token["syntax"]:
            pieces.append(token["syntax"])
            continue
        name = (token["groups"] or token["column"]).strip("`")
        column = column_of(samples, name)
        declared = bool(token["groups"]) or name == blocks
        as_groups = declared or not is_numeric(column) or column.nunique() == 2
        pieces.append(aliases.setdefault(Variable(name, as_groups), f"v{len(aliases)}"))
    if len(pieces) > _MOST_TOKENS or pieces.count("*") > _MOST_PRODUCTS:
        raise InputError(f"--design is limited to {_MOST_TOKENS} parts and {_MOST_PRODUCTS} *.")
    return " ".join(pieces).replace("( ", "("), {alias: v for v, alias in aliases.items()}


def evaluate(
    formula: str, safe: str, variables: dict[str, Variable], data: dict[str, Any]
) -> Columns:
    """`safe` and the keys of the rest are from `with_aliases`. `formula` is only for messages."""
    # Importing formulaic takes longer than a small analysis, so the other commands skip it.
    import formulaic
    from formulaic.errors import FormulaicError

    # A natural spline's basis includes the constant unless it is centred.
    safe = re.sub(r"\b(?:ns|cr)\(([^()]*(?:\([^()]*\))?[^()]*)\)", _CENTRED_SPLINE, safe)
    try:
        with np.errstate(all="raise"):
            model: Any = formulaic.model_matrix(
                f"{safe} + 1", pd.DataFrame(data), context={}, na_action="raise", output="numpy"
            )
    except (FormulaicError, ValueError, SyntaxError, FloatingPointError):
        raise InputError(f"--design {formula!r} cannot be evaluated. Check its terms.") from None

    def readable(name: str) -> str:
        def restore(match: re.Match[str]) -> str:
            return match["level"] or variables[match["alias"]].column

        name = re.sub(r"v\d+\[(?:T\.)?(?P<level>.*?)\](?=:|$)|(?P<alias>\bv\d+)", restore, name)
        return name.replace(_CENTRED, "")

    spec = model.model_spec
    terms = [
        tuple(variables[alias].column for alias in re.findall(r"v\d+", str(term)))
        for term, columns in spec.term_indices.items()
        for _ in columns
    ]
    return Columns(np.asarray(model, np.float64), list(map(readable, spec.column_names)), terms)
