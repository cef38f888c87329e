import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gxjax import InputError
from gxjax.data.design import build_design

SAMPLES = pd.DataFrame(
    {
        "class": list("AAABBBAB"),
        "my batch": list("12312312"),
        "site": list("xxxyyyxy"),
        "rare": list("aaaaaaab"),
    },
    index=pd.Index(list("stuvwxyz"), name="sample"),
)


def test_the_reference_sets_the_sign():
    design = build_design(SAMPLES, None, "class", "B")
    assert_array_equal(design.matrix, np.column_stack([np.ones(8), SAMPLES["class"] == "A"]))
    assert design.levels == ("B", "A")


def test_numbers_are_numbers_unless_wrapped_in_c():
    as_number = build_design(SAMPLES, "~ `my batch` + class", "class", None)
    as_groups = build_design(SAMPLES, "~ C(`my batch`) + C(class)", "class", None)
    assert (as_number.matrix.shape[1], as_groups.matrix.shape[1]) == (3, 4)
    assert "my batch as a number" in as_number.notes[0]
    assert "my batch as 3 groups" in as_groups.notes[0]
    assert_array_equal(as_groups.matrix[:, as_groups.tested][:, 0], SAMPLES["class"] == "B")


@pytest.mark.parametrize(
    ("formula", "test", "message"),
    [
        ("~ site + class", "class", "cannot tell apart the effects of 'site', 'class'"),
        ("~ rare", "rare", "Group 'b' of 'rare' has one sample"),
        ("~ site", "class", "not a term"),
        ("~ clas", "class", "no column 'clas'; the columns are 'class'"),
        ("~ class - 1", "class", "no intercept"),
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
