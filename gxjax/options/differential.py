"""The options of `differential`."""

from typing import Literal

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import option


class DifferentialOptions(AnalysisOptions):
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
