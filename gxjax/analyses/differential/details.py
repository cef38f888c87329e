"""What the plots need beside the tables."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.differential.fitting import Fit, fit_model
from gxjax.analyses.study import Study
from gxjax.analyses.workflow import heat_details
from gxjax.data.design import Design, tested_columns
from gxjax.data.labels import TEXT
from gxjax.data.values import Picked
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.factors import Factors
from gxjax.methods.differential.model import LinearModel

_TOP_GENES, _SHUFFLES, _RANKS = 30, 10, 400
_MOST_SHUFFLED_VALUES, _STRETCHES = 2**19, 16


def sample_groups(study: Study, design: Design, test: str) -> pd.DataFrame:
    """The samples in the order of the tested term. A continuous term leaves `group` missing."""
    sheet = study.matrix.samples
    # A subject that was merged across groups has none.
    tested = sheet.reindex(columns=tested_columns(sheet, test)).astype(TEXT)
    first, *rest = (column for _, column in tested.items())
    group = first.str.cat(rest, sep=" : ") if rest else first
    numeric = np.nan_to_num(np.asarray(pd.to_numeric(first, errors="coerce"), float))
    # Groups that a number splits further, as in genotype:dose, are not named.
    named = design.groups.any() and group.nunique() == design.groups.max() + 1
    order = np.lexsort((numeric, design.groups))
    table = {"sample": sheet.index, "group": group.where(np.full(len(group), named)).array}
    return pd.DataFrame(table).iloc[order]


def top_genes(
    study: Study, genes: pd.DataFrame, factors: Factors, samples: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """The best genes' corrected values in standard units, those that rise first."""
    top = genes.head(_TOP_GENES).dropna(subset="p")
    top = top.sort_values("effect", key=np.signbit, kind="stable").loc[:, ["gene"]]
    rows = top.index.to_numpy()
    block = np.asarray(jax.device_get(factors).correct(Picked(study.values, rows)[:]))
    block = block - np.nanmean(block, 1, keepdims=True)
    spread = np.nanstd(block, 1, keepdims=True)
    return heat_details(block / np.where(spread > 0, spread, 1), top, samples)


def shuffled_z(
    engine: Engine, blocks: Blocks, model: LinearModel, design: Design, fit: Fit, seed: int
) -> pd.DataFrame:
    """Z by rank: as observed, and with the design's rows shuffled within their strata."""
    rows, blocks = _sample_of(blocks)
    random, by_stratum = np.random.default_rng(seed), np.argsort(design.strata, kind="stable")
    columns = {"observed": fit.of_strongest(fit.z)[rows]}
    for number in range(1, _SHUFFLES + 1):
        matrix = np.empty_like(design.matrix)
        matrix[by_stratum] = design.matrix[np.lexsort((random.random(len(matrix)), design.strata))]
        refit = fit_model(engine, blocks, replace(model, design=jnp.asarray(matrix)))
        # With gaps, a shuffle may leave a gene no estimate.
        z = refit.of_strongest(refit.z)
        columns[f"shuffle_{number}"] = np.where(np.isnan(z), 0, z)
    outer = np.geomspace(1, len(rows) / 2 + 1, _RANKS).astype(int) - 1
    ranks = np.union1d(outer, len(rows) - 1 - outer)
    return pd.DataFrame({"rank": ranks + 1} | {k: np.sort(z)[ranks] for k, z in columns.items()})


def _sample_of(blocks: Blocks) -> tuple[NDArray[np.intp], Blocks]:
    """Of a large study, some stretches of genes, in blocks that need no new compilation."""
    values = blocks.arrays[0]
    length = max(_MOST_SHUFFLED_VALUES // values.shape[1] // _STRETCHES, 16)
    if blocks.n_rows <= length * _STRETCHES:
        return np.arange(blocks.n_rows), blocks
    starts = np.linspace(0, blocks.n_rows - length, _STRETCHES).astype(int)
    sample = np.concatenate([values[start : start + length] for start in starts])
    rows = (starts[:, None] + np.arange(length)).ravel()
    return rows, Blocks((sample,), blocks.size, blocks.workers, on_host=False, n_resident=0)
