"""What the plots need beside the tables."""

import numpy as np
import pandas as pd

from gxjax.analyses.clinical import ClinicalVariable
from gxjax.analyses.cluster.profiles import Profiles
from gxjax.analyses.workflow import HEAT_MAP_GENES, heat_details
from gxjax.data.labels import TEXT
from gxjax.data.values import Picked


def signature_values(
    profiles: Profiles, signatures: pd.DataFrame, variables: list[ClinicalVariable]
) -> dict[str, pd.DataFrame]:
    """Each signature's first genes. Samples go by the first variable, then by the first cluster."""
    each = max(HEAT_MAP_GENES // len(set(signatures["cluster"])), 1)
    genes = signatures.groupby("cluster").head(each).loc[:, ["gene", "cluster"]]
    rows = np.searchsorted(profiles.names[profiles.rows], genes["gene"].to_numpy(object))
    block = Picked(profiles.values, rows)[:]
    block = block - block.mean(1, keepdims=True)
    codes, levels = np.full(block.shape[1], -1), []
    if variables:
        codes, levels = variables[0].codes.loc[profiles.features].to_numpy(), variables[0].levels
    groups = pd.array([*levels, None], TEXT)[codes]
    samples = pd.DataFrame({"sample": profiles.features, "group": groups})
    order = np.lexsort((block[genes["cluster"] == 1].mean(0), codes, codes < 0))
    return heat_details(block, genes, samples.iloc[order])
