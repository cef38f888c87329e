"""The facts of a version 1 result of `cluster`, whose clusters were always Gaussians."""

import re

from gxjax.facts.cluster import ClusterFacts, ImputationFacts, ProfileFacts
from gxjax.facts.version_1.common import Version1Result, recover_study, recover_variables


def recover(saved: Version1Result) -> ClusterFacts:
    options, published = saved.options, saved.options["as_published"]
    gaps = re.search(r"^([\d,]+) gaps were filled from the (\d+)", "\n".join(saved.notes), re.M)
    filled = gaps and ImputationFacts(n_gaps=int(gaps[1].replace(",", "")), neighbours=int(gaps[2]))
    centred = options["axis"] == "samples" and bool(saved.model["about"]["own_level"].iloc[0])
    return ClusterFacts(
        study=recover_study(saved),
        variables=recover_variables(saved),
        factor_rule="given" if options["factors"] else "normality" if published else "variance",
        margin=0.0 if published else 5.0,
        most_clusters=options["max_components"],
        profiles=ProfileFacts(samples_centred=centred, imputation=filled),
    )
