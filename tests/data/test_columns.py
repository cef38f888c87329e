"""How a sheet's columns become groups, amounts and references."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gxjax import InputError
from gxjax.data.columns import classes_of, is_quantity, levels_of, numbers_of
from gxjax.data.design import build_design
from gxjax.data.labels import TEXT


def sheet(**columns):
    return pd.DataFrame(columns).astype(str).astype(TEXT).rename_axis("sample")


@pytest.mark.parametrize(
    ("heading", "values", "amounts"),
    [
        ("group", [1, 2, 3] * 3, False),
        ("x", [0, 1, 2, 2, 3], False),
        ("x", [1.0, 2.0, 3.0] * 2, False),
        ("x", [*range(1, 21)] * 2, False),
        ("PatientID", [101, 107, 230] * 2, False),
        ("dose_group", [0, 10, 100] * 2, False),
        ("dose", [0, 1, 2, 3] * 3, True),
        ("time (days)", [0, 1, 2, 3] * 3, True),
        ("patient_age", [50, 51, 52] * 2, True),
        ("x", [0, 10, 100] * 3, True),
        ("x", [0, 0.5, 1] * 3, True),
        ("x", [*range(40, 80), *range(50, 70)], True),
        ("x", [1, 2, 3, 4, 5], True),
    ],
)
def test_codes_are_told_from_amounts(heading, values, amounts):
    assert is_quantity(sheet(**{heading: values})[heading]) is amounts


def test_codes_are_groups_and_either_reading_can_be_asked_for():
    samples = sheet(group=[1, 2, 3] * 3, dose=[0, 0, 0, 1, 1, 1, 2, 2, 2])
    design = build_design(samples, None, "group")
    assert design.effects == ("2 - 1", "3 - 1")
    assert "numeric(group)" in design.notes[1]
    assert_array_equal(build_design(samples, None, "numeric(group)").matrix[:, 1], [1, 2, 3] * 3)
    assert build_design(samples, None, "dose").effects == ("dose",)
    assert build_design(samples, None, "C(dose)").effects == ("1 - 0", "2 - 0")
    assert build_design(samples, "~ group + dose", "dose").matrix.shape[1] == 4
    assert build_design(samples, "~ poly(group, 2)", "group").groups.max() == 0
    with pytest.raises(InputError, match="disagree"):
        build_design(samples, "~ group", "numeric(group)")


def test_a_trend_may_have_times_with_units():
    design = build_design(sheet(time=["2h", "30min", "0", "1h"]), None, "numeric(time)")
    assert_array_equal(design.matrix[:, 1], [2, 0.5, 0, 1])
    assert "time as a number of hours" in design.notes[0]


@pytest.mark.parametrize(
    "levels",
    [
        ["control", "Treated"],
        ["Control", "treated"],
        ["b2", "B10", "c"],
        ["D1", "H1"],
        ["-1", "0.5", "2", "10"],
        ["0", "30min", "1h", "12h"],
        ["control", "2h", "12h"],
        ["31/12/2023", "01/03/2024"],
    ],
)
def test_the_reference_is_first_by_value_whatever_the_case(levels):
    samples = sheet(x=levels[::-1] * 2)
    assert levels_of(samples["x"]) == levels
    assert build_design(samples, None, "C(x)").effects[0] == f"{levels[1]} - {levels[0]}"


def test_an_accent_is_one_class_however_it_is_encoded():
    assert set(classes_of(sheet(x=["caf\u00e9", "cafe\u0301"]), "x")) == {"café"}


def test_one_code_spelt_two_ways_is_not_two_groups():
    with pytest.raises(InputError, match=r"both '1' and '1\.0'"):
        classes_of(sheet(x=["1", "1.0", "2"]), "x")


@pytest.mark.parametrize("cells", [["845", "1.632", "12"], ["845", "1,632"], ["1,632", "2,100"]])
def test_a_mark_that_may_separate_thousands_is_refused(cells):
    with pytest.raises(InputError, match=r"decimals or thousands\. Write 1632 or 1[.,]6320"):
        numbers_of(sheet(x=cells), "x")


@pytest.mark.parametrize(
    "cells", [["1.632", "2.100"], ["1.632", "0.812", "3"], ["1.632", "2.5", "3"], ["1,632", "2,5"]]
)
def test_other_cells_may_show_that_it_marks_decimals(cells):
    assert numbers_of(sheet(x=cells), "x")[0] == 1.632


def test_a_natural_spline_has_the_basis_of_r_with_unequal_replicates():
    samples = sheet(time=[0, 0, 0, 0, 1, 1, 2, 4, 8, 8])
    # R 4.6.1: ns(time, df = 3), at the times 1, 2, 4 and 8
    expected = [
        [-0.15658925, 0.64144445, -0.3592791625],
        [0.13155003, 0.59369247, -0.3058876605],
        [0.42691680, 0.39799309, 0.0030471036],
        [-0.16308637, 0.37373959, 0.7893467777],
    ]
    basis = build_design(samples, "~ ns(time, df=3)", "time").matrix[5:9, 1:]
    assert_allclose(basis, expected, atol=1e-8)
    with pytest.raises(InputError, match="cannot place the knots"):
        build_design(sheet(time=[0, 0, 0, 0, 1, 2]), "~ ns(time, df=2)", "time")
