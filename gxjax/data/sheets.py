"""Sample sheets, gene sheets and marker tables, indexed by a matrix's ids."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from gxjax.data.formats import excel, geo, parquet
from gxjax.data.formats.genepattern import read_cls, read_gmt
from gxjax.data.formats.sheet_text import SheetColumns, read_sheet_text
from gxjax.data.header import Row
from gxjax.data.labels import TEXT, as_text, clean_annotations, distinct
from gxjax.data.matching import BY_PREFIX, IdMatch, KnownIds, among, id_prefixes
from gxjax.data.text import Text, first_bytes, open_lines, suffix_of
from gxjax.errors import InputError, short_path, some

_IDS_TO_COMPARE = 1000
_FIRST_PART = re.compile(r"[^\W_]*?\d(?=[^\W\d_])|[^\W_]+|$")

_VALUES = "class"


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
        """A mask of the ids that the sheet has. Refuses a sheet that has none."""
        listed = among(ids, self.table.index)
        if len(self.table) == 0:
            raise InputError(f"{self.name} has no rows under its header.")
        if not listed.any():
            raise InputError(
                f"{self.name}: 0 of its {len(self.table):,} ids ({some(self.table.index, 3)}) are "
                f"among the matrix's {ids.name}s ({some(ids, 3)}). "
                + _mismatch_hint(self.table, ids)
            )
        return listed


def read_sheet(source: Any, ids: pd.Index, role: str, *, edges: bool = False) -> Sheet:
    """Read a sheet from a file with a column of ids, or a DataFrame, Series, list or dict.

    `ids` are those that the sheet should describe. They show where its header and its ids are, and
    replace those of its ids that are a usual rewriting of them. With `edges`, that holds for its
    other columns too.
    """
    known = KnownIds(ids)
    if isinstance(source, Path):
        # Notes go into results, which must not name the folders around the working one.
        name = short_path(source)
        found = _from_file(source, known, is_list=role not in ("sample", "gene"))
    else:
        is_table = isinstance(source, pd.DataFrame | pd.Series)
        frame = source if is_table else _literal_frame(source, known.names, role)
        name, found = f"the {role} table", _from_frame(frame, known)
    columns = _by_name(found.others, name)
    table = clean_annotations(found.ids, str(ids.name), columns)
    if edges:
        for heading, cells in columns.items():
            table[heading] = _with_genes(table.loc[:, heading], cells, known)
    note = (
        f"The first line of {name}, {found.heading!r}, was taken as a header. "
        "If it is a gene, put a header that starts with 'gene' above it."
    )
    sheet = Sheet(table, name, (note,) if found.doubtful else ())
    pairs = known.pairs(table.index.unique().tolist(), found.heading)
    return _rematched(sheet, pairs) if pairs else sheet


def renamed_rows(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Rename rows by `names`, which is indexed by old id. A row with several is repeated."""
    rows = pd.DataFrame({"old": table.index.array}, dtype=TEXT).reset_index(names="row")
    changes = pd.DataFrame({"old": names.index.array, "new": names.array}, dtype=TEXT)
    rows = rows.merge(changes, how="left", on="old")
    ids = pd.Index(rows["new"].fillna(rows["old"]), name=table.index.name)
    return table.iloc[rows["row"]].set_axis(ids)


def spelt_out(source: Any) -> Any:
    """Turn all collections into lists, so that a `repr` is whole and the same in every run."""
    if isinstance(source, Mapping):
        return {key: spelt_out(value) for key, value in source.items()}
    if not is_list_like(source):
        return source
    return list(map(spelt_out, sorted(source, key=str) if isinstance(source, Set) else source))


def _from_file(path: Path, known: KnownIds, *, is_list: bool) -> SheetColumns:
    start = first_bytes(path) if path.is_file() else b""
    if start.startswith(parquet.MAGIC):
        return _from_frame(parquet.parquet_frame(path), known)
    if excel.is_workbook(path, start):
        return _from_text(excel.sheet_worksheet(path, known.names), known, is_list=is_list)
    with open_lines(path) as text:
        if suffix_of(path) == ".cls":
            return _by_position(read_cls(text), known.ids, path)
        if suffix_of(path) == ".gmt":
            ids, columns = read_gmt(text)
            return SheetColumns(ids, columns.items())
        return _from_text(text, known, is_list=is_list)


def _by_position(columns: dict[str, Row], ids: pd.Index, path: Path) -> SheetColumns:
    """Give labels that have no ids the matrix's, in order."""
    if (n_labels := len(next(iter(columns.values())))) != len(ids):
        raise InputError(
            f"{path} has {n_labels:,} labels, but the matrix has {len(ids):,} {ids.name}s. "
            "A CLS file has no ids, so it must follow the matrix exactly."
        )
    return SheetColumns(ids, columns.items())


def _from_text(text: Text, known: KnownIds, *, is_list: bool) -> SheetColumns:
    if geo.SERIES_SIGNATURE.search(text.peek()):
        ids, columns = geo.series_sheet(text, known.names)
        return SheetColumns(ids, columns.items())
    return read_sheet_text(text, known, is_list=is_list)


def _from_frame(source: Any, known: KnownIds) -> SheetColumns:
    """A DataFrame's columns, of which its index is the first, as it would be in a file."""
    frame = pd.DataFrame(source)
    index = frame.index.get_level_values(0)
    headings = [index.name if isinstance(index.name, str) else "", *map(str, frame.columns)]
    cells = [as_text(index), *(as_text(column) for _, column in frame.items())]
    numbers = "implied" if isinstance(index, pd.RangeIndex) else "written"
    place = known.id_column(
        headings, cells, None if headings[0] or index.dtype.kind == "O" else numbers
    )
    others = [(headings[c], cells[c]) for c in range(1, len(cells)) if c != place]
    return SheetColumns(cells[place], others, headings[place])


def _literal_frame(source: Any, known: set[str], role: str) -> pd.DataFrame:
    """A table from ids, rows, {column: cells}, {id: value or values} or {class: ids}."""
    source = spelt_out(source)
    rows = _pairs(source, known, role) if isinstance(source, Mapping) else source
    try:
        table = pd.DataFrame(source if rows is None else rows, dtype=object)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {role} table cannot be read as rows or columns: {error}.") from None
    if table.empty:
        raise InputError(f"The {role} table is empty.")
    if rows is None:
        return table
    table = table.set_index(table.columns[0])
    return table.set_axis([_VALUES], axis=1) if table.columns.tolist() == [1] else table


def _pairs(source: Mapping[Any, Any], known: set[str], role: str) -> list[Any] | None:
    """Each id with each of its values, or None for a dict of columns."""
    if not any(map(is_list_like, source.values())):
        return list(source.items())
    if any(isinstance(value, Mapping) for value in source.values()) or _VALUES in source:
        return None
    lists = {key: value if isinstance(value, list) else [value] for key, value in source.items()}
    ragged = len({*map(len, lists.values())}) > 1
    all_ids = all(not known.isdisjoint(map(str, values)) for values in lists.values())
    if role in ("marker", "signature") and (ragged or all_ids):
        return [(name, label) for label, names in lists.items() for name in names]
    if known.isdisjoint(map(str, source)):
        return None
    return [(name, value) for name, values in lists.items() for value in values]


def _rematched(sheet: Sheet, pairs: list[IdMatch]) -> Sheet:
    """Respell a sheet's ids as the matrix does, with notes that say how."""
    listed, known, ways, tails = zip(*pairs, strict=True)
    table, notes = renamed_rows(sheet.table, pd.Series(known, listed)), [*sheet.notes]
    for how, count in Counter(ways).items():
        first = pairs[ways.index(how)]
        notes.append(
            f"Ids of {sheet.name} that were matched {how}: {count:,}, "
            f"such as {first.listed!r} to the matrix's {first.known!r}."
        )
    if ways[0] == BY_PREFIX and len(set(listed)) < len(listed):
        *_, patient, suffix = distinct([*table.columns, "patient", "sample_suffix"])
        rest = [_FIRST_PART.findall(tail)[0].lower() for tail in tails]
        added = pd.DataFrame({patient: listed, suffix: rest}, pd.Index(known), dtype=TEXT)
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


def _by_name(columns: Collection[tuple[str, Any]], source: str) -> dict[str, Any]:
    uses = Counter(name for name, _ in columns)
    if repeated := [name for name in uses if uses[name] > 1]:
        raise InputError(f"There are two columns called {some(repeated)} in {source}. Rename one.")
    return dict(columns)


def _mismatch_hint(table: pd.DataFrame, ids: pd.Index) -> str:
    """What to do about a sheet that has none of the ids."""
    for name, column in table.items():
        if among(column, ids).any():
            return f"Its column {name!r} has some of them: move it to the front."
    if near := KnownIds(ids).resembling(table.index[:_IDS_TO_COMPARE]):
        return f"{near[0][0]!r} is nearly {near[0][1]!r}: spell the ids alike."
    if ids.name == "sample" and (
        within := id_prefixes(set(ids[:_IDS_TO_COMPARE]), set(table.index))
    ):
        long, start = min(within.items())
        return (
            f"{start.id!r} starts {long!r}, but the ids do not all end alike. Spell them out, or "
            "if each row is a patient with such samples, head the ids 'patient'."
        )
    hint = ", or add a column of its names to the matrix with --genes" * (ids.name == "gene")
    return f"Put the matrix's ids in its first column{hint}."
