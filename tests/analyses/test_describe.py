import numpy as np
import pandas as pd

import gxjax
from gxjax.analyses.describe import as_lines, describe


def test_only_columns_that_form_groups_are_counted():
    sheet = {"id": [*"abcd"], "kind": ["x", "y", "x", None], "lab": [*"1111"], "title": [*"pqrs"]}
    facts = describe(
        gxjax.read(pd.DataFrame(np.eye(4), columns=[*"abcd"]), samples=pd.DataFrame(sheet))
    )
    assert facts["sample_groups"] == {"kind": {"x": 2, "y": 1}}
    assert [line.split() for line in as_lines(facts)][-4:] == [
        ["sample_groups", "kind:"],
        ["2", "x"],
        ["1", "y"],
        ["notes", "none"],
    ]
