"""What a plain table may hold that is neither a gene nor a sample: tallies, totals, measures."""

import re
from collections.abc import Sequence

from gxjax.data.matrix import Matrix
from gxjax.errors import InputError, some

# What htseq-count and STAR list among the genes.
TALLIES = (
    *(f"__{why}" for why in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned")),
    *("__alignment_not_unique", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
)
_SUMMARY = re.compile(r"((grand |row )?totals?|sum|mean|average):?", re.IGNORECASE)
# The columns of one sample's file from salmon, kallisto, RSEM, StringTie or the GDC.
_MEASURE = re.compile(
    r"tpm|fpkm|numreads|est_counts|expected_count|isopct|coverage"
    r"|((tpm|fpkm|fpkm_uq)_)?unstranded|stranded_(first|second)",
    re.IGNORECASE,
)


def tidied(matrix: Matrix, name: str, left_out: Sequence[str] = ()) -> Matrix:
    """Without its tallies, and with notes. `left_out` are tallies that its reader has dropped."""
    if (is_tally := matrix.genes.index.isin(TALLIES)).any():
        if is_tally.all():
            raise InputError(f"{name} has no genes.")
        left_out, matrix = matrix.genes.index[is_tally].tolist(), matrix.select(genes=~is_tally)
    refuse_summary_row(matrix, name)
    check_samples(matrix.samples.index.tolist(), matrix.genes.columns.tolist(), name)
    if left_out:
        matrix = matrix.with_note(f"Left out, as tallies of unassigned reads: {some(left_out)}.")
    if len(names := matrix.genes.columns):
        matrix = matrix.with_note(f"Read as annotations, not values: {some(names)}.")
    return matrix


def refuse_summary_row(matrix: Matrix, name: str) -> None:
    if _SUMMARY.fullmatch(last := str(matrix.genes.index[-1])):
        raise InputError(f"{name}: the last row, {last!r}, is a summary, not a gene. Remove it.")


def check_samples(samples: Sequence[str], annotations: Sequence[str], place: str) -> None:
    if _SUMMARY.fullmatch(samples[-1]):
        raise InputError(f"{place}: {samples[-1]!r} is a summary, not a sample. Remove the column.")
    if len(samples) > 1 and all(map(_MEASURE.fullmatch, samples)):
        raise InputError(
            f"{place}: {some(samples)} are measures of one sample. Join one of them from each "
            "sample's file into a table, as tximport does."
        )
    if "countsFromAbundance" in annotations:
        raise InputError(
            f"{place}: tximport's abundances, counts and lengths stand side by side. "
            "Save one of them, as in write.csv(txi$counts, ...)."
        )


def lists_other_rows(ids: list[str]) -> bool:
    """Whether any of these would be taken for a tally or a summary."""
    return bool(_SUMMARY.fullmatch(ids[-1])) or not set(TALLIES).isdisjoint(ids)
