"""What `gxjax info` says about a matrix."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.formats.genepattern import read_cls, read_gmt
from gxjax.data.matrix import Matrix
from gxjax.data.text import open_lines, suffix_of
from gxjax.data.values import row_ranges
from gxjax.errors import InputError
from gxjax.machine import in_order
from gxjax.preparation.scale_rules import Evidence, settle_scale
from gxjax.preparation.survey import GeneFacts, Survey, gene_facts, merge_surveys, survey

_OF_COUNTS = "taken as log2, allowing for library size"
_MOST_GROUPS = 12


@np.errstate(over="ignore", invalid="ignore")
def describe(matrix: Matrix) -> dict[str, Any]:
    values, parts, row_sums = matrix.values, [], []

    def surveys() -> Iterator[Survey]:
        for found, facts, sums in in_order(_examined, (values[r] for r in row_ranges(values))):
            parts.append(facts)
            row_sums.append(sums)
            yield found

    found, genes = functools.reduce(merge_surveys, surveys()), GeneFacts.joined(parts)
    scale, doubts = _scale(Evidence(values, found, genes), matrix.scale)
    return {
        "n_genes": matrix.shape[0],
        "n_samples": matrix.shape[1],
        "first_gene": matrix.genes.index[0],
        "first_sample": matrix.samples.index[0],
        "n_missing": int(genes.n_missing.sum()),
        "sum": float(np.concatenate(row_sums).sum()),
        **scale,
        "gene_annotations": list(matrix.genes.columns),
        "sample_annotations": list(matrix.samples.columns),
        "sample_groups": _groups(matrix.samples),
        "notes": [*matrix.notes, *doubts],
    }


def _examined(block: NDArray[Any]) -> tuple[Survey, GeneFacts, NDArray[np.float64]]:
    block = block.astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        facts = gene_facts(block)
        return survey(block), facts, (np.nansum if facts.n_missing.any() else np.sum)(block, axis=1)


def _scale(evidence: Evidence, declared: str | None) -> tuple[dict[str, Any], list[str]]:
    """The scale that an analysis would take, or a note on why it would stop."""
    facts = {"scale": declared, "scale_from": "--scale or the store" if declared else "the values"}
    if evidence.survey.n_values == 0:
        return facts | {"scale_step": None}, []
    try:
        scaling = settle_scale(evidence, declared)
    except InputError as doubt:
        return facts | {"scale": declared or "undecided", "scale_step": None}, [str(doubt)]
    step = scaling.facts.description if scaling.name != "counts" else _OF_COUNTS
    return facts | {"scale": scaling.name, "scale_step": step}, []


def _groups(samples: pd.DataFrame) -> dict[str, dict[str, int]]:
    """The columns that divide the samples into a few groups, with the size of each."""
    sizes = {str(name): column.value_counts(sort=False) for name, column in samples.items()}
    return {
        name: {str(level): int(size) for level, size in counts.items()}
        for name, counts in sizes.items()
        if 1 < len(counts) <= min(_MOST_GROUPS, counts.sum() - 1)
    }


def as_lines(facts: dict[str, Any]) -> Iterator[str]:
    for name, fact in facts.items():
        if name == "sample_groups":
            lines = [line for column in fact.items() for line in _group_lines(*column)]
        elif isinstance(fact, dict):
            lines = [", ".join(f"{size} {level}" for level, size in fact.items())]
        elif isinstance(fact, list):
            lines = fact if name == "notes" else [", ".join(fact)]
        else:
            lines = [] if fact is None else [str(fact)]
        for heading, line in itertools.zip_longest([name], filter(None, lines)):
            yield f"{heading or '':<20}{line or 'none'}"


def _group_lines(column: str, sizes: dict[str, int]) -> list[str]:
    return [f"{column}:", *(f"{size:>6,}  {level}" for level, size in sizes.items())]


def describe_labels(path: Path) -> dict[str, Any] | None:
    """The facts of a CLS or GMT file, which has labels but no values. None for other files."""
    if suffix_of(path) not in (".cls", ".gmt"):
        return None
    with open_lines(path) as text:
        if suffix_of(path) == ".gmt":
            genes, columns = read_gmt(text)
            return {
                "n_genes": len(set(genes)),
                "first_gene": genes[0],
                "n_sets": len(set(columns["set"])),
                "first_set": columns["set"][0],
                "n_memberships": len(genes),
            }
        columns = read_cls(text)
    facts = {"n_samples": len(next(iter(columns.values()))), "sample_annotations": list(columns)}
    return facts | ({"classes": dict(Counter(columns["class"]))} if "class" in columns else {})
