"""Which columns of a plain table hold its ids, its annotations and its values.

Text, worksheets, Parquet files and DataFrames are all judged here, by their headings and by their
first cells as text.
"""

import os
import re
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from gxjax.data.cells import is_missing, looks_numeric, missing_words
from gxjax.data.header import Row
from gxjax.data.headings import (
    UNNAMED,
    annotation_mask,
    check_one_measure,
    check_samples,
    describes_samples,
    holds_ids,
    is_gene_heading,
    is_id_heading,
    is_never_id_heading,
    is_numeric_id_heading,
    is_patient_heading,
    is_row_numbers,
    is_sample_heading,
    named_alike,
    names_a_measure,
    words_of,
)
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions


@dataclass(frozen=True)
class TableLayout:
    """The positions of a table's ids, annotations and measured values.

    `ids` is None where samples in rows have none. In a long table, which has a row for each gene
    and sample, the first annotation names the samples.
    """

    ids: int | None
    annotations: list[int]
    measured: list[int]
    is_long: bool = False
    notes: tuple[str, ...] = ()


def find_layout(
    header: Row,
    cells: list[Row],
    options: InputOptions,
    place: str,
    *,
    n_index: int = 0,
    labels: Set[int] = frozenset(),
) -> TableLayout:
    """Give each column its role, from the header and the first `cells` of each.

    A typed table may know that its first `n_index` columns are an index, and that `labels` hold no
    values.
    """
    if words := missing_words(options.missing):
        cells = [["NA" if c.strip().lower() in words else c for c in column] for column in cells]
    columns = _TablePreview(header, cells, options, place)
    filled = (c for c, name in enumerate(header) if name or any(map(str.strip, cells[c])))
    used = sorted({*range(n_index), *filled}) or [0]
    if not n_index and columns.starts_with_row_numbers(used):
        used = used[1:]
    if (long := columns.long_layout(used)) is not None:
        return long
    first, notes = used[0], ()
    if options.id_column is not None:
        ids = columns.named(options.id_column)
    elif (ids := first if n_index else columns.id_column(used)) is not None:
        notes = (f"The ids are those of column {header[ids]!r}.",) if ids != first else ()
    n_leading = n_index or int(ids is not None and not columns.starts_with_values(used))
    labels = {*labels, *used[:n_leading]}
    annotations, measured = columns.split([c for c in used if c != ids], labels)
    names = [header[column] for column in measured]
    check_samples(names, [header[column] for column in annotations], place)
    if options.columns is None and not options.transpose:
        check_one_measure(names, place)
    if options.id_column is None and not n_index:
        corner = first if ids is None else ids
        _check_header(header[corner], cells[corner], names, place)
    return TableLayout(ids, annotations, measured, notes=notes)


@dataclass(frozen=True)
class _TablePreview:
    """A table's header and each column's first cells. `place` names it in messages."""

    header: Row
    cells: list[Row]
    options: InputOptions
    place: str

    def named(self, heading: str) -> int:
        if heading not in self.header:
            raise InputError(
                f"{self.place}: --id-column {heading!r} is none of {some(self.header, 12)}."
            )
        return self.header.index(heading)

    def starts_with_row_numbers(self, used: list[int]) -> bool:
        """Whether the first column counts the rows, and better ids follow it."""
        if len(used) < 3 or not is_row_numbers(self.header[used[0]], self.cells[used[0]]):
            return False
        beside, others = self.header[used[1]], self.cells[used[1]]
        n_names = len(words_of(others))
        is_label = n_names and _few_distinct(others) and self._headed_as_ids(used[1:])
        return bool(is_label) or holds_ids(beside, 2 * n_names <= len(others))

    def starts_with_bare_numbers(self, used: list[int]) -> bool:
        """Whether unnamed numbers, such as those of sorted rows, come before distinct genes."""
        if len(used) < 3:
            return False
        (heading, cells), (beside, others) = ((self.header[c], self.cells[c]) for c in used[:2])
        numbered = heading in UNNAMED and all(cell.isdecimal() and len(cell) < 7 for cell in cells)
        return numbered and is_numeric_id_heading(beside) and len(words_of(others)) == len(others)

    def starts_with_values(self, used: list[int]) -> bool:
        """Whether the first column has fractions or many repeats, or is headed like values."""
        heading, cells = self.header[used[0]], self.cells[used[0]]
        numbers = [cell for cell in cells if looks_numeric(cell) or is_missing(cell)]
        if 2 * len(numbers) <= len(cells):  # a few words among numbers are faults to report
            return False
        alike = len(used) > 1 and named_alike(heading, self.header[used[1]])
        if is_id_heading(heading):
            return alike and heading[-1:].isdecimal() and heading not in UNNAMED
        seldom_repeat = len(numbers) - len(set(numbers)) <= min(len(numbers) // 8, 5)
        counted = seldom_repeat and all(cell.strip().isdecimal() for cell in numbers)
        return alike or not counted or names_a_measure(heading) or self._is_chosen(heading)

    def id_column(self, used: list[int]) -> int | None:
        """The column of ids, usually the first. Only samples in rows may have none."""
        first, transposed = used[0], self.options.transpose
        heading, cells = self.header[first], self.cells[first]
        if self.starts_with_bare_numbers(used):
            return used[1]
        is_values, n_distinct = self.starts_with_values(used), len(set(cells))
        # Ids may each be there a few times, as duplicate spots are.
        are_few = _few_distinct(cells) and n_distinct <= max(8, len(cells) // 10)
        is_kinds = are_few and (is_never_id_heading(heading) or not is_id_heading(heading))
        is_other = is_values or is_kinds or (transposed and describes_samples(heading))
        later = self._headed_as_ids(used[1:]) if is_other or is_never_id_heading(heading) else []
        if is_kinds and not (is_values or is_never_id_heading(heading)):
            later = [c for c in later if len(set(self.cells[c])) > n_distinct]
        if transposed and is_patient_heading(heading) and n_distinct == len(cells):
            later = [c for c in later if is_sample_heading(self.header[c])]
        if later:
            return later[0]
        if transposed and is_other:
            return None
        if is_values:
            raise InputError(
                f"{self.place}: the first column, {heading!r}, looks like a sample. Put the gene "
                "ids first, or name their column with --id-column. If the samples are in rows, "
                "add --transpose."
            )
        if is_kinds and len(used) > 1:
            raise InputError(
                f"{self.place}: the first column, {heading!r}, repeats {some(dict.fromkeys(cells))}"
                ", as ids do not. Name the column of ids with --id-column. If the samples are in "
                "rows, add --transpose; in a long table, head two columns 'gene' and 'sample'."
            )
        if transposed and not is_id_heading(heading) and _could_be_counts(cells):
            raise InputError(
                f"{self.place}: the numbers under {heading!r} could be the samples' ids or a gene. "
                f"Give --id-column {heading!r} if they are ids, and --columns . if not."
            )
        return first

    def split(
        self, others: list[int], labels: Set[int] = frozenset()
    ) -> tuple[list[int], list[int]]:
        """Sort columns into annotations, which include any `labels`, and values."""
        header, marks = self.header, annotation_mask(self.header)
        if self.options.transpose:
            marks = [m or describes_samples(name) for m, name in zip(marks, header, strict=True)]
        if (pattern := self.options.columns) is not None:
            marks = [
                not self._is_chosen(name) or (mark and not re.fullmatch(pattern, name))
                for mark, name in zip(marks, header, strict=True)
            ]
        words = {
            c: len(words_of(self.cells[c])) for c in others if not marks[c] and c not in labels
        }
        # A heading that is repeated over an empty column is a stray, not a sample.
        uses = Counter(header)
        numeric = [
            c for c in words if not words[c] and (uses[header[c]] == 1 or any(self.cells[c]))
        ]
        if not numeric:
            raise self._no_values()
        # One word all the way down a column amid the samples is a failed sample, or a status.
        amid = (c for c in words if numeric[0] < c < numeric[-1] and words[c] == 1)
        failed = [c for c in amid if not header[c].lower().endswith("status")]
        measured = {*numeric, *failed}
        return [c for c in others if c not in measured], sorted(measured)

    def long_layout(self, used: list[int]) -> TableLayout | None:
        """The layout of a long table, in which a column of genes or one of samples repeats."""
        header, cells, wanted = self.header, self.cells, self.options.id_column
        genes = (c for c in used if (header[c] == wanted if wanted else is_gene_heading(header[c])))
        sample = next((c for c in used if is_sample_heading(header[c])), None)
        if sample is None or (gene := next(genes, sample)) == sample or len(used) < 3:
            return None
        # A sample that is called `sample` has counts that recur too, with zeros among them.
        is_constant = 100 * len(set(cells[sample])) <= len(cells[sample])
        is_named = is_constant or words_of(cells[sample]) or "0" not in cells[sample]
        recur = _few_distinct(cells[sample]) and is_named
        if not recur and not _few_distinct(cells[gene]):
            return None
        others = [c for c in used if c not in (gene, sample)]
        numeric = [c for c in others if not words_of(cells[c]) and header[c] not in UNNAMED]
        if self.options.transpose and len(numeric) > 1:
            return None
        annotations, measured = self.split([c for c in others if header[c] not in UNNAMED])
        if len(measured) > 1 and not recur and sample == used[0]:
            return None  # samples in rows, with a label such as `target`
        if len(measured) > 1 or self.options.transpose:
            remedy = (
                "Leave out --transpose" if self.options.transpose else "Name one with --columns"
            )
            raise InputError(
                f"{self.place}: this is a long table, with a row for each {header[gene]!r} and "
                f"{header[sample]!r}, and values under {some(header[c] for c in measured)}. "
                f"{remedy}, and it is pivoted."
            )
        return TableLayout(gene, [sample, *annotations], measured, is_long=True)

    def _headed_as_ids(self, columns: list[int]) -> list[int]:
        headed = (c for c in columns if self.header[c] and is_id_heading(self.header[c]))
        return [
            c
            for c in headed
            if holds_ids(self.header[c], not words_of(self.cells[c]))
            and not is_never_id_heading(self.header[c])
            and not (self.options.transpose and _few_distinct(self.cells[c]))
        ]

    def _is_chosen(self, heading: str) -> bool:
        pattern = self.options.columns
        return pattern is not None and re.search(pattern, heading) is not None

    def _no_values(self) -> InputError:
        if (pattern := self.options.columns) is not None:
            return InputError(
                f"{self.place}: --columns {pattern!r} matches no column of numbers. "
                f"The columns are {some(self.header, 12)}."
            )
        return InputError(
            f"{self.place}: no column under this header holds numbers. Give ids in the first "
            "column and one column of values for each sample; in text, separate them by tabs, "
            "commas or semicolons."
        )


def _few_distinct(cells: Row) -> bool:
    return 0 < 3 * len(set(cells)) <= 2 * len(cells)


def _could_be_counts(cells: Row) -> bool:
    """Whether whole numbers could be counts. Many that rise all the way down are ids."""
    if not all(re.fullmatch(r"\s*(0|[1-9][0-9]{0,17})\s*", cell) for cell in cells):
        return False
    numbers = [int(cell.strip()) for cell in cells]
    return len(numbers) < 6 or numbers != sorted(numbers)


def _is_an_id(corner: str, ids: Row) -> bool:
    """Whether the first cell is an id: `gene` is a heading, but `gene1` above `gene2` is not."""
    shared = os.path.commonprefix([corner, *ids[:1]])  # noqa: RUF071
    alike = shared not in ("", corner.removesuffix("s"), corner) and is_id_heading(shared)
    return not is_id_heading(corner) or (alike and not annotation_mask([corner])[0])


def _check_header(corner: str, ids: Row, samples: Row, place: str) -> None:
    """Refuse a header that is one name short, or that is really the first row of values."""
    if not corner and samples[0].lower() in ("gene", "genes", "probe", "id_ref"):
        raise InputError(f"{place}: the header is one name short. Name every sample in it.")
    if _is_an_id(corner, ids) and all(looks_numeric(name) or is_missing(name) for name in samples):
        raise InputError(
            f"{place} looks like values, not a header. Add a header with the sample ids; "
            f"if these numbers are the ids, give --id-column {corner!r}."
        )
