"""Finding the table in a delimited text file: its delimiter, its header and its rows."""

import csv
import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gxjax.errors import InputError

Row = list[str]
_HEAD_LINES, _HEAD_CHARACTERS = 300, 2**22


@dataclass(frozen=True)
class Table:
    """`records` yields the text of each row under the header, with its line number.

    `preview` has the first of them split into cells.

    Where the header had no cell above the ids, as R writes it, it is given an empty one.
    """

    delimiter: str
    header: Row
    header_line: int
    preview: list[Row]
    records: Iterator[tuple[int, str]]

    def split(self, record: str) -> Row:
        return split_cells(record, self.delimiter)


def find_table(lines: Iterator[str], path: Path, is_data: Callable[[Row], bool]) -> Table:
    """Skip titles, comments and empty rows. `is_data` tells a row of data from a row of names."""
    head = _head(lines)
    content = [line for line in head if line.strip()]
    if not content:
        raise InputError(f"{path} is empty.")
    delimiter = _delimiter([line for line in content if not line.startswith("#")] or content)
    cells = {
        n: row for n, line in enumerate(head) if (row := trimmed(split_cells(line, delimiter)))
    }
    if not cells:
        raise InputError(f"{path} has only empty cells.")
    first = _header_line(cells, is_data)
    records = _records(itertools.chain(head[first:], lines), delimiter, first, path)
    header_line, text = next(records, (first + 1, ""))
    header = [cell.strip() for cell in trimmed(split_cells(text, delimiter))] or [""]
    peeked = list(itertools.islice(records, len(head) - first))
    preview = [split_cells(text, delimiter) for _, text in peeked]
    if 2 * sum(len(trimmed(row)) == len(header) + 1 for row in preview) > len(preview):
        header = ["", *header]
    return Table(delimiter, header, header_line, preview, itertools.chain(peeked, records))


def trimmed(row: Row) -> Row:
    """Without the empty cells at its end."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def wrong_width(path: Path, line: int, row: Row, header: Row) -> InputError:
    found = len(row) if len(row) < len(header) else len(trimmed(row))
    return InputError(
        f"{path}, line {line}: {found} fields where the header calls for {len(header)}. "
        "Mend or remove the line; if it is the last, the file may be cut off."
    )


def _head(lines: Iterator[str]) -> list[str]:
    head, counted, size = [], 0, 0
    for line in lines:
        head.append(line)
        counted += bool(line.strip()) and not line.startswith("#")
        size += len(line)
        if counted >= _HEAD_LINES or (size > _HEAD_CHARACTERS and len(head) > 8):
            break
    return head


def split_cells(line: str, delimiter: str) -> Row:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # one huge field: this is not the delimiter
        return [line]


def _delimiter(lines: list[str]) -> str:
    """Tabs if most lines have them; otherwise what splits the most lines into equal parts."""
    if 2 * sum("\t" in line for line in lines) > len(lines):
        return "\t"

    def agreement(delimiter: str) -> int:
        widths = [n for line in lines if (n := len(split_cells(line, delimiter))) > 1]
        return widths.count(statistics.mode(widths)) if widths else 0

    best = max("\t;,", key=agreement)
    return " " if agreement(" ") > 2 * agreement(best) + len(lines) // 2 else best


def _header_line(cells: dict[int, Row], is_data: Callable[[Row], bool]) -> int:
    """The first row as wide as the table, or one field short of it with data right below."""
    numbers, rows = list(cells), list(cells.values())
    body = [row for row in rows if is_data(row)] or rows[len(rows) // 2 :]
    width = statistics.median_high(len(row) for row in body)
    for number, row, below in zip(numbers, rows, [*rows[1:], None], strict=True):
        above_data = below is None or is_data(below)
        if row[0].startswith("#") and not (above_data and len(row) >= width):
            continue
        if len(row) >= width or (len(row) == width - 1 and above_data):
            return number
    return numbers[0]


def _records(
    lines: Iterator[str], delimiter: str, skipped: int, path: Path
) -> Iterator[tuple[int, str]]:
    """Rows without empty ones and comments. A quoted cell may carry a row over several lines."""
    numbered = enumerate(lines, start=skipped + 1)
    for number, text in numbered:
        if text.startswith("#") and len(trimmed(split_cells(text, delimiter))) == 1:
            continue
        # The line's ending is inside the last cell just when that cell's quotes are still open.
        while text.count('"') % 2 and split_cells(text, delimiter)[-1].endswith(("\n", "\r")):
            more = next(numbered, (0, ""))[1]
            if not more or delimiter in more.partition('"')[0] or len(text) > _HEAD_CHARACTERS:
                raise InputError(f"{path}, line {number}: a quotation mark is never closed.")
            text += more
        if text.strip(f'{delimiter}" \t\r\n\xa0'):
            yield number, text
