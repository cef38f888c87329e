"""The methods paragraph of `cluster`."""

import re

from gxjax.report.wording import (
    centring_sentence,
    counted,
    listed,
    paragraph,
    quartiles_sentence,
    scale_sentence,
)
from gxjax.results.result import Result


def methods(result: Result) -> str:
    options = result.run["options"]
    return paragraph(
        scale_sentence(result),
        centring_sentence(result),
        _selection(result),
        _filling(result),
        _factors(result),
        _mixture(result),
        f"Stability is the mean Jaccard index over {options['resamples']:,} bootstrap refits."
        if options["resamples"]
        else "",
        _clinical(result),
        quartiles_sentence(result),
        f"A cluster's signature is up to {options['signature_size']:,} of its genes, those that "
        "correlate best with its mean profile."
        if "signatures" in result.tables
        else "",
        f"As a check, Ward's hierarchical clustering was cut into {len(result.ward):,} branches."
        if "ward" in result.tables
        else "",
    )


def _selection(result: Result) -> str:
    options = result.run["options"]
    most = options["most_variable"] or (2000 if options["axis"] == "samples" else None)
    limited = f"At most {most:,} genes were used, those that varied most." if most else ""
    if options["as_published"]:
        limits = "Genes with over five values at those limits, or over four gaps, were left out."
        return paragraph(limits, limited)
    of_samples = options["axis"] == "samples" and result.model["about"]["own_level"].iloc[0]
    centred = "Each gene's mean was subtracted" + (", and each sample's." if of_samples else ".")
    return paragraph("Genes that were constant or mostly missing were left out.", limited, centred)


def _filling(result: Result) -> str:
    found = re.search(r"^([\d,]+) gaps were filled from the (\d+)", "\n".join(result.summary), re.M)
    if not found:
        return ""
    return (
        f"Each of {found[1]} missing values was replaced by the mean of the {found[2]} nearest "
        "genes (Troyanskaya et al. 2001)."
    )


def _factors(result: Result) -> str:
    options = result.run["options"]
    if options["factors"]:
        return ""
    if options["as_published"]:
        return "Principal components were kept up to the last whose scores were not normal."
    return (
        "Two to five principal components were kept, up to the last that had a quarter of the "
        "first one's variance, or twice the next one's."
    )


def _mixture(result: Result) -> str:
    options, kept = result.run["options"], result.factors.loc[result.factors["kept"]]
    rule = "the smallest within 5 nats of the largest free energy"
    if options["as_published"]:
        rule = "that of the largest free energy"
    return (
        f"The scores of {result.clusters['size'].sum():,} {options['axis']} on "
        f"{counted(len(kept), 'principal component')} ({kept['variance_share'].sum():.0%} of the "
        "variance) were fitted by variational Bayes with mixtures of up to "
        f"{counted(len(result.models), 'full-covariance Gaussian')}, from "
        f"{counted(options['restarts'], 'start')} each (Muro et al. 2003). The size chosen, "
        f"{len(result.clusters)}, was {rule}, and each {options['axis'][:-1]} went to the "
        "component of highest posterior predictive probability."
    )


def _clinical(result: Result) -> str:
    if "associations" not in result.tables:
        return ""
    return (
        f"Clusters were related to {listed(result.associations['variable'].unique())} by "
        f"correlation ratios, against {counted(result.run['options']['permutations'], 'shuffle')} "
        "of the labels, with a family-wise adjustment over clusters and variables."
    )
