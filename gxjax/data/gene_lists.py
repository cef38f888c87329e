"""Lists of genes, which may name them by id or as an annotation column does, such as by symbol."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gxjax.data.headings import is_id_heading
from gxjax.data.labels import TEXT
from gxjax.data.matching import KnownIds, among
from gxjax.data.sheets import Sheet, read_sheet, renamed_rows
from gxjax.errors import some

NO_NAME = ("NONE", "None", "none", "---", "--", "-", ".", "?")
_CELLS_TO_JUDGE = 1000


@dataclass(frozen=True)
class GeneList(Sheet):
    """A sheet of genes. `column` is the matrix's annotation in which they were found, if any."""

    column: str | None = None


def read_gene_list(source: Any, genes: pd.DataFrame, role: str, *, edges: bool = False) -> GeneList:
    """Read a sheet, and put the matrix's ids for its genes however it names them.

    Args:
        source: A path, DataFrame, Series, list or dict.
        genes: The matrix's gene annotations, indexed by id.
        role: What messages call the list, if it is not a file.
        edges: Whether other columns than the first may hold genes too.

    Returns:
        A list whose `notes` say how genes were found. A name that several rows of the matrix share,
        as probes do, gets a row for each of their ids. A name that none has is left as it is.
    """
    others = _other_names(genes)
    known = genes.index.append([ids.index for ids in others.values()]).rename("gene")
    sheet = read_sheet(source, known, role, edges=edges)
    if not edges and _is_one_line(table := sheet.table, known):
        listed = read_sheet([*table.index, *table.iloc[0].dropna()], known, role)
        sheet = Sheet(listed.table, sheet.name, listed.notes)
    unknown = sheet.table.index.difference(genes.index)
    n_found = {column: among(unknown, ids.index).sum() for column, ids in others.items()}
    if not any(n_found.values()):
        return GeneList(sheet.table, sheet.name, sheet.notes)
    column = max(n_found, key=n_found.__getitem__)
    ids = others[column].loc[~among(others[column].index, genes.index)]
    table = renamed_rows(sheet.table, ids)
    for name in table.columns if edges else ():
        rows = renamed_rows(pd.DataFrame({"row": range(len(table))}, table[name].array), ids)
        table = table.iloc[rows["row"]].assign(**{name: rows.index.array})
    place = "ids, beside a |" if column is None else f"column {column!r}"
    notes = [*sheet.notes, f"Genes of {sheet.name} were found in the matrix's {place}."]
    if len(shared := unknown.intersection(ids.index[ids.index.duplicated()])):
        notes.append(f"Names that stand for several of the matrix's rows: {some(shared)}.")
    return GeneList(table, sheet.name, tuple(notes), column)


def _is_one_line(table: pd.DataFrame, known: pd.Index) -> bool:
    """Whether a list has all its genes on one line."""
    unheaded = all(name.removeprefix("column ").isdecimal() for name in table.columns)
    return len(table) == 1 and unheaded and bool(KnownIds(known).found(table.iloc[0].dropna()))


def _other_names(genes: pd.DataFrame) -> dict[str | None, pd.Series]:
    """Ids by name for each column of names, and under None by the parts of `TP53|7157`."""
    columns: dict[str | None, pd.Series] = {
        str(name): cells for name, cells in genes.items() if _holds_names(str(name), cells.dropna())
    }
    if genes.index[:_CELLS_TO_JUDGE].str.contains("|", regex=False).any():
        columns[None] = genes.index.to_series().str.split("|", regex=False).explode()
    found = {}
    for column, cells in columns.items():
        pairs = pd.DataFrame({"name": cells.array, "id": cells.index.array}, dtype=TEXT).dropna()
        pairs = pairs.loc[~pairs["name"].isin(NO_NAME)].drop_duplicates()
        found[column] = pairs.set_index("name").loc[:, "id"]
    return found


def _holds_names(heading: str, cells: pd.Series) -> bool:
    """Whether a column could name genes: biotypes repeat too much, and lengths are numbers."""
    sample = cells.iloc[:: len(cells) // _CELLS_TO_JUDGE + 1]
    numbers = sample.str.fullmatch(r"[\d.;]+").all()
    return 4 * sample.nunique() > len(sample) and (is_id_heading(heading) or not numbers)
