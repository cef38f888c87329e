"""The options of `cluster`."""

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class ClusterOptions(AnalysisOptions):
    """Cluster genes with a variational Bayes mixture on their principal components."""

    factors: int | None = option(
        "Principal components to use. The default is chosen from their variances.",
        default=None,
        least=1,
        most=100,
    )
    max_components: int = option("Largest mixture to try.", default=10, least=1, most=100)
    restarts: int = option("Starts for each size of mixture.", default=5, least=1, most=1000)
