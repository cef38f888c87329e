import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gxjax import InputError
from gxjax.data.design import build_design
from gxjax.data.formula import contrast_weights

SAMPLES = pd.DataFrame(
    {
        "class": list("AAABBBAB"),
        "my batch": list("12312312"),
        "site": list("xxxyyyxy"),
    },
    index=pd.Index(list("stuvwxyz"), name="sample"),
)


def test_the_reference_sets_the_sign():
    design = build_design(SAMPLES, None, "class", "B")
    assert_array_equal(design.matrix, np.column_stack([np.ones(8), SAMPLES["class"] == "A"]))
    assert design.effects == ("A - B",)


def test_backticks_round_the_tested_column_leave_its_samples_exchangeable():
    assert not build_design(SAMPLES, None, "`class`").strata.any()


def test_a_reference_or_a_contrast_makes_numeric_codes_groups():
    assert build_design(SAMPLES, None, "my batch", "2").effects == ("1 - 2", "3 - 2")
    assert build_design(SAMPLES, None, "my batch", contrasts=("3 - 1",)).groups.max() == 2
    with pytest.raises(InputError, match=r"in C\(\)"):
        build_design(SAMPLES, "~ numeric(`my batch`)", "my batch", contrasts=("3 - 1",))


def test_a_formula_may_hold_a_fraction():
    design = build_design(SAMPLES, "~ log(`my batch` + 0.5)", "my batch")
    assert_array_equal(design.matrix[:, 1], np.log(SAMPLES["my batch"].astype(float) + 0.5))


def test_a_formula_may_say_how_to_take_numbers():
    as_number = build_design(SAMPLES, "~ numeric(`my batch`) + class", "class", None)
    as_groups = build_design(SAMPLES, "~ C(`my batch`) + C(class)", "class", None)
    assert (as_number.matrix.shape[1], as_groups.matrix.shape[1]) == (3, 4)
    assert "my batch as a number" in as_number.notes[0]
    assert "my batch as 3 groups" in as_groups.notes[0]
    assert_array_equal(as_groups.matrix[:, -1], SAMPLES["class"] == "B")


@pytest.mark.parametrize(
    ("formula", "test", "message"),
    [
        ("~ site + class", "class", "cannot tell apart the effects of 'site', 'class'"),
        ("~ site", "class", "not a term"),
        ("~ clas", "class", "no column 'clas'; the columns are 'class'"),
        ("~ class + (", "class", "cannot be evaluated"),
        ("~ class + open('x', 'w')", "class", "cannot hold"),
        ("~ class + {1 + 1}", "class", "cannot hold"),
        ("~ class + log(`my batch`).sum()", "class", "cannot hold"),
        ("~ (class + site)**99", "class", "cannot hold"),
    ],
)
def test_a_bad_design_is_explained(formula, test, message):
    with pytest.raises(InputError, match=message):
        build_design(SAMPLES, formula, test, None)


def test_blocks_are_groups_and_strata_whether_or_not_the_formula_has_them():
    for formula in (None, "~ `my batch` + class"):
        design = build_design(SAMPLES, formula, "class", blocks="my batch")
        assert design.matrix.shape == (8, 4)
        assert_array_equal(design.strata, [0, 1, 2, 0, 1, 2, 0, 1])
    with pytest.raises(InputError, match="cannot tell apart the effects of 'class', 'site'"):
        build_design(SAMPLES, None, "class", blocks="site")


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("T-cell - T", [-1, 1, 0, 0]),
        ("`T`-`T-cell`", [1, -1, 0, 0]),
        ("(T + T-cell) / 2 - 2", [0.5, 0.5, -1, 0]),
        ("2 * 2 - T - a b", [-1, 0, 2, -1]),
    ],
)
def test_contrasts_name_any_level(text, weights):
    assert_array_equal(contrast_weights((text,), ("T", "T-cell", "2", "a b")), [weights])


@given(st.text("AB12 +-*/().e`_", max_size=12))
def test_any_contrast_sums_to_zero_or_is_refused(text):
    try:
        weights = contrast_weights((text,), ("A", "B", "1"))
    except InputError:
        return
    assert abs(weights.sum()) < 1e-9 < np.abs(weights).sum()


def test_a_word_names_a_reference_whose_label_is_a_sentence():
    labels = ["Cells grown a day in the drug", "Cells grown a day in vehicle (0.1% DMSO)"]
    samples = pd.DataFrame({"about": labels * 2, "short": ["no drug", "other"] * 2}, dtype="str")
    assert build_design(samples, None, "about", "Vehicle").groups.tolist() == [1, 0, 1, 0]
    for column, word in (("about", "cells"), ("about", "vehic"), ("short", "drug")):
        with pytest.raises(InputError, match="is not one of"):
            build_design(samples, None, column, word)
