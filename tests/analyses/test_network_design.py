"""How the network takes its sheet's times and treatments."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gxjax
from gxjax.analyses.network.profiles import read_design
from gxjax.data.labels import TEXT
from gxjax.options.network import NetworkOptions

SAMPLES = pd.DataFrame(
    {
        "t": ["0", "30min", "1h", "2h"] * 3,
        "drug": list("111122223333"),
        "dose": list("000011112222"),
    },
    dtype=TEXT,
)


@pytest.mark.parametrize(
    ("treatment", "inputs"),
    [
        ("drug", ["drug=2", "drug=3"]),
        ("numeric(drug)", ["drug"]),
        ("dose", ["dose"]),
        ("C(dose)", ["dose=1", "dose=2"]),
    ],
)
def test_coded_treatments_are_not_a_dose_and_units_may_be_mixed(treatment, inputs):
    design = read_design(SAMPLES, NetworkOptions(time="t", treatment=treatment))
    assert list(design.treatment) == inputs
    assert_array_equal(design.times[:4], [0, 0.5, 1, 2])
    assert design.unit == "hours"


def test_the_lists_of_a_network_may_hold_symbols():
    study = gxjax.simulate.network(n_genes=12, n_series=3)
    ids = study.matrix.genes.index
    symbols = pd.DataFrame({"symbol": "S-" + ids}, ids)
    options = {"time": "time", "series": "series", "resamples": 0, "method": "coexpression"}

    def run(prefix, **more):
        lists = {
            "regulators": prefix + ids[:8],
            "housekeeping": prefix + ids[[study.matrix.to_numpy().std(1).argmin()]],
            "known_edges": prefix + study.truth[["regulator", "target"]],
        }
        return gxjax.network(study.matrix, no_report=True, **options, **lists, **more)

    found = run("S-", genes=symbols)
    assert found.scores.equals(run("").scores)
    assert str(found).count("found in the matrix's column 'symbol'") == 3
