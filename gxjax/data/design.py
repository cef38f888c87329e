"""A design matrix from a formula. The formula is data: it can name columns, not run code."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import classes_of, column_of, is_numeric, levels_of, numbers_of
from gxjax.errors import InputError, some

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"\s*(?:(?:C|factor)\(\s*(?P<groups>{_NAME})\s*\)"
    r"|(?P<syntax>(?:bs|cr|poly|log|log2|log10|center|scale)\(|(?:df|degree)\s*=|\d{1,2}\b|\*(?!\*)|[-+:/(),])"
    rf"|(?P<column>{_NAME})(?![\w.]*\s*\())\s*"
)
_MOST_TOKENS, _MOST_PRODUCTS = 200, 6


@dataclass(frozen=True)
class Design:
    """`tested` marks the columns of the tested term; `levels` are its groups, reference first."""

    matrix: NDArray[np.float64]
    tested: NDArray[np.bool_]
    levels: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def residual_df(self) -> int:
        return self.matrix.shape[0] - self.matrix.shape[1]

    @property
    def is_two_groups(self) -> bool:
        return len(self.levels) == 2 and self.matrix.shape[1] == 2


@dataclass(frozen=True)
class _Variable:
    column: str
    as_groups: bool


def build_design(
    samples: pd.DataFrame, formula: str | None, test: str, reference: str | None
) -> Design:
    # Importing formulaic takes longer than a small analysis, so the other commands skip it.
    import formulaic
    from formulaic.errors import FormulaicError

    column_of(samples, test)
    formula = formula or f"~ `{test}`"
    safe, variables = _with_aliases(formula, samples)
    data = {
        alias: _values(samples, variable, reference if variable.column == test else None)
        for alias, variable in variables.items()
    }
    try:
        with np.errstate(all="raise"):
            model: Any = formulaic.model_matrix(
                safe, pd.DataFrame(data), context={}, na_action="raise", output="numpy"
            )
    except (FormulaicError, ValueError, SyntaxError, FloatingPointError):
        raise InputError(f"--design {formula!r} cannot be evaluated. Check its terms.") from None

    matrix = np.asarray(model, np.float64)
    if "Intercept" not in model.model_spec.column_names:
        raise InputError(f"--design {formula!r} has no intercept. Remove its 0 or -1.")
    terms = {
        ":".join(variables[alias].column for alias in re.findall(r"v\d+", str(term))): columns
        for term, columns in model.model_spec.term_slices.items()
    }
    if test not in terms:
        raise InputError(f"--test {test!r} is not a term of --design {formula!r}. Add it there.")
    _check_estimable(matrix, terms)
    tested = np.zeros(matrix.shape[1], bool)
    tested[terms[test]] = True
    own = next(data[alias] for alias, variable in variables.items() if variable.column == test)
    levels = _tested_levels(own, test) if isinstance(own, pd.Categorical) else ()
    typed = ", ".join(_typing(variables[alias], values) for alias, values in data.items())
    return Design(matrix, tested, levels, (f"Design: {typed}.",))


def _with_aliases(formula: str, samples: pd.DataFrame) -> tuple[str, dict[str, _Variable]]:
    """Rebuild the formula from allowed tokens, with v0, v1, … in place of the user's names."""
    text, pieces, aliases, position = formula.strip().removeprefix("~"), [], {}, 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise InputError(
                f"--design cannot hold {text[position:].strip()[:30]!r}. Use column names (in "
                "backticks if they have spaces), + - * : and C(), log(), poly(), bs() or cr()."
            )
        position = token.end()
        if token["syntax"]:
            pieces.append(token["syntax"])
            continue
        name = (token["groups"] or token["column"]).strip("`")
        column = column_of(samples, name)
        as_groups = bool(token["groups"]) or not is_numeric(column) or column.nunique() == 2
        pieces.append(aliases.setdefault(_Variable(name, as_groups), f"v{len(aliases)}"))
    if len(pieces) > _MOST_TOKENS or pieces.count("*") > _MOST_PRODUCTS:
        raise InputError(f"--design is limited to {_MOST_TOKENS} parts and {_MOST_PRODUCTS} *.")
    return " ".join(pieces).replace("( ", "("), {alias: v for v, alias in aliases.items()}


def _values(samples: pd.DataFrame, variable: _Variable, reference: str | None) -> Any:
    if not variable.as_groups:
        if reference is not None:
            raise InputError(
                f"--reference needs groups, but {variable.column!r} holds numbers. "
                f"Write C({variable.column}) in --design to take them as groups."
            )
        return numbers_of(samples, variable.column)
    column = classes_of(samples, variable.column)
    levels = levels_of(column)
    if len(levels) == 1:
        raise InputError(f"Every sample has {variable.column} = {levels[0]!r}; nothing to compare.")
    if reference is not None and reference not in levels:
        raise InputError(f"--reference {reference!r} is not one of {some(levels, 12)}.")
    return pd.Categorical(column, sorted(levels, key=lambda level: level != reference))


def _tested_levels(groups: pd.Categorical, name: str) -> tuple[str, ...]:
    sizes = pd.Series(groups).value_counts()
    if len(alone := sizes.index[sizes.to_numpy() < 2]):
        raise InputError(
            f"Group {some(alone)} of {name!r} has one sample, so its variance is unknown. "
            "Leave it out with --keep."
        )
    return tuple(groups.categories)


def _typing(variable: _Variable, values: Any) -> str:
    kind = f"{len(values.categories)} groups" if variable.as_groups else "a number"
    return f"{variable.column} as {kind}"


def _check_estimable(matrix: NDArray[np.float64], terms: dict[str, slice]) -> None:
    n_samples, n_columns = matrix.shape
    lengths = np.linalg.norm(matrix, axis=0)
    _, singular, directions = np.linalg.svd(np.linalg.qr(matrix / lengths.clip(1e-300), mode="r"))
    null_space = directions[int((singular > 1e-10 * singular[0]).sum()) :]
    if len(null_space):
        involved = np.abs(null_space).max(0) > 1e-6
        names = [name for name, columns in terms.items() if name and involved[columns].any()]
        raise InputError(
            f"The design cannot tell apart the effects of {some(names)}: they are confounded, "
            "constant, or have combinations with no sample. Remove a term."
        )
    if n_samples == n_columns:
        raise InputError(f"The design has as many coefficients as samples ({n_samples}).")
