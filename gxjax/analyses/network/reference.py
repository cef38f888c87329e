"""The edges that are known beforehand, from an edge list or from co-citation."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.model import Sparse
from gxjax.analyses.network.paths import between_genes
from gxjax.analyses.network.profiles import Profiles
from gxjax.data.gene_lists import read_gene_list
from gxjax.data.sheets import Sheet
from gxjax.errors import InputError, some
from gxjax.options.network import NetworkOptions

_REGULATOR_NAME = re.compile(r"(?!.*target)(regulator|source|tf|from)s?(\b|_)", re.IGNORECASE)
_MARKS = ({"0", "1"}, {"0.0", "1.0"}, {"false", "true"}, {"no", "yes"})
_PUBLICATION_NAMES = "pmid|pubmed|publication|doi"
_MOST_COCITATIONS = 10**8


@dataclass(frozen=True)
class Reference:
    """`true` is targets × regulators, among the `n_pairs` that a network could link.

    Without direction, each pair is held once.
    """

    true: Sparse
    directed: bool
    n_pairs: int
    notes: tuple[str, ...] = ()


def pairs_of(network: Sparse, *, directed: bool) -> Sparse:
    """The size of each link between two genes; without direction, the larger of the two."""
    sizes = abs(between_genes(network))
    return sizes if directed else sparse.triu(sizes.maximum(sizes.T), format="csr")


def read_reference(
    profiles: Profiles, regulators: NDArray[np.intp], options: NetworkOptions
) -> Reference:
    directed, genes = options.known_edges is not None, profiles.study.matrix.genes
    if directed:
        sheet = read_gene_list(options.known_edges, genes, "known edges", edges=True)
        links = _listed_edges(sheet, genes.index, profiles.ids)
    else:
        sheet = read_gene_list(options.publications, genes, "publication")
        links = _cocitations(sheet, genes.index, profiles.ids)
    n_genes, n_regulators = profiles.n_genes, len(regulators)
    possible = sparse.diags_array(np.isin(np.arange(n_genes), regulators) * 1.0)
    true = pairs_of(links @ possible, directed=directed) > 0
    if true.nnz == 0:
        raise InputError(
            f"{sheet.name} links no regulator to another of the {n_genes:,} analysed genes, so "
            "there is nothing to score. Check its ids, and --regulators."
        )
    both_ways = 0 if directed else n_regulators * (n_regulators - 1) // 2
    return Reference(true, directed, n_regulators * (n_genes - 1) - both_ways, sheet.notes)


def _listed_edges(sheet: Sheet, all_ids: pd.Index, ids: pd.Index) -> Sparse:
    """Regulators are in the first column, and targets in the one with the most gene ids."""
    sheet.lists(all_ids)
    table = sheet.table
    matches = table.isin(list(all_ids)).sum()
    if not matches.any():
        raise InputError(
            f"{sheet.name} has no second column of the matrix's genes ({some(all_ids, 3)}). Give a "
            "regulator and a target on each row. A table of publications goes to --publications."
        )
    column = str(matches.idxmax())
    rest = table.drop(columns=column)
    if rest.shape[1] == 1 and set(marks := rest.iloc[:, 0].str.lower()) in _MARKS:
        table = table.loc[marks == marks.max()]  # in each pair, the later word marks an edge
    links = _incidence(ids, table[column]) @ _incidence(ids, table.index).T
    return sparse.csr_array(links.T if _REGULATOR_NAME.match(column) else links)


def _cocitations(sheet: Sheet, all_ids: pd.Index, ids: pd.Index) -> Sparse:
    """A gene has a row for each publication, or several numbers in one cell."""
    sheet.lists(all_ids)
    if (columns := sheet.table.columns).empty:
        raise InputError(f"{sheet.name} has one column. Put each gene's publications in a second.")
    named = columns[columns.str.contains(_PUBLICATION_NAMES, case=False)]
    cited = sheet.table.loc[sheet.table.index.isin(ids), named if len(named) else columns[:1]]
    cells = pd.concat([column.dropna() for _, column in cited.items()])
    numbers = cells.str.fullmatch(r"[\d\s,;|]+")
    cells = pd.concat([cells[~numbers], cells[numbers].str.findall(r"\d+").explode().dropna()])
    cells = cells.loc[cells != "-"]
    paper, papers = pd.factorize(cells)
    mentions = _incidence(ids, cells.index) @ _incidence(range(len(papers)), paper).T
    sizes = (mentions > 0).sum(0)
    if (sizes**2).sum() > _MOST_COCITATIONS:
        raise InputError(
            f"{sheet.name} implies over {_MOST_COCITATIONS:,} co-citations: "
            f"{papers[sizes.argmax()]!r} alone mentions {int(sizes.max()):,} genes. "
            "Leave out such genome-wide publications."
        )
    return sparse.csr_array(mentions @ mentions.T)


def _incidence(ids: Any, cells: Any) -> Sparse:
    """Ids × cells, with 1 where they agree. An id may be on several rows."""
    rows, columns = (pd.DataFrame({"id": np.asarray(part)}).reset_index() for part in (ids, cells))
    both = rows.merge(columns, on="id")
    shape = (len(rows), len(columns))
    return sparse.csr_array((np.ones(len(both)), (both["index_x"], both["index_y"])), shape)
