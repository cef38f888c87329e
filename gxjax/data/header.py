"""Finding the table in delimited text: its delimiter, its header and its rows."""

import csv
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from gxjax.data import limits
from gxjax.data.headings import is_id_heading, is_sample_sheet_heading
from gxjax.data.text import Text
from gxjax.errors import InputError

Row = list[str]
_HEAD_LINES, _HEAD_CHARACTERS = 300, 2**18
_MOST_LINES_IN_A_CELL = 200


@dataclass(frozen=True)
class TextTable:
    """A header, and the lines under it.

    Where the header had no cell above the ids, as R writes it, it is given an empty one.
    `as_written` has the header's own cells, with the empty ones at its end.
    """

    text: Text
    delimiter: str
    header: Row
    header_line: int
    as_written: Sequence[str] = ()

    def take_row(self) -> Row | None:
        """The next row's cells: none for an empty row or a comment, and None at the end."""
        if (line := next(self.text, None)) is None:
            return None
        row = split_cells(line, self.delimiter)
        if line.startswith("#") and len(trimmed(row)) == 1:
            return []
        if _ends_in_quotes(line, self.delimiter):
            row = self._continued(line)
        return row if any(map(str.strip, row)) else []

    def rows(self) -> Iterator[Row]:
        """Take the remaining rows, without empty ones and comments."""
        return filter(None, iter(self.take_row, None))

    def preview(self) -> list[Row]:
        """The next rows, left in place."""
        head = _head(self.text)
        copy = Text(iter(["".join(head).encode()]), self.text.name, self.text.line)
        rows = []
        try:
            for row in replace(self, text=copy).rows():
                rows.append(row)
        except InputError:  # the head may end inside a cell; a real fault will be met again
            if not rows:
                raise
        return rows

    def place(self) -> str:
        """The file and the line last taken, for a message."""
        return f"{self.text.name}, line {self.text.line}"

    def fitted(self, row: Row, *, short_allowed: bool = False) -> Row:
        """Pad or trim the row just taken to the header's width, or refuse it."""
        width = len(self.header)
        found = len(row) if len(row) <= width else max(len(trimmed(row)), width)
        if found > width or (found < width and not short_allowed):
            raise InputError(
                f"{self.place()}: {found} fields where the header calls for {width}. "
                "Mend or remove the line; if it is the last, the file may be cut off."
            )
        return row[:width] + [""] * (width - found)

    def _continued(self, line: str) -> Row:
        """The row of a line whose quoted cell goes on, though never over a whole further row."""
        lines, n_delimiters = [line], len(self.header) - 1
        while len(lines) < _MOST_LINES_IN_A_CELL and (more := next(self.text, None)) is not None:
            lines.append(more)
            if more.partition('"')[0].count(self.delimiter) >= n_delimiters > 0:
                break
            if not _ends_in_quotes("".join(lines), self.delimiter):
                return split_cells("".join(lines), self.delimiter)
        self.text.put_back(lines[1:])
        if line.startswith('"') or line.count(self.delimiter) < n_delimiters:
            raise InputError(f"{self.place()}: a quotation mark is never closed. Mend the line.")
        return line[:-1].split(self.delimiter)


def find_table(text: Text, is_data: Callable[[Row], bool]) -> TextTable:
    """Find the header, below any titles, comments and empty rows.

    `is_data` tells a row of data from a row of names.
    """
    head = _head(text)
    delimiter = _delimiter(head, text.name)
    if not any(trimmed(split_cells(line, delimiter)) for line in head):
        raise InputError(f"{text.name} has only empty cells.")
    for _ in range(_header_line(head, delimiter, is_data)):
        next(text)
    table = _under_header(text, delimiter)
    preview, width = table.preview(), len(table.header)
    if 2 * sum(len(trimmed(row)) == width + 1 for row in preview) > len(preview):
        return replace(table, header=["", *table.header])
    return table


def table_at_next_row(text: Text) -> TextTable:
    """The table whose header is the next row, for formats that say where it is."""
    return _under_header(text, _delimiter(_head(text), text.name))


def trimmed(row: Row) -> Row:
    """A row without the empty cells at its end."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def split_cells(line: str, delimiter: str) -> Row:
    """The cells of a line, which may be quoted."""
    if '"' not in line:
        return line.split() if delimiter == " " else line.removesuffix("\n").split(delimiter)
    if '\\"' in line and '""' not in line and line.replace('\\"', "").count('"') % 2 == 0:
        line = line.replace('\\"', '""')  # as R's write.table escapes them
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # one huge field: this is not the delimiter
        return [line]


def _ends_in_quotes(line: str, delimiter: str) -> bool:
    """Whether the quotes of a line's last cell are still open."""
    return line.count('"') % 2 == 1 and split_cells(line, delimiter)[-1].endswith("\n")


def _under_header(text: Text, delimiter: str) -> TextTable:
    cells = [cell.strip() for cell in next(TextTable(text, delimiter, [], 0).rows(), [])]
    return TextTable(text, delimiter, trimmed(cells) or [""], text.line, cells)


def _head(text: Text) -> list[str]:
    """The next lines, left in place: a few hundred, or a few if they are long."""
    head, counted, size, past_size = [], 0, 0, 0
    for line in text:
        head.append(line)
        if len(line) > limits.COLUMNS and max(map(line.count, "\t;, ")) > limits.COLUMNS:
            raise InputError(
                f"{text.name}, line {text.line}: over {limits.COLUMNS:,} columns. "
                "Save a matrix this wide as h5ad, or with its longer side in rows."
            )
        if len(head) > limits.LINES_ABOVE_TABLE:
            if counted:
                break
            raise InputError(
                f"{text.name} has over {limits.LINES_ABOVE_TABLE:,} empty lines or comments "
                "above its header. Remove them."
            )
        if line.strip() and not line.startswith("#"):
            counted, size = counted + 1, size + len(line)
            past_size += size > _HEAD_CHARACTERS
        if counted == _HEAD_LINES or past_size == 4:
            break
    text.put_back(head)
    return head


def _delimiter(head: list[str], name: str) -> str:
    """The delimiter: a tab if most lines have one, or what splits most into equal parts."""
    content = [line for line in head if line.strip()]
    if not content:
        raise InputError(f"{name} is empty.")
    lines = [line for line in content if not line.startswith("#")] or content
    if 2 * sum("\t" in line for line in lines) > len(lines):
        return "\t"

    def agreement(delimiter: str) -> int:
        parted = (line for line in lines if delimiter in line)
        widths = [n for line in parted if (n := len(split_cells(line, delimiter))) > 1]
        return widths.count(statistics.mode(widths)) if widths else 0

    scores = {delimiter: agreement(delimiter) for delimiter in "\t;, "}
    best = max("\t;,", key=scores.__getitem__)
    return " " if scores[" "] > 2 * scores[best] + (len(lines) - 1) // 2 else best


def _header_line(head: list[str], delimiter: str, is_data: Callable[[Row], bool]) -> int:
    """The first line as wide as the table, or one field short of it with data right below."""
    cells = {
        n: row for n, line in enumerate(head) if (row := trimmed(split_cells(line, delimiter)))
    }
    numbers, rows = list(cells), list(cells.values())
    body = [row for row in rows if is_data(row)] or rows[len(rows) // 2 :]
    width = statistics.median_high(len(row) for row in body)
    for number, row, below in zip(numbers, rows, [*rows[1:], None], strict=True):
        above_data = below is None or is_data(below)
        if len(row) >= width and is_sample_sheet_heading(row[0]) and _starts_with_an_id(below):
            return number  # a sheet's first rows may be of samples that the matrix lacks
        if row[0].startswith("#") and not (above_data and len(row) >= width):
            continue
        if below and not above_data and "" in row[1:] and below.count("") < row.count(""):
            continue  # headings of groups of columns, above the header
        if len(row) >= width or (len(row) == width - 1 and above_data):
            return number
    return numbers[0]


def _starts_with_an_id(row: Row | None) -> bool:
    return row is not None and not row[0].startswith("#") and not is_id_heading(row[0].strip())
