import numpy as np
import pandas as pd
import pytest

import gxjax
from gxjax.data.sheets import read_sheet
from gxjax.options.classify import ClassifyOptions

IDS = pd.Index(["0", "1", "2", "a", "b", "c"], name="gene")
PAIRS = [("a", "X"), ("b", "X"), ("c", "Y")]


def rows(source, role="marker"):
    given = ClassifyOptions(markers=source).markers
    return list(read_sheet(given, IDS, role).table.itertuples(name=None))


@pytest.mark.parametrize("kind", [list, tuple, set, np.array, pd.Index])
def test_ids_alone(kind):
    assert rows(kind(["a", "b"])) == [("a",), ("b",)]
    assert rows(kind([2, 7])) == [("2",), ("7",)]


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        dict(PAIRS),
        {"X": ["a", "b"], "Y": ("c",)},
        {"X": {"b", "a"}, "Y": pd.Series(["c"])},
        {"gene": ["a", "b", "c"], "pathway": ["X", "X", "Y"]},
        [{"gene": gene, "class": label} for gene, label in PAIRS],
        {"class": dict(PAIRS)},
    ],
)
def test_ids_with_classes(source):
    assert rows(source) == PAIRS


@pytest.mark.parametrize(
    "source", [{"a": ["b", "c"]}, {"regulator": ["a", "a"], "target": ["b", "c"]}]
)
def test_edges(source):
    assert rows(source, "known edges") == [("a", "b"), ("a", "c")]


@pytest.mark.parametrize("source", [[], {}, {"gene": ["a", "b"], "class": ["X"]}])
def test_what_is_no_table_is_refused(source):
    with pytest.raises(gxjax.InputError, match="The marker table"):
        rows(source)


def test_a_sample_sheet():
    frame = pd.DataFrame(np.eye(2), ["a", "b"], ["s1", "s2"])
    matrix = gxjax.read(frame, samples={"s2": "tumour", "s1": "normal"})
    assert matrix.samples["class"].tolist() == ["normal", "tumour"]
