"""The options of `network`."""

from pathlib import Path

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class NetworkOptions(AnalysisOptions):
    """Infer which genes regulate which from time courses."""

    time: str = option("The sample column of times, evenly spaced.")
    series: str | None = option("The sample column that tells time courses apart.", default=None)
    treatment: str | None = option("A sample column to include as an input.", default=None)
    regulators: Path | None = option(
        "List of the genes that may regulate. The default is all.", default=None
    )
    penalty: float | None = option(
        "The lasso penalty λ for the weights. The default is chosen by extended BIC.",
        default=None,
        least=1e-9,
        most=1e9,
    )
