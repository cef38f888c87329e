"""GMT: a gene set on each line, as its name, a description and its genes."""

from pathlib import Path

from gxjax.data.header import Row, split_cells
from gxjax.data.text import open_lines
from gxjax.errors import InputError


def read_gmt(path: Path) -> tuple[Row, list[Row]]:
    """A header, and a row for each gene of each set."""
    pairs: dict[tuple[str, str], None] = {}
    with open_lines(path) as lines:
        for number, line in enumerate(lines, start=1):
            cells = [cell.strip() for cell in split_cells(line, "\t")]
            if not any(cells) or (line.startswith("#") and not any(cells[1:])):
                continue
            if len(cells) < 2 or not cells[0]:
                raise InputError(
                    f"{path}, line {number}: a GMT line has a set's name, a description and "
                    "then its genes, separated by tabs. Mend the line."
                )
            pairs.update(((gene, cells[0]), None) for gene in cells[2:] if gene)
    if not pairs:
        raise InputError(f"{path} lists no genes. They start in the third column of a GMT file.")
    return ["gene", "set"], [list(pair) for pair in pairs]
