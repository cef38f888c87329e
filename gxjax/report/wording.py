"""Sentences that the commands' pages share."""

from collections.abc import Iterable

from gxjax.results.result import Result

_LOGS = {
    "taken as log2 counts per million": (
        "Genes with too few reads were left out, and counts were taken as log2 counts per million."
    ),
    "taken as log2 of single cells at one depth": (
        "Genes that few cells express were left out, and counts were taken as the number of "
        "halvings of a common depth at which the gene would still be detected, a log2 scale."
    ),
    "not logged, because some are negative": "Values were not logged, since some are negative.",
    "negated, since fewer cycles mean more": "Cycle thresholds were negated to give log2 amounts.",
}
_TMM = "Library sizes were scaled by TMM factors (Robinson and Oshlack 2010)."


def listed(names: Iterable[object]) -> str:
    *first, last = [str(name) for name in names] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def paragraph(*sentences: str) -> str:
    """Empty sentences are left out."""
    return " ".join(filter(None, sentences))


def findings_of(result: Result) -> list[str]:
    """A result that does not list its findings has the first of them after its title."""
    return result.run.get("findings", list(result.summary[1:2]))


def notes_of(result: Result) -> tuple[str, ...]:
    """The rest of the summary. Unlike a finding, a note never begins with a user's text."""
    return result.summary[1 + len(findings_of(result)) :]


def noted(result: Result, topic: str) -> str:
    """What the note `topic: …` says, without its full stop; empty if there is none."""
    lines = (line for line in notes_of(result) if line.startswith(f"{topic}: "))
    return next(lines, "").removeprefix(f"{topic}: ").removesuffix(".")


def scale_sentence(result: Result) -> str:
    """The logarithms that were taken, if any."""
    step = noted(result, "Scale").rpartition("), ")[2]
    with_tmm = "counts" in step and result.run["options"].get("normalise") != "none"
    logs = _LOGS.get(
        step,
        f"Values were {step}." if step.startswith("taken as") and "ratios" not in step else "",
    )
    return paragraph(logs, _TMM if with_tmm else "")


def levelling_sentence(result: Result) -> str:
    """How `cluster` and `survival` put the samples on one level."""
    starts = "Each sample's median", "Values are log10 ratios"
    note = next((line for line in notes_of(result) if line.startswith(starts)), "")
    return note.replace("Values are", "Values were taken as")


def quartiles_sentence(classes: str) -> str:
    """From the note that lists the `classes` of `cluster`'s or `survival`'s variables."""
    parts = (variable.partition(" ('up to ") for variable in classes.split(" samples), "))
    cut = [name for name, found, _ in parts if found]
    return f"Classes of {listed(cut)} were made by cutting at the quartiles." if cut else ""


def input_sentences(result: Result) -> str:
    options, shape = result.run.get("options", {}), result.run.get("shape")
    keep, dropped, summed = (options.get(name) for name in ("keep", "drop_genes", "pseudobulk"))
    subjects = noted(result, "Subjects").partition(" (judging by")[0]
    return paragraph(
        f"Samples were selected by {listed(keep)}." if keep else "",
        f"Genes whose id matches “{dropped}” were removed." if dropped else "",
        f"The counts of cells were summed by {listed(summed)}." if summed else "",
        f"The matrix had {counted(shape[0], 'gene')} and {counted(shape[1], 'sample')}."
        if shape
        else "",
        f"The unit of analysis was the subject ({subjects})." if subjects else "",
    )


def software_sentence(result: Result) -> str:
    versions, seed = result.run.get("versions"), result.run.get("options", {}).get("seed")
    if not versions:
        return ""
    seeded = "" if seed is None else f", with random seed {seed}"
    return f"The analysis used gxjax {versions['gxjax']} on JAX {versions['jax']}{seeded}."
