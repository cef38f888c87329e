"""The edges that are known beforehand, from an edge list or from co-citation, and their tables."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.network.profiles import NetworkStudy
from gxjax.data.gene_lists import read_gene_list
from gxjax.data.sheets import Sheet
from gxjax.errors import InputError, some
from gxjax.methods.network.paths import NetworkPath, Sparse
from gxjax.methods.network.structure import KnownPairs, incidence
from gxjax.options.network import NetworkOptions
from gxjax.simulate.scores import enrichment_scores, ranking_scores

_REGULATOR_NAME = re.compile(r"(?!.*target)(regulator|source|tf|from)s?(\b|_)", re.IGNORECASE)
_MARKS = ({"0", "1"}, {"0.0", "1.0"}, {"false", "true"}, {"no", "yes"})
_PUBLICATION_NAMES = "pmid|pubmed|publication|doi"
_MOST_COCITATIONS = 10**8


def read_reference(
    study: NetworkStudy, regulators: NDArray[np.intp], options: NetworkOptions
) -> tuple[KnownPairs, tuple[str, ...]]:
    """Read the reference, and give remarks on how its genes were matched."""
    directed, genes = options.known_edges is not None, study.study.matrix.genes
    if directed:
        sheet = read_gene_list(options.known_edges, genes, "known edges", edges=True)
        links = _listed_edges(sheet, genes.index, study.ids)
    else:
        sheet = read_gene_list(options.publications, genes, "publication")
        links = _cocitations(sheet, genes.index, study.ids)
    known = KnownPairs.of(links, regulators, directed)
    if known.true.nnz == 0:
        raise InputError(
            f"{sheet.name} links no regulator to another of the {study.n_genes:,} analysed genes, "
            "so there is nothing to score. Check its ids, and --regulators."
        )
    return known, sheet.notes


def path_scores(path: NetworkPath, known: KnownPairs) -> pd.DataFrame:
    """A row for each network, beside what as many random pairs would achieve."""
    hits, misses = np.array([[*map(len, known.split(network))] for network in path.networks]).T
    scores = enrichment_scores(hits, hits + misses, known.true.nnz, known.n_pairs)
    return pd.DataFrame({"pairs": hits + misses, "true_pairs": hits} | scores)


def ranking_table(score: Sparse, known: KnownPairs) -> pd.DataFrame:
    """One row for the whole ranking. Pairs without a score tie for last place."""
    total, n_true = known.n_pairs, known.true.nnz
    row = ranking_scores(*known.split(score), n_true, total - n_true)
    about = {"random_precision": n_true / total, "true_pairs": n_true, "possible_pairs": total}
    return pd.DataFrame([row | about | {"directed": known.directed}])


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
    return links.T if _REGULATOR_NAME.match(column) else links


def _cocitations(sheet: Sheet, all_ids: pd.Index, ids: pd.Index) -> Sparse:
    """A gene has a row for each publication, or several numbers in one cell."""
    sheet.lists(all_ids)
    if (columns := sheet.table.columns).empty:
        raise InputError(f"{sheet.name} has one column. Put each gene's publications in a second.")
    named = columns[columns.str.contains(_PUBLICATION_NAMES, case=False)]
    cited = sheet.table.loc[sheet.table.index.isin(ids), named if len(named) else columns[:1]]
    cells = pd.concat([column.dropna() for _, column in cited.items()])
    numbers = cells.str.fullmatch(r"[\d\s,;|]+") & ~cells.str.isdigit()
    listed = cells[numbers].str.findall(r"\d+").explode().dropna().astype(cells.dtype)
    cells = pd.concat([cells[~numbers], listed])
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
    return mentions @ mentions.T


def _incidence(ids: Any, cells: Any) -> Sparse:
    """Ids × cells, with 1 where they agree. An id may be on several rows."""
    rows, columns = (pd.DataFrame({"id": np.asarray(part)}).reset_index() for part in (ids, cells))
    both = rows.merge(columns, on="id")
    shape = (len(rows), len(columns))
    return incidence(both["index_x"].to_numpy(), both["index_y"].to_numpy(), shape)
