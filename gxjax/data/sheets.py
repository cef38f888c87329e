"""Sample sheets, gene sheets and marker tables, indexed by a matrix's ids."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import looks_numeric
from gxjax.data.dtypes import TEXT
from gxjax.data.formats import excel, geo_series, parquet
from gxjax.data.formats.cls import read_cls
from gxjax.data.formats.gmt import read_gmt
from gxjax.data.formats.sheet_text import read_sheet_text
from gxjax.data.header import Row
from gxjax.data.headings import heads_sample_ids
from gxjax.data.labels import as_text, described, distinct
from gxjax.data.literals import literal_frame
from gxjax.data.matching import BY_START, KnownIds, Pair, among, parts_of
from gxjax.data.text import Text, first_bytes, open_lines, suffix_of
from gxjax.errors import InputError, some

# The ids, and the other columns by name.
Columns = tuple[Any, dict[str, Any]]
_IDS_TO_COMPARE = 1000


@dataclass(frozen=True)
class Sheet:
    """Text columns indexed by id, what messages call them, and how the ids were matched."""

    table: pd.DataFrame
    name: str
    notes: tuple[str, ...] = ()

    def only(self, column: str) -> "Sheet":
        """The rows that have something in this column."""
        return replace(self, table=self.table.loc[:, [column]].dropna())

    def lists(self, ids: pd.Index) -> NDArray[np.bool_]:
        """Which of the ids the sheet has. It must have some."""
        listed = among(ids, self.table.index)
        if len(self.table) == 0:
            raise InputError(f"{self.name} has no rows under its header.")
        if not listed.any():
            raise InputError(
                f"{self.name}: 0 of its {len(self.table):,} ids ({some(self.table.index, 3)}) are "
                f"among the matrix's {ids.name}s ({some(ids, 3)}). " + _near_miss(self.table, ids)
            )
        return listed


def read_sheet(source: Any, ids: pd.Index, role: str, *, edges: bool = False) -> Sheet:
    """From a file with a column of ids, or from a DataFrame, Series, list or dict.

    `ids` are those that the sheet should describe. They show where its header and its ids are, and
    replace those of its ids that are a usual rewriting of them. With `edges`, that holds for its
    other columns too.
    """
    known, is_file = KnownIds(ids), isinstance(source, Path)
    if is_file:
        names, columns = _from_file(source, known)
    else:
        is_table = isinstance(source, pd.DataFrame | pd.Series)
        frame = source if is_table else literal_frame(source, known.names, role)
        names, columns = _from_frame(frame, known)
    table = described(names, str(ids.name), columns)
    if edges:
        for name, cells in columns.items():
            table[name] = _with_genes(table.loc[:, name], cells, known)
    sheet = Sheet(table, str(source) if is_file else f"the {role} table")
    pairs = known.pairs(table.index.unique().tolist())
    return _rematched(sheet, pairs) if pairs else sheet


def renamed_rows(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Each row under each of the `names` that have its id as their index, or else as it is."""
    rows = pd.DataFrame({"old": table.index.array}, dtype=TEXT).reset_index(names="row")
    changes = pd.DataFrame({"old": names.index.array, "new": names.array}, dtype=TEXT)
    rows = rows.merge(changes, how="left", on="old")
    ids = pd.Index(rows["new"].fillna(rows["old"]), name=table.index.name)
    return table.iloc[rows["row"]].set_axis(ids)


def _rematched(sheet: Sheet, pairs: list[Pair]) -> Sheet:
    listed, known, ways = zip(*pairs, strict=True)
    table, notes = renamed_rows(sheet.table, pd.Series(known, listed)), []
    for how, count in Counter(ways).items():
        first = pairs[ways.index(how)]
        notes.append(
            f"Ids of {sheet.name} that were matched {how}: {count:,}, "
            f"such as {first.listed!r} to the matrix's {first.known!r}."
        )
    if ways[0] == BY_START and len(set(listed)) < len(listed):
        *_, patient, suffix = distinct([*table.columns, "patient", "sample_suffix"])
        rest = [parts_of(pair.known)[len(parts_of(pair.listed))] for pair in pairs]
        added = pd.DataFrame({patient: listed, suffix: rest}, known, dtype=TEXT)
        table = pd.concat([table, added.reindex(table.index)], axis=1)
        notes.append(
            f"Some samples share a row: column {patient!r} has its id, and {suffix!r} what follows."
        )
    return Sheet(table, sheet.name, tuple(notes))


def _with_genes(labels: pd.Series, cells: Any, known: KnownIds) -> pd.Series:
    """Respell a column of genes, such as an edge list's targets, of which `nan` may be one."""
    judged = set(labels.dropna().iloc[:_IDS_TO_COMPARE])
    if 2 * len(known.found(judged)) <= len(judged):
        return labels
    genes = pd.Series(pd.array(as_text(cells).fill_null(""), TEXT))
    spellings = {pair.listed: pair.known for pair in known.pairs(genes.unique())}
    genes = genes.map(spellings).astype(TEXT).fillna(genes) if spellings else genes
    return labels.mask(among(genes, known.ids), genes.to_numpy())


def _from_file(path: Path, known: KnownIds) -> Columns:
    start = first_bytes(path) if path.is_file() else b""
    if start.startswith(parquet.MAGIC):
        return _from_frame(parquet.parquet_frame(path), known)
    if excel.is_workbook(path, start):
        return _from_text(excel.sheet_worksheet(path, known.names), known)
    with open_lines(path) as text:
        if suffix_of(path) == ".cls":
            return _by_position(read_cls(text), known.ids, path)
        return read_gmt(text) if suffix_of(path) == ".gmt" else _from_text(text, known)


def _by_position(columns: dict[str, Row], ids: pd.Index, path: Path) -> Columns:
    if (n_labels := len(next(iter(columns.values())))) != len(ids):
        raise InputError(
            f"{path} has {n_labels:,} labels, but the matrix has {len(ids):,} {ids.name}s. "
            "A CLS file has no ids, so it must follow the matrix exactly."
        )
    return ids, columns


def _from_text(text: Text, known: KnownIds) -> Columns:
    if geo_series.SIGNATURE.search(text.peek()):
        return geo_series.series_sheet(text, known.names)
    ids, columns = read_sheet_text(text, known)
    return ids, _by_name(columns, text.name)


def _from_frame(source: Any, known: KnownIds) -> Columns:
    """The ids are in the index if that has them as text, or else wherever there are more."""
    frame = pd.DataFrame(source)
    index = as_text(frame.index.get_level_values(0))
    columns = [(str(name), as_text(cells)) for name, cells in frame.items()]
    place = _frame_id_column(frame.index, index.fill_null("").to_pylist(), columns, known)
    ids = index if place is None else columns.pop(place)[1]
    return ids, _by_name(columns, "The table")


def _frame_id_column(
    index: pd.Index, labels: Row, columns: list[tuple[str, Any]], known: KnownIds
) -> int | None:
    named, n_in_index = index.dtype.kind == "O", len(known.names.intersection(labels))
    # An edge list that is indexed by its regulators may well have more targets.
    if not columns or (named and n_in_index):
        return None
    headings = [heading for heading, _ in columns]
    cells = [column.unique().drop_null().to_pylist() for _, column in columns]
    if named:
        best = known.best_column(["", *headings], [labels, *cells])
        return best - 1 if best else None
    # The index counts rows or holds numbers, which may match numbered ids by chance.
    for place, heading in enumerate(headings):
        if heads_sample_ids(heading) and known.ids.name == "sample" and known.found(cells[place]):
            return place
    counts_rows, best = isinstance(index, pd.RangeIndex), known.best_column(headings, cells)
    if best is None:
        return 0 if counts_rows and not n_in_index else None
    found = known.found(cells[best])
    tied = counts_rows and best == 0 and len(found) == n_in_index == len(index)
    in_words = not all(map(looks_numeric, found))
    return best if len(found) > n_in_index or not n_in_index or tied or in_words else None


def _by_name(columns: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    uses = Counter(name for name, _ in columns)
    if repeated := [name for name in uses if uses[name] > 1]:
        raise InputError(f"{source} has two columns called {some(repeated)}. Rename one.")
    return dict(columns)


def _near_miss(table: pd.DataFrame, ids: pd.Index) -> str:
    """What to do about a sheet that has none of the ids."""
    for name, column in table.items():
        if among(column, ids).any():
            return f"Its column {name!r} has some of them: move it to the front."
    if near := KnownIds(ids).resembling(table.index[:_IDS_TO_COMPARE]):
        return f"{near[0][0]!r} is nearly {near[0][1]!r}: spell the ids alike."
    hint = ", or add a column of its names to the matrix with --genes" * (ids.name == "gene")
    return f"Put the matrix's ids in its first column{hint}."
