"""The result's tables, from the listed sets of every class."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.strong_sets.appraisal import SIGMAS, padded
from gxjax.analyses.strong_sets.classes import Target, error_rates
from gxjax.analyses.strong_sets.guards import Guards, HeldOut
from gxjax.analyses.strong_sets.tree import choose_genes, gene_tree

_TOP_SINGLES = 3
_SCORES = ["sigma", "error", "improvement", "loo_error", "p_search", "strong"]
_DETAILS = ["search", "error_rank", "improvement_rank", "target_error", "rest_error"]
_LOO_DETAILS = ["loo_target_error", "loo_rest_error"]


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{i}" for i in range(1, count + 1)]


def set_tables(
    sets: pd.DataFrame, names: NDArray[np.object_], size: int
) -> dict[str, pd.DataFrame]:
    genes = np.array([*names, None], object)[padded(sets["members"], size)]
    sets = sets.assign(**dict(zip(numbered("gene", size), genes.T, strict=True)))
    sets = sets.astype({"error_rank": "Int64", "improvement_rank": "Int64"})
    which = ["target", "size", *numbered("gene", size)]
    shown = sets.loc[_in_papers_table(sets) | (sets["error_rank"] == 1).fillna(False)]
    spreads = shown.loc[shown.index.repeat(len(SIGMAS)), which]
    classifier = [*numbered("weight", size), "intercept"]
    return {
        "sets": sets.loc[:, [*which, *_SCORES, *_DETAILS, *_LOO_DETAILS]],
        "strong": sets.loc[_in_papers_table(sets), [*which, *_SCORES[:-1], *_DETAILS[:3]]],
        "spreads": spreads.assign(
            sigma=np.tile(SIGMAS, len(shown)), error=np.concatenate(shown["error_at"].tolist())
        ),
        "classifiers": sets.loc[:, [*which, *classifier, "error", "strong"]],
    }


def _in_papers_table(sets: pd.DataFrame) -> pd.Series:
    return sets.loc[:, "strong"] | ((sets["size"] == 1) & (sets["error_rank"] <= _TOP_SINGLES))


def validation_table(
    target: Target, sets: pd.DataFrame, held_out: dict[int, HeldOut], guards: Guards
) -> pd.DataFrame:
    """A row for each size, about its best set by error and the search that found it."""
    rows = []
    for best in sets.drop_duplicates("size").to_dict("records"):
        size, rates, stability = best["size"], [np.nan] * 3, np.nan
        if folds := held_out.get(size):
            rates = error_rates(folds.errors, target.labels, guards.options.as_published)
            stability = folds.chosen.count(best["members"]) / len(folds.chosen)
        rows.append(
            {name: best[name] for name in ("target", "size", "search", "error", "p_search")}
            | dict(zip(("cv_error", "cv_target_error", "cv_rest_error"), rates, strict=True))
            | {
                "stability": stability,
                "sets": guards.load.n_sets(size),
                "permutations": 0 if np.isnan(best["p_search"]) else guards.n_permutations,
                "folds": guards.n_folds if folds else 0,
                "cv_samples": int(np.isfinite(folds.errors).sum()) if folds else 0,
            }
        )
    return pd.DataFrame(rows)


def gene_table(
    sets: pd.DataFrame, names: NDArray[np.object_], values: NDArray[np.float64], memory: int
) -> pd.DataFrame:
    def counts(rows: pd.DataFrame) -> NDArray[np.intp]:
        genes = np.array([gene for members in rows["members"] for gene in members], np.intp)
        return np.bincount(genes, minlength=len(names))

    listed, strong = counts(sets), counts(sets.loc[_in_papers_table(sets)])
    first = np.lexsort((-listed, -strong))[: np.count_nonzero(listed)]
    rows = choose_genes(values, first, memory)
    tree = gene_tree(values[rows])
    rows = rows[tree.index]
    table = tree.assign(gene=names[rows], listed_sets=listed[rows], strong_sets=strong[rows])
    return table.loc[:, ["gene", *tree.columns, "listed_sets", "strong_sets"]]


def listed_values(
    sets: pd.DataFrame, names: NDArray[np.object_], values: NDArray[np.float64]
) -> pd.DataFrame:
    """Genes × samples, for the genes of any of the sets."""
    rows = np.unique(np.concatenate(sets["members"].tolist()))
    return pd.DataFrame(values[rows], pd.Index(names[rows], name="gene"))


def level_table(listed: pd.DataFrame) -> pd.DataFrame:
    """The listed genes' means and SDs, by which `predict` notices data on another scale."""
    return pd.DataFrame({"mean": listed.mean(axis=1), "sd": listed.std(axis=1)}).reset_index()
