"""Sentences that the commands' pages share."""

from gxjax.facts.common import ScaleStep, counted, listed
from gxjax.results.result import Result

_LOGS = {
    ScaleStep.UNCHANGED: "",
    ScaleStep.LOG_RATIOS: "",
    ScaleStep.LOG_CPM: (
        "Genes with too few reads were left out, and counts were taken as log2 counts per million."
    ),
    ScaleStep.LOG_AT_DEPTH: (
        "Genes that few cells express were left out, and counts were taken as the number of "
        "halvings of a common depth at which the gene would still be detected, a log2 scale."
    ),
    ScaleStep.NOT_LOGGED: "Values were not logged, since some are negative.",
    ScaleStep.NEGATED: "Cycle thresholds were negated to give log2 amounts.",
}
_TMM = "Library sizes were scaled by TMM factors (Robinson and Oshlack 2010)."


def paragraph(*sentences: str) -> str:
    """Empty sentences are left out."""
    return " ".join(filter(None, sentences))


def scale_sentence(result: Result) -> str:
    """The logarithms that were taken, if any."""
    if (study := result.facts.study) is None:
        return ""
    logs = _LOGS.get(study.scale.step, f"Values were {study.scale.description}.")
    return paragraph(logs, _TMM if study.scale.tmm else "")


def centring_sentence(result: Result) -> str:
    """How `cluster` and `survival` centred the samples, if they did."""
    study = result.facts.study
    return study.centring.note if study and study.centring else ""


def quartiles_sentence(result: Result) -> str:
    """Which clinical variables were cut into classes, if any."""
    cut = [variable.name for variable in result.facts.variables if variable.cut_at_quartiles]
    return f"Classes of {listed(cut)} were made by cutting at the quartiles." if cut else ""


def input_sentences(result: Result) -> str:
    options, shape = result.run.get("options", {}), result.run.get("shape")
    keep, dropped, summed = (options.get(name) for name in ("keep", "drop_genes", "pseudobulk"))
    subjects = result.facts.subjects
    return paragraph(
        f"Samples were selected by {listed(keep)}." if keep else "",
        f"Genes whose id matches “{dropped}” were removed." if dropped else "",
        f"The counts of cells were summed by {listed(summed)}." if summed else "",
        f"The matrix had {counted(shape[0], 'gene')} and {counted(shape[1], 'sample')}."
        if shape
        else "",
        f"The unit of analysis was the subject ({subjects.count:,} in column {subjects.column!r})."
        if subjects
        else "",
    )


def software_sentence(result: Result) -> str:
    versions, seed = result.run.get("versions"), result.run.get("options", {}).get("seed")
    if not versions:
        return ""
    seeded = "" if seed is None else f", with random seed {seed}"
    return f"The analysis used gxjax {versions['gxjax']} on JAX {versions['jax']}{seeded}."
