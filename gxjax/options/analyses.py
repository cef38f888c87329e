"""The options of the five analyses."""

from pathlib import Path
from typing import Literal

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class PaperOptions(AnalysisOptions):
    """For an analysis whose default departs from its paper."""

    as_published: bool = option(
        "Follow the paper's procedure in place of the safer default.", default=False
    )


class DifferentialOptions(PaperOptions):
    """Find the genes whose expression differs between groups of samples."""

    test: str = option("The sample column to test.")
    design: str | None = option(
        'Model formula, such as "~ batch + class". The default is the tested column alone.',
        default=None,
    )
    reference: str | None = option(
        "The level that effects are measured from. The default is the first in sorted order.",
        default=None,
    )
    inference: Literal["robust", "moderated", "asymptotic"] | None = option(
        "Where p-values come from. The default is robust, or asymptotic as published.", default=None
    )
    permutations: int = option(
        "Relabellings of the samples.", default=10_000, least=200, most=10**7
    )


class ClassifyOptions(PaperOptions):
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


class StrongSetsOptions(PaperOptions):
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


class NetworkOptions(PaperOptions):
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


ANALYSES: dict[str, type[AnalysisOptions]] = {
    "differential": DifferentialOptions,
    "classify": ClassifyOptions,
    "strong-sets": StrongSetsOptions,
    "network": NetworkOptions,
    "cluster": ClusterOptions,
}
