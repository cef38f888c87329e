"""The methods paragraph of `differential`."""

from gxjax.report.wording import listed, noted, paragraph, scale_sentence
from gxjax.results.result import Result

_THOMAS = "(Thomas et al. 2001)"


def methods(result: Result) -> str:
    return paragraph(
        scale_sentence(result),
        _normalisation(result),
        _model(result),
        _inference(result),
        "False discovery rates are Benjamini and Hochberg's.",
    )


def _normalisation(result: Result) -> str:
    removed = noted(result, "Normalisation of each sample")
    if "offset" not in removed:
        return "" if removed.startswith("library") else "The samples were not normalised."
    what = "an offset and a scale" if "scale" in removed else "an offset"
    safely = "" if result.run["options"]["as_published"] else ", refitted on unchanged genes"
    return f"Each sample was corrected for {what} {_THOMAS}{safely}."


def _model(result: Result) -> str:
    options, weighted = result.run["options"], "voom" in noted(result, "Inference")
    formula = options["design"] or f"~ {options['test'].replace(':', ' * ')}"
    blocks = f", with {options['blocks']} as fixed blocks" if options["blocks"] else ""
    weights = " with voom's precision weights (Law et al. 2014)" if weighted else ""
    joint = noted(result, "Effects, tested jointly")
    tested = (
        f"The effects {listed(joint.split('; '))} were tested jointly."
        if joint
        else f"The effect tested was {noted(result, 'Effect')}."
    )
    sandwich = "" if "se_hc0" in result.genes else f", and given sandwich standard errors {_THOMAS}"
    return (
        f"Each of {result.genes['p'].count():,} genes was regressed on {formula}{blocks}, by least "
        f"squares{weights}{sandwich}. {tested}"
    )


def _inference(result: Result) -> str:
    options, used = result.run["options"], noted(result, "Inference")
    used = used.removesuffix(", on voom weights")
    if used.startswith("asymptotic"):
        kind = "Wald's χ²" if "Wald" in used else "the normal distribution of Z"
        return f"P-values came from {kind}, with a stepwise Bonferroni adjustment {_THOMAS}."
    statistic = "F" if noted(result, "Effects, tested jointly") else "t"
    test = f"an empirical-Bayes moderated {statistic} test (Smyth 2004)"
    if options["inference"] == "moderated":
        return f"P-values came from {test}, with Holm's family-wise adjustment."
    if "alone" in used:
        test = (
            "a moderated Welch test or, for a gene with fewer than ten values in a group, the more "
            f"cautious of that and {test}"
        )
    elif "Welch" in used:
        test = f"the more cautious of {test} and a moderated Welch test"
    if not (resamples := used.partition("maxT on ")[2]):
        return (
            f"P-values came from {test}, with Holm's family-wise adjustment; the samples were too "
            "few to permute."
        )
    return (
        f"P-values came from {test}, and were raised to those of a resampling test pooled over "
        "genes where these were larger. Family-wise p-values were the larger of Holm's and of "
        f"Westfall and Young's step-down maxT on {resamples}."
    )
