"""The table of genes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import take

from gxjax.analyses.differential.fitting import Fit
from gxjax.analyses.differential.parametric import Inference
from gxjax.analyses.differential.pvalues import benjamini_hochberg
from gxjax.data.labels import TEXT

_LEADING = ["gene", "effect", "se", "z", "p", "neg_log10_p", "p_fwer", "q", "status"]


def result_columns(fit: Fit, inference: Inference, effects: tuple[str, ...]) -> dict[str, Any]:
    """In a joint test the main columns show each gene's strongest effect, and all follow."""
    effect, se, margin = inference.effect, inference.se, inference.margin
    is_sandwich = se is fit.se
    each = {
        "effect": effect,
        "se": se,
        "z": fit.z if is_sandwich else effect / se,
        "lower": effect - margin,
        "upper": effect + margin,
    }
    strongest = fit.strongest if is_sandwich else np.abs(each["z"]).argmax(1)

    def of_strongest(columns: dict[str, NDArray[np.float64]]) -> dict[str, Any]:
        return {name: each[np.arange(len(each)), strongest] for name, each in columns.items()}

    p = np.exp(inference.log_p)
    columns = of_strongest(each) | {
        "p": p,
        "neg_log10_p": np.abs(inference.log_p) / np.log(10),
        "p_fwer": inference.p_fwer,
        "q": benjamini_hochberg(p),
    }
    sandwich = {} if is_sandwich else of_strongest({"se_hc0": fit.se, "z_hc0": fit.z})
    if len(effects) == 1:
        return columns | {"t": np.sign(effect[:, 0]) * np.sqrt(inference.f)} | sandwich
    columns |= {"f": inference.f, "strongest": np.array(effects, object)[strongest]} | sandwich
    for i, name in enumerate(effects):
        columns |= {f"{column}: {name}": values[:, i] for column, values in each.items()}
    return columns


def ranked_genes(
    columns: dict[str, Any],
    rows: NDArray[np.intp],
    names: NDArray[np.object_],
    status: NDArray[np.object_],
) -> pd.DataFrame:
    """Every gene, the most significant first. `columns` describe the tested `rows`.

    Its index is the row in the matrix. The columns are taken out one by one, so that millions
    of genes are never held twice.
    """
    ids, strength = pd.array(names, TEXT), np.full((2, len(names)), -np.inf)
    strength[:, rows] = np.abs(columns.get("f", columns.get("t", 0))), columns["neg_log10_p"]
    by_id = ids.argsort(kind="stable")
    order = by_id[np.lexsort(-strength[:, by_id].round(9))]
    place = np.full(len(names), -1)
    place[rows] = np.arange(len(rows))
    table: dict[str, Any] = {"gene": ids[order], "status": pd.array(status[order], TEXT)}
    for name in list(columns):
        table[name] = take(columns.pop(name), place[order], allow_fill=True)
    return pd.DataFrame(dict.fromkeys(_LEADING) | table, index=order, copy=False)
