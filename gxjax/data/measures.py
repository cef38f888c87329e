"""Refusing a plain table whose columns of numbers are not one measure of each sample."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gxjax.errors import InputError, some

SUMMARY = re.compile(r"((grand |row )?totals?|sum|mean|average):?", re.IGNORECASE)
# The columns of one sample's file from salmon, kallisto, RSEM, StringTie or the GDC.
_OF_ONE_SAMPLE = re.compile(
    r"tpm|fpkm|numreads|est_counts|expected_count|isopct|coverage"
    r"|((tpm|fpkm|fpkm_uq)_)?unstranded|stranded_(first|second)",
    re.IGNORECASE,
)
_MEASURE = re.compile(
    r"(?<![a-z])(lfq|ibaq|intensity|abundance|quantity|peptides|psm|score|coverage"
    r"|count|[fr]pkm|[ct]pm|normali[sz]ed)s?(?![a-z0-9])",
    re.IGNORECASE,
)


def check_samples(samples: Sequence[str], annotations: Sequence[str], place: str) -> None:
    if SUMMARY.fullmatch(samples[-1]):
        raise InputError(f"{place}: {samples[-1]!r} is a summary, not a sample. Remove the column.")
    if len(samples) > 1 and all(map(_OF_ONE_SAMPLE.fullmatch, samples)):
        raise InputError(
            f"{place}: {some(samples)} are measures of one sample. Join one of them from each "
            "sample's file into a table, as tximport does, or choose one with --columns."
        )
    if "countsFromAbundance" in annotations and len(_by_measure(samples)) > 1:
        raise InputError(
            f"{place}: tximport's abundances, counts and lengths stand side by side. "
            "Save one of them, as in write.csv(txi$counts, ...), or give --columns '^counts'."
        )


def check_one_measure(samples: Sequence[str], place: str) -> None:
    """A wide report has scores beside its intensities, or counts beside its FPKM.

    One such word among other names, as in `PSM_1` and `Somite_1`, is only part of a sample's name.
    """
    if len(groups := _by_measure(samples)) < 2:
        return
    named = [group for group in reversed(groups) if names_a_measure(group[0])]
    unnamed = {_rest(heading) for heading in samples if not names_a_measure(heading)}
    # With its word gone, a total is left with nothing, and `a_FPKM` beside `a` with that name.
    if len(named) > 1 or all(
        _rest(heading) in unnamed or not _rest(heading) for heading in named[0]
    ):
        words = list(_MEASURE.finditer(heading := max(named, key=len)[0]))
        raise InputError(
            f"{place}: columns such as {some(group[0] for group in groups)} hold different "
            "measures. Choose the samples with --columns, as in --columns "
            f"{heading[words[0].start() : words[-1].end()]!r}, or take all with --columns ."
        )


def names_a_measure(heading: str) -> bool:
    return _MEASURE.search(heading) is not None


def _by_measure(headings: Sequence[str]) -> list[list[str]]:
    """A heading that names a measure and no sample is a total over the samples, so is apart."""
    if not names_a_measure(" ".join({*re.split(r"[\d\s]+", " ".join(headings))})):  # for speed
        return [list(headings)]
    groups = defaultdict(list)
    for heading in headings:
        words = frozenset(map(str.lower, _MEASURE.findall(heading)))
        is_total = bool(words) and not _rest(heading)
        groups[words, is_total].append(heading)
    return list(groups.values())


def _rest(heading: str) -> str:
    """The letters and digits that are no part of a measure's name."""
    return "".join(filter(str.isalnum, _MEASURE.sub("", heading)))
