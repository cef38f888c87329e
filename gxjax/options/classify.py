"""The options of `classify`."""

from pathlib import Path

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class ClassifyOptions(AnalysisOptions):
    """Assign genes to the classes of the marker genes that their profiles resemble."""

    markers: Path = option("Table of genes of known class, with ids in its first column.")
    marker_column: str | None = option(
        "Its column of classes, if it has more than one.", default=None
    )
    controls: tuple[str, ...] = option("Classes that are negative controls.", default=())
    most_variable: int = option(
        "Classify only this many genes, those that change most.", default=2500, least=2
    )
    p0: float = option(
        "Largest p-value that passes the correlation filter.", default=0.01, least=1e-7, most=1
    )
    neighbours: int = option("Markers that vote.", default=2, least=1, most=100)
    permutations: int = option("Shuffles of each profile.", default=10_000, least=1, most=10**7)
