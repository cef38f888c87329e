"""Workbooks (xlsx, xlsm, xlsb, xls, ods). A worksheet becomes text, and is read as text is."""

import contextlib
import csv
import datetime
import io
import itertools
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gxjax.data import limits
from gxjax.data.cells import looks_numeric
from gxjax.data.header import Row
from gxjax.data.text import Text, first_bytes
from gxjax.errors import InputError, some

_OLD_EXCEL, _ZIP = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"
_ROWS_TO_JUDGE, _CELLS_AT_ONCE = 200, 2**16


def is_workbook(path: Path, start: bytes) -> bool:
    return start.startswith(_OLD_EXCEL) or (start.startswith(_ZIP) and path.suffix != ".zip")


def matrix_worksheet(path: Path, wanted: str | None) -> Text:
    """The worksheet that is named, or the only one that is mostly numbers."""
    return _worksheet(path, wanted, _mostly_numbers, "Choose one with --layer.")


def sheet_worksheet(path: Path, known: set[str]) -> Text:
    """The worksheet that has the most rows with a known id."""

    def n_known(rows: list[Row]) -> int:
        return sum(not known.isdisjoint(row[:3]) for row in rows)

    return _worksheet(path, None, n_known, "Save the one you mean in a file of its own.")


def _worksheet(
    path: Path, wanted: str | None, score: Callable[[list[Row]], int], remedy: str
) -> Text:
    """The `wanted` worksheet as text, or else the one with the best `score`."""
    book, visible = _open(path)
    if wanted is not None and wanted not in book.sheet_names:
        raise InputError(
            f"{path} has no worksheet {wanted!r}; it has {some(book.sheet_names, 12)}."
        )
    names = visible if wanted is None else [wanted]
    if len(names) > 1:
        heads = {n: list(itertools.islice(_rows(book, n, path), _ROWS_TO_JUDGE)) for n in names}
        scores = {name: score(rows) for name, rows in heads.items() if any(map(any, rows))}
        best = max(scores.values(), default=0)
        names = [name for name in scores if scores[name] == best]
    if not names:
        raise InputError(f"{path} is empty.")
    if len(names) > 1:
        raise InputError(f"{path} has the worksheets {some(names, 12)}. {remedy}")
    with _faults_reported(path):
        cell = _uncalculated_cell(path, names[0])
    if cell is not None:
        raise InputError(
            f"{path}, worksheet {names[0]!r}: the formula in cell {cell} has no stored value. Open "
            "the workbook in a spreadsheet program, recalculate it and save it."
        )
    return Text(_blocks(_rows(book, names[0], path)), f"{path}, worksheet {names[0]!r}")


def _open(path: Path) -> tuple[Any, list[str]]:
    """The workbook, and the names of its visible worksheets."""
    try:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
    except ImportError:
        raise InputError(
            f'{path} is a workbook. To read it, run: pip install "gxjax[excel]"'
        ) from None
    with _faults_reported(path):
        if first_bytes(path).startswith(_ZIP):
            with zipfile.ZipFile(path) as archive:
                size = sum(part.file_size for part in archive.infolist())
            if limits.unpacks_too_far(size, path.stat().st_size, limits.TEXT_EXPANSION):
                raise ValueError(f"it unpacks to over {limits.TEXT_EXPANSION} times its size")
        with path.open("rb") as file:  # from a file object, the name's ending does not matter
            book = CalamineWorkbook.from_filelike(file)
    return book, [
        about.name
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]


@contextlib.contextmanager
def _faults_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, GeneratorExit, SystemExit):
        raise
    except BaseException as error:  # a panic in the library's Rust code is no Exception
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save its table as CSV."
        ) from None


def _rows(book: Any, name: str, path: Path) -> Iterator[Row]:
    with _faults_reported(path):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        for row in sheet.iter_rows(preserve_errors=True):
            yield [_as_text(cell) for cell in row]


def _uncalculated_cell(path: Path, name: str) -> str | None:
    """The first cell of an xlsx worksheet whose formula no spreadsheet program has worked out.

    The library gives only stored values. A program that writes formulas stores none, or stores 0
    and asks for the workbook to be calculated when it is opened.
    """
    if not first_bytes(path).startswith(_ZIP):
        return None
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return None
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        (ids,) = (s.attrib for s in book.iterfind(".//{*}sheet") if s.get("name") == name)
        (link,) = (value for key, value in ids.items() if key.endswith("}id"))
        (target,) = (other.attrib["Target"] for other in links if other.get("Id") == link)
        part = posixpath.normpath(posixpath.join("/xl", target))[1:]
        if b"f>" not in archive.read(part):  # the end of a formula: far quicker than parsing
            return None
        pending = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
        with archive.open(part) as file:
            rows = (row for _, row in ElementTree.iterparse(file) if row.tag.endswith("}row"))
            for row in rows:
                formulas = (cell for cell in row if cell.find("{*}f") is not None)
                for cell in formulas:
                    stored = cell.findtext("{*}v") or ""
                    is_text = cell.get("t") in ("str", "inlineStr")
                    if (not stored and not is_text) or (pending and stored == "0"):
                        return cell.get("r", "?")
                row.clear()
    return None


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | int):
        return str(cell)
    return cell.value  # an error, such as #DIV/0!


def _blocks(rows: Iterator[Row]) -> Iterator[bytes]:
    """The rows as TSV. Every line gets a tab, so that the delimiter is never in doubt."""
    for first in rows:
        block = io.StringIO()
        more = itertools.islice(rows, _CELLS_AT_ONCE // (len(first) + 1))
        writer = csv.writer(block, delimiter="\t", lineterminator="\n")
        writer.writerows([*row, ""] for row in (first, *more))
        yield block.getvalue().encode()


def _mostly_numbers(rows: list[Row]) -> bool:
    cells = [cell for row in rows[1:] for cell in row[1:] if cell]
    return 2 * sum(map(looks_numeric, cells)) > len(cells)
