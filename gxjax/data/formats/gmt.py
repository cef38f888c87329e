"""GMT: a gene set on each line, as its name, a description and its genes."""

from gxjax.data.header import Row, split_cells
from gxjax.data.text import Text
from gxjax.errors import InputError


def read_gmt(text: Text) -> tuple[Row, dict[str, Row]]:
    """Genes and a column `set`, with a row for each gene of each set."""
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
