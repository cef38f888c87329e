"""The options of `strong-sets`."""

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class StrongSetsOptions(AnalysisOptions):
    """Search every set of up to three genes for those that separate a class from the rest."""

    label: str = option("The sample column of classes.")
    target: str | None = option("The class to separate. The default is each in turn.", default=None)
    size: int = option("Largest number of genes in a set.", default=3, least=1, most=3)
    sigma: float = option(
        "Spread of each sample, in within-class standard deviations.", default=0.6, least=0, most=10
    )
    top: int = option("Length of each list of best sets.", default=100, least=1, most=10_000)
    most_sets: float = option(
        "Refuse a search of more sets than this.", default=2e12, least=1, most=3e13
    )
