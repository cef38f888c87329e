"""Each cluster's most coherent genes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.cluster.agreement import Labels
from gxjax.data.values import Values
from gxjax.engine import Engine
from gxjax.preparation.profiles import unit_rows
from gxjax.preparation.scale import Block


def correlations_within(profiles: Values, labels: Labels, engine: Engine) -> NDArray[np.float64]:
    """Each gene's correlation with the mean of its cluster's standardised profiles."""
    blocks, one_hot = engine.host_blocks(profiles).beside(labels), np.eye(labels.max() + 1)

    def total(block: Block, labels: Labels) -> Block:
        return one_hot[labels].T @ unit_rows(block)

    def correlation(block: Block, labels: Labels, means: Block) -> NDArray[np.float64]:
        return np.einsum("gs,gs->g", unit_rows(block), means[labels])

    means = unit_rows(engine.fold(total, np.add, blocks, label="Finding signatures"))
    return engine.map(correlation, blocks, means, label="Finding signatures")


def choose_signatures(genes: pd.DataFrame, size: int) -> pd.DataFrame:
    """From placed genes in name order, a table that `survival` reads."""
    genes = genes.assign(rank=-genes["correlation"].round(12))
    best = genes.sort_values(["cluster", "rank"], kind="stable").groupby("cluster").head(size)
    return best.loc[:, ["gene", "cluster", "correlation"]]


def extend_signatures(signatures: pd.DataFrame, ward: pd.Series) -> pd.DataFrame:
    """Add the other genes of the Ward cluster that holds most of a signature. `ward` is by gene."""
    parts = []
    for cluster, core in signatures.groupby("cluster")["gene"]:
        home = ward.loc[ward == ward.loc[core].mode().iloc[0]].index
        for source, genes in {"signature": core, "ward": home[~home.isin(core)]}.items():
            parts.append(pd.DataFrame({"gene": list(genes), "cluster": cluster, "source": source}))
    return pd.concat([part for part in parts if len(part)])
