"""The options of `differential`."""

from typing import Literal

from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import Options, option


class DifferentialOptions(AnalysisOptions):
    """Find the genes whose expression differs between groups of samples."""

    test: str = option("The sample column to test, or an interaction such as genotype:treatment.")
    design: str | None = option(
        'Model formula, such as "~ batch + class". The default is the tested term alone.',
        default=None,
    )
    reference: str | None = option(
        "The level that effects are measured from. The default is the first by value, or "
        "alphabetically whatever the case.",
        default=None,
    )
    contrast: tuple[str, ...] = option(
        'A comparison of groups, such as "(B + C) / 2 - A". Several are tested jointly.', default=()
    )
    blocks: str | None = option(
        "The sample column of pairs or blocks, within which samples are compared.", default=None
    )
    normalise: Literal["factors", "none"] = option(
        "Whether to fit heterogeneity factors, and TMM for counts.", default="factors"
    )
    inference: Literal["robust", "moderated", "asymptotic"] | None = option(
        "Where p-values come from. The default is robust, or asymptotic as published.", default=None
    )
    permutations: int = option(
        "Resamples for the robust inference.", default=10_000, least=200, most=10**7
    )

    @property
    def chosen_inference(self) -> Literal["robust", "moderated", "asymptotic"]:
        return self.inference or ("asymptotic" if self.as_published else "robust")


class MaxTOptions(Options):
    permutations: int = option("Relabellings.", default=999, least=1, most=10**6)
