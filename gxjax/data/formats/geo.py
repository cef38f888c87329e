"""GEO's series matrices and DataSets (GDS), with their descriptions of the samples."""

import re
from collections import defaultdict
from collections.abc import Set

from gxjax.data.header import Row, split_cells, table_at_next_row, trimmed
from gxjax.data.matrix import Matrix
from gxjax.data.records import read_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

SERIES_SIGNATURE = re.compile(
    r'^"?!(series_|sample_)[\w/]+"? *([\t,;]|$)', re.IGNORECASE | re.MULTILINE
)
# Kept even when all the samples agree. Other fields are kept when they differ.
_ALWAYS_KEPT = ("geo_accession", "title", "source_name", "organism", "platform_id")
Fields = dict[str, list[Row]]

SOFT_SIGNATURE = re.compile(r"^\^(database|dataset|series|platform|sample) *=", re.I | re.MULTILINE)
_TITLE = re.compile(r"#(GSM\d+) = Value for \1: *(.*?)(; src: *(.*))?$")


def read_series(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read a series matrix, with the samples' characteristics as annotations."""
    fields = _fields(text)
    text.end_at("!series_matrix_table_end")
    table = table_at_next_row(text) if text.peek().strip() else None
    if table is None or not table.preview():
        files = [row[0].rpartition("/")[2] for row in fields["series_supplementary_file"] if row]
        raise InputError(
            f"{text.name}: the series' table is empty, as it usually is for sequencing. Take the "
            f"values from its supplementary files ({', '.join(files) or 'none are listed'}), "
            "and give this file as --samples."
        )
    columns = _sample_columns(fields)
    if columns.pop("geo_accession", table.header[1:]) != table.header[1:]:
        raise InputError(
            f"{text.name}, line {table.header_line}: the table's samples are not those of the "
            "!Sample_geo_accession line. Download the file again, and choose samples with --keep."
        )
    about = {name: cells for name, cells in columns.items() if len(cells) == len(table.header) - 1}
    measured = range(1, len(table.header))
    return read_rows(table, 0, (), measured, options, new_sink, about_samples=about)


def series_sheet(text: Text, known: Set[str]) -> tuple[Row, dict[str, Row]]:
    """Read a series matrix as a sample sheet: its ids, and its columns.

    Supplementary files name samples by accession, title or description, so the best fit is taken.
    """
    fields = _fields(text)
    columns = _sample_columns(fields)
    if not columns:
        raise InputError(f"{text.name} has no !Sample lines. Download it again.")
    n_samples = len(next(iter(columns.values())))
    names = (
        row for key in ("geo_accession", "title", "description") for row in fields[f"sample_{key}"]
    )
    whole = [row for row in names if len(row) == n_samples] or list(columns.values())
    return max(whole, key=lambda row: len(known & set(row))), columns


def read_soft(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read a DataSet in SOFT, with its subsets as annotations of the samples.

    In the "full" files, columns that describe the genes follow the samples.
    """
    labels = _sample_labels(text)
    text.end_at("!dataset_table_end")
    table = table_at_next_row(text)
    measured = [c for c, name in enumerate(table.header) if re.fullmatch(r"GSM\d+", name, re.I)]
    labelled = sorted(set(range(1, len(table.header))) - set(measured))
    about = {
        name: ["; ".join(cells[table.header[column]]) for column in measured]
        for name, cells in labels.items()
    }
    return read_rows(table, 0, labelled, measured, options, new_sink, about_samples=about)


def _fields(text: Text) -> Fields:
    """Take the lines above a series' table, as rows of cells by their key."""
    fields: Fields = defaultdict(list)
    for line in text:
        if found := SERIES_SIGNATURE.match(line):
            key, *cells = split_cells(line, found[2] or "\t")
            key = key.strip().lower()
            if key == "!series_matrix_table_begin":
                return fields
            fields[key[1:]].append([cell.strip() for cell in trimmed(cells)])
    raise InputError(
        f"{text.name} is cut off before !series_matrix_table_begin. Download it again."
    )


def _sample_columns(fields: Fields) -> dict[str, Row]:
    """The samples' annotations. Characteristics go by their tags, since their order varies."""
    about = {key[7:]: rows for key, rows in fields.items() if key.startswith("sample_")}
    n_samples = max((len(row) for rows in about.values() for row in rows), default=0)
    parts: dict[str, list[Row]] = defaultdict(lambda: [[] for _ in range(n_samples)])
    kept = set[str](_ALWAYS_KEPT)
    for key, rows in about.items():
        for sample, cell in ((s, cell) for row in rows for s, cell in enumerate(row) if cell):
            name = key.removesuffix("_ch1")
            if key.startswith("characteristics"):
                tag, colon, value = cell.partition(":")
                if colon and tag.strip():
                    channel = name.removeprefix("characteristics")
                    name, cell = tag.strip() + channel, value.strip()
                    name += " (characteristic)" if name in about or name in _ALWAYS_KEPT else ""
                kept.add(name)
            parts[name][sample].append(cell)
    columns = {name: ["; ".join(cell) for cell in cells] for name, cells in parts.items()}
    return {name: cells for name, cells in columns.items() if name in kept or len(set(cells)) > 1}


def _sample_labels(text: Text) -> dict[str, dict[str, list[str]]]:
    """Each annotation's labels for each sample, from the lines above the table."""
    labels: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    subset: dict[str, str] = {}
    for line in text:
        key, _, value = (part.strip() for part in line.partition("="))
        key = key.lower()
        if key in ("^series", "^platform", "^sample"):
            raise InputError(
                f"{text.name} is the SOFT file of a GEO {key[1:]}, not of a DataSet (GDS). "
                "Download the series matrix file instead."
            )
        if key.startswith(("^", "!dataset_table_begin")):
            for sample in filter(None, subset.get("sample_id", "").split(",")):
                kind = subset.get("type", "subset")
                labels[kind][sample.strip()].append(subset.get("description", ""))
            subset = {}
        if key == "!dataset_table_begin":
            return labels
        if key.startswith("!subset_"):
            subset[key.removeprefix("!subset_")] = value
        elif found := _TITLE.match(line.strip()):
            labels["title"][found[1]].append(found[2])
    raise InputError(f"{text.name} is cut off before !dataset_table_begin. Download it again.")
