"""CLS: the samples' classes, or numeric traits, in the order of a matrix's columns."""

import re

from gxjax.data.header import Row
from gxjax.data.labels import distinct
from gxjax.data.text import Text
from gxjax.errors import InputError, some


def read_cls(text: Text) -> dict[str, Row]:
    """A column `class`, or a column for each numeric trait."""
    lines = [line for line in (line.strip() for line in text) if line.strip(",;")]
    if lines and lines[0].lower().startswith("#numeric"):
        return _traits(lines[1:], text.name)
    counts = re.fullmatch(r"(\d{1,9})[\s,;]+(\d{1,9})([\s,;]+1)?[,;]*", lines[0]) if lines else None
    if counts is None or len(lines) < 2:
        raise InputError(
            f"{text.name}: a CLS file starts with the numbers of samples and of classes, "
            "as in '38 2 1', and goes on with '# ' and the classes' names, and the labels."
        )
    n_samples, n_classes, named = int(counts[1]), int(counts[2]), lines[1].startswith("#")
    labels = _words(lines[1 + named :], n_samples)
    names = _words([lines[1][1:]], n_classes) if named else list(dict.fromkeys(labels))
    if (len(labels), len(names)) != (n_samples, n_classes):
        raise InputError(
            f"{text.name} calls for {n_samples:,} labels and {n_classes:,} classes, but has "
            f"{len(labels):,} and {len(names):,}. Correct its first line, if it is not cut off."
        )
    meaning = _meanings(list(dict.fromkeys(labels)), names, text.name)
    return {"class": [meaning[label] for label in labels]}


def _words(lines: list[str], expected: int) -> Row:
    """Split at spaces, unless that gives the wrong number: names may have spaces between tabs."""
    line = "\t".join(lines)
    ways = [
        [word for part in re.split(marks, line) if (word := part.strip(' "'))]
        for marks in (r"\s+", r"\t", r"[\s,;]+")
    ]
    return next((words for words in ways if len(words) == expected), ways[0])


def _meanings(labels: Row, names: Row, file: str) -> dict[str, str]:
    """Each label's class, for labels in their order of first use."""
    if set(labels) <= set(names):
        return {label: label for label in labels}
    folded = {name.casefold(): name for name in names}
    if all(label.casefold() in folded for label in labels):
        return {label: folded[label.casefold()] for label in labels}
    if len(labels) != len(names) or any(
        label.casefold() in folded for label in labels if not label.isdecimal()
    ):
        raise InputError(
            f"{file} names the classes {some(names)}, but uses the labels {some(labels)}. "
            "Write each sample's class name as its label."
        )
    if all(label.isdecimal() for label in labels) and labels != sorted(labels, key=float):
        raise InputError(
            f"{file}: its labels first appear in the order {some(labels)}, so GSEA and GenePattern "
            f"disagree on which is {names[0]!r}. Write each sample's class name as its label."
        )
    return dict(zip(labels, names, strict=True))


def _traits(lines: list[str], file: str) -> dict[str, Row]:
    names, traits = [], []
    for line in lines:
        if line.startswith("#"):
            names.append(line[1:].strip())
            traits.append([])
        elif traits:
            traits[-1] += line.split()
    if len({len(values) for values in traits}) != 1 or not traits[0]:
        raise InputError(f"{file}: each '#NAME' line needs a line with a number for every sample.")
    return dict(zip(distinct(names), traits, strict=True))
