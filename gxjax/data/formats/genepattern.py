"""The text formats of GenePattern and GSEA: GCT, RES, CLS and GMT."""

import itertools
import re
from dataclasses import replace

from gxjax.data.header import Row, split_cells, table_at_next_row, trimmed
from gxjax.data.labels import distinct
from gxjax.data.matrix import Matrix
from gxjax.data.records import check_count, read_rows, sample_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions

_GCT_VERSION = r'[ "]*#1\.([23])[\s,;"]*$'
GCT_SIGNATURE = re.compile(_GCT_VERSION + r'\n[ "]*\d', re.MULTILINE)
# The Connectivity Map's mark for missing metadata. Among values it is a number like any other.
NO_METADATA = ("-666", "-666.0")

_RES_HEADER = r'^"?description"?([\t,;])"?accession"?\1[^\t,;\n]+(\1("")?\1|\1? *$)'
RES_SIGNATURE = re.compile(_RES_HEADER, re.IGNORECASE | re.MULTILINE)


def read_gct(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read GCT 1.2, or GCT 1.3 with its row and column metadata."""
    version = next(found[1] for line in text if (found := re.search(_GCT_VERSION, line)))
    counts = next(counts for line in text if (counts := re.findall(r"\d{1,18}", line)))
    counts_place = f"{text.name}, line {text.line}"
    if len(counts) not in (2, 4):
        raise InputError(f"{counts_place}: give the numbers of rows and of samples here.")
    n_genes, n_samples, n_about_genes, n_about_samples = map(int, [*counts, 1, 0][:4])
    table = table_at_next_row(text)
    first = 1 + n_about_genes
    if len(table.header) != first + n_samples:
        raise InputError(
            f"{counts_place} calls for {first + n_samples:,} columns, {n_samples:,} of them "
            f"samples, but the header has {len(table.header):,}. Correct one of them."
        )
    matrix = read_rows(
        table,
        0,
        range(1, first),
        range(first, len(table.header)),
        options,
        new_sink,
        about_samples=sample_rows(table, n_about_samples, first),
        no_label=NO_METADATA if version == "3" else (),
    )
    return check_count(matrix, n_genes, text.name)


def read_res(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read RES, whose rows have a description, an id, and a value and a call for each sample."""
    text.put_back([next(line for line in text if RES_SIGNATURE.search(line))])
    table = table_at_next_row(text)
    samples = table.header[2::2]
    header = [*table.header[:2], *(name for s in samples for name in (s, f"{s} call"))]
    table = replace(table, header=header)
    # A line of sample descriptions, which may be empty, comes before the number of rows.
    for row in itertools.islice(table.rows(), 2):
        if len(trimmed(row)) == 1 and re.fullmatch(r"\d{1,18}", row[0].strip()):
            labelled = [0, *range(3, len(header), 2)]
            matrix = read_rows(table, 1, labelled, range(2, len(header), 2), options, new_sink)
            return check_count(matrix, int(row[0]), text.name)
    raise InputError(f"{table.place()}: a RES file gives its number of rows on its third line.")


def read_cls(text: Text) -> dict[str, Row]:
    """Read CLS as a column `class`, or a column for each numeric trait, in the samples' order."""
    lines = [line for line in (line.strip() for line in text) if line.strip(",;")]
    if lines and lines[0].lower().startswith("#numeric"):
        return _traits(lines[1:], text.name)
    counts = re.fullmatch(r"(\d{1,9})[\s,;]+(\d{1,9})([\s,;]+1)?[,;]*", lines[0]) if lines else None
    if counts is None or len(lines) < 2:
        raise InputError(
            f"{text.name}: a CLS file starts with the numbers of samples and of classes, "
            "as in '38 2 1', and goes on with '# ' and the classes' names, and the labels."
        )
    n_samples, n_classes, named = int(counts[1]), int(counts[2]), lines[1].startswith("#")
    labels = _words(lines[1 + named :], n_samples)
    names = _words([lines[1][1:]], n_classes) if named else list(dict.fromkeys(labels))
    if (len(labels), len(names)) != (n_samples, n_classes):
        raise InputError(
            f"{text.name} calls for {n_samples:,} labels and {n_classes:,} classes, but has "
            f"{len(labels):,} and {len(names):,}. Correct its first line, if it is not cut off."
        )
    meaning = _meanings(list(dict.fromkeys(labels)), names, text.name)
    return {"class": [meaning[label] for label in labels]}


def read_gmt(text: Text) -> tuple[Row, dict[str, Row]]:
    """Read gene sets as genes and a column `set`, with a row for each gene of each set."""
    pairs: dict[tuple[str, str], None] = {}
    for line in text:
        cells = split_cells(line, "\t")
        if "\t" in "".join(cells):  # a stray quotation mark took in the genes
            cells = line.split("\t")
        cells = [cell.strip() for cell in cells]
        if not any(cells) or (line.startswith("#") and not any(cells[1:])):
            continue
        if len(cells) < 2 or not cells[0]:
            raise InputError(
                f"{text.name}, line {text.line}: a GMT line has a set's name, a description and "
                "then its genes, separated by tabs. Mend the line."
            )
        pairs.update(((gene, cells[0]), None) for gene in cells[2:] if gene)
    if not pairs:
        raise InputError(f"{text.name} lists no genes. They start in a GMT file's third column.")
    return [gene for gene, _ in pairs], {"set": [name for _, name in pairs]}


def _words(lines: list[str], expected: int) -> Row:
    """Split at spaces, unless that gives the wrong number: names may have spaces between tabs."""
    line = "\t".join(lines)
    ways = [
        [word for part in re.split(marks, line) if (word := part.strip(' "'))]
        for marks in (r"\s+", r"\t", r"[\s,;]+")
    ]
    return next((words for words in ways if len(words) == expected), ways[0])


def _meanings(labels: Row, names: Row, file: str) -> dict[str, str]:
    """Each label's class, for labels in their order of first use."""
    if set(labels) <= set(names):
        return {label: label for label in labels}
    folded = {name.casefold(): name for name in names}
    if all(label.casefold() in folded for label in labels):
        return {label: folded[label.casefold()] for label in labels}
    if len(labels) != len(names) or any(
        label.casefold() in folded for label in labels if not label.isdecimal()
    ):
        raise InputError(
            f"{file} names the classes {some(names)}, but uses the labels {some(labels)}. "
            "Write each sample's class name as its label."
        )
    if all(label.isdecimal() for label in labels) and labels != sorted(labels, key=float):
        raise InputError(
            f"{file}: its labels first appear in the order {some(labels)}, so GSEA and GenePattern "
            f"disagree on which is {names[0]!r}. Write each sample's class name as its label."
        )
    return dict(zip(labels, names, strict=True))


def _traits(lines: list[str], file: str) -> dict[str, Row]:
    names, traits = [], []
    for line in lines:
        if line.startswith("#"):
            names.append(line[1:].strip())
            traits.append([])
        elif traits:
            traits[-1] += line.split()
    if len({len(values) for values in traits}) != 1 or not traits[0]:
        raise InputError(f"{file}: each '#NAME' line needs a line with a number for every sample.")
    return dict(zip(distinct(names), traits, strict=True))
