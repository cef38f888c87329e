"""The options of `cluster`."""

from typing import Literal

from gxjax.errors import InputError
from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class ClusterOptions(AnalysisOptions):
    """Cluster genes with a variational Bayes mixture, and relate them to clinical variables."""

    axis: Literal["genes", "samples"] = option(
        "What to cluster. Cells are samples.", default="genes"
    )
    factors: int | None = option(
        "Principal components to use. The default is chosen from their variances.",
        default=None,
        least=1,
        most=50,
    )
    max_components: int = option("Largest mixture to try.", default=10, least=1, most=100)
    clinical: tuple[str, ...] = option("Sample columns to relate each cluster to.", default=())
    permutations: int = option(
        "Shuffles of each clinical variable.", default=10_000, least=1, most=10**6
    )
    most_variable: int | None = option(
        "Use only this many genes, those that vary most. "
        "The default is all of them, or 2,000 with --axis samples.",
        default=None,
        least=2,
    )
    neighbours: int | None = option(
        "Genes that fill a gap. The default is chosen by hiding known values.",
        default=None,
        least=1,
        most=100,
    )
    restarts: int = option("Starts for each size of mixture.", default=5, least=1, most=1000)
    resamples: int = option(
        "Bootstrap refits that measure the clusters' stability; 0 skips them.",
        default=20,
        least=0,
        most=1000,
    )
    signature_size: int = option("Genes in each cluster's signature.", default=12, least=1)
    ward: bool = option("Cross-check with Ward's hierarchical clustering.", default=False)
    ward_clusters: int | None = option(
        "Where to cut Ward's tree. The default is chosen against shuffled data.",
        default=None,
        least=1,
    )
    ward_resamples: int = option(
        "Bootstrap trees that measure the Ward clusters' stability; 0 skips them.",
        default=10,
        least=0,
        most=1000,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.as_published and self.axis == "samples":
            raise InputError("The paper clusters genes. Drop --as-published or --axis samples.")
