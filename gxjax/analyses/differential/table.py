"""The table of genes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.differential.fitting import Fit
from gxjax.analyses.differential.parametric import Inference
from gxjax.analyses.differential.pvalues import Vector, benjamini_hochberg

_LEADING = ["gene", "effect", "se", "z", "p", "neg_log10_p", "p_fwer", "q", "status"]


def result_columns(
    fit: Fit, inference: Inference, effects: tuple[str, ...]
) -> dict[str, Vector | NDArray[np.str_]]:
    """In a joint test the main columns show each gene's strongest effect, and all follow."""
    strongest = (fit.effect**2 / fit.unscaled).argmax(1)
    each = {
        "effect": fit.effect,
        "se": fit.se,
        "z": fit.z,
        "lower": inference.lower,
        "upper": inference.upper,
    }
    p, genes = np.exp(inference.log_p), np.arange(len(strongest))
    columns = {name: values[genes, strongest] for name, values in each.items()} | {
        "p": p,
        "neg_log10_p": np.abs(inference.log_p) / np.log(10),
        "p_fwer": inference.p_fwer,
        "q": benjamini_hochberg(p),
    }
    if len(effects) == 1:
        return columns | {"t": np.sign(fit.effect[:, 0]) * np.sqrt(inference.f)}
    columns |= {"f": inference.f, "strongest": np.array(effects)[strongest]}
    for i, effect in enumerate(effects):
        columns |= {f"{name}: {effect}": values[:, i] for name, values in each.items()}
    return columns


def ranked_genes(
    tested: pd.DataFrame, names: NDArray[np.object_], status: NDArray[np.object_]
) -> pd.DataFrame:
    """Every gene, the most significant first. `tested` is indexed by row of the matrix."""
    genes = tested.reindex(range(len(names))).assign(gene=names, status=status)
    strength = genes["f"] if "f" in genes else genes["t"].abs()
    ranking = pd.DataFrame({"p": -genes["neg_log10_p"], "t": -strength, "gene": genes["gene"]})
    order = ranking.round(9).sort_values(["p", "t", "gene"]).index
    return genes.loc[order, _LEADING + [name for name in genes if name not in _LEADING]]
