"""Agreement with limma and edgeR, whose outputs limma/make.R recorded, and with the paper."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gxjax
from gxjax.methods import voom

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent / "limma"
CONFIGS = Path(__file__).parents[2] / "configs"


def recorded(name):
    return pd.read_csv(HERE / f"{name}.tsv", sep="\t", index_col=0)


def moderated(name, **options):
    result = gxjax.differential(
        HERE / f"{name}.tsv", samples=HERE / "samples.tsv", inference="moderated", **options
    )
    return result, result.genes.set_index("gene").loc[recorded(name).index]


def test_moderated_t_and_its_interval():
    _, genes = moderated("logs", design="~ group + age", test="age", normalise="none")
    ours = genes[["effect", "lower", "upper", "t", "p", "q"]]
    assert_allclose(ours, recorded("moderated").iloc[:, :6], 1e-6, 1e-12)


@pytest.mark.parametrize(
    ("case", "column", "options"),
    [
        ("joint", "f", {"test": "group", "blocks": "donor"}),
        ("joint", "f", {"test": "group", "blocks": "donor", "contrast": ["B - C", "2*A - B - C"]}),
        ("interaction", "f", {"test": "sex:group"}),
        ("spline", "f", {"test": "age", "design": "~ bs(age, df=3)"}),
        (
            "contrast",
            "t",
            {"test": "group", "design": "~ 0 + group + sex", "contrast": "(B + C) / 2 - A"},
        ),
        ("gaps", "t", {"test": "age", "design": "~ donor + age"}),
    ],
)
def test_other_designs(case, column, options):
    _, genes = moderated("gaps" if case == "gaps" else "logs", normalise="none", **options)
    assert_allclose(genes[column], recorded("moderated")[case], 1e-6, 1e-9)


def test_counts_follow_the_voom_pipeline():
    result, genes = moderated("counts", design="~ group + sex", test="sex", scale="counts")
    tested, expected = genes[genes["status"] != "low_count"], recorded("voom")
    assert list(tested.index) == list(expected.index)
    assert len(tested) < len(genes)
    assert_allclose(result.samples[["library_size", "tmm_factor"]], recorded("libraries"), 1e-6)
    assert_allclose(tested["mean"], expected["AveExpr"], 1e-6)
    design = pd.get_dummies(recorded("samples")[["group", "sex"]], drop_first=True).assign(one=1)
    weights = voom(recorded("counts").loc[tested.index].to_numpy(), design.to_numpy(float)).weights
    assert_allclose(weights, recorded("weights"), 1e-3)
    assert_allclose(tested[["effect", "t"]], expected[["logFC", "t"]], 1e-3, 1e-4)


def test_sandwich_errors_and_the_wald_test_match_statsmodels():
    from statsmodels.formula.api import ols

    options = {"design": "~ age + group", "test": "group", "normalise": "none"}
    genes = gxjax.differential(
        HERE / "gaps.tsv", samples=HERE / "samples.tsv", inference="asymptotic", **options
    ).genes.set_index("gene")
    for gene, values in recorded("gaps").head(8).iterrows():
        fit = ols("y ~ age + group", recorded("samples").assign(y=values)).fit(cov_type="HC0")
        ours = genes.loc[gene, ["effect: C - A", "se: C - A", "p"]].astype(float)
        wald = fit.wald_test("group[T.B] = 0, group[T.C] = 0", scalar=True)
        assert_allclose(ours, [fit.params["group[T.C]"], fit.bse["group[T.C]"], wald.pvalue], 1e-7)


def test_the_comparison_columns_match_scipy_with_ties_and_gaps():
    values = np.array([[0.0] * 17 + [2, 2, 5], np.r_[np.nan, np.arange(19.0) ** 2]])
    sheet = pd.DataFrame({"group": list("a" * 12 + "b" * 8)})
    options = {"test": "group", "as_published": True, "normalise": "none"}
    for row in values:
        gene = gxjax.differential(row[None], samples=sheet, **options).genes.iloc[0]
        groups = row[:12][~np.isnan(row[:12])], row[12:]
        ranks = stats.mannwhitneyu(*groups, method="asymptotic", use_continuity=False)
        assert_allclose(gene["p_wilcoxon"], ranks.pvalue)
        assert_allclose(gene["p_t_equal"], stats.ttest_ind(*groups).pvalue)


@pytest.mark.parametrize(
    ("config", "tables", "n_called", "n_higher"),
    [("leukaemias", (1, 2), 141, 24), ("tpo", (3,), 8, 3), ("outcome", (4,), 5, 3)],
)
def test_the_papers_tables(cli, public_data, tmp_path, config, tables, n_called, n_higher):
    (tmp_path / "configs").mkdir()
    (tmp_path / "golub").symlink_to(public_data / "golub")
    name = f"configs/differential-golub-{config}.toml"
    (tmp_path / name).write_text((CONFIGS.parent / name).read_text("utf-8"), "utf-8")
    cli("run", name, "--out", "out")
    genes = pd.read_csv("out/genes.tsv", sep="\t", index_col="gene")
    assert ((genes["z"].abs() >= 4.8).sum(), (genes["z"] >= 4.8).sum()) == (n_called, n_higher)

    files = (public_data / f"golub/table{i}.tsv" for i in tables)
    printed = pd.concat(pd.read_csv(file, sep="\t", index_col=0, dtype=str) for file in files)
    printed = printed.rename(columns={"diff": "effect", "p_z": "p_fwer"})
    matches = {
        column: sum(_prints_as(genes.loc[gene, column], text) for gene, text in cells.items())
        for column, cells in printed.items()
        if column in genes
    }
    # These two columns of the first two tables cannot be reproduced in full.
    partly = {"p_t_welch": 43, "p_wilcoxon": 34} if config == "leukaemias" else {}
    assert matches == dict.fromkeys(matches, len(printed)) | partly
    assert {"z", "p_fwer", "p_t_welch", "p_wilcoxon"} <= {*matches}
    # The paper orders tied ranks arbitrarily, which moves its adjustment a little.
    wilcoxon = printed["p_wilcoxon"].astype(float)
    assert_allclose(genes.loc[printed.index, "p_wilcoxon"], wilcoxon, 0.002, 5e-5)


def _prints_as(value, text):
    if text == "n.a.":
        return np.isnan(value)
    if text.startswith("<"):
        return value < float(text[1:])
    return f"{value:.{len(text.partition('.')[2])}f}" == text


def test_leukaemias_have_variance_ratios_of_their_own(public_data):
    """Genes differ in their ratio of variances, which a pooled variance would hide."""
    golub = gxjax.read(
        public_data / "golub/expression.tsv.gz", samples=public_data / "golub/samples.tsv"
    )
    result = gxjax.differential(golub, test="class", permutations=1000, no_report=True)
    assert result.facts.test == "Welch"
    offset, scale = result.samples[["offset", "scale"]].to_numpy().T
    raw = golub.to_numpy()
    logs = np.log2((raw + np.hypot(raw, 3 * np.median(raw[raw < 0]))) / 2)
    values, aml = (logs - offset) / scale, (golub.samples["class"] == "AML").to_numpy()
    p = stats.ttest_ind(values[:, aml], values[:, ~aml], axis=1, equal_var=False).pvalue
    plain = (stats.false_discovery_control(p) <= 0.05).sum()
    assert 0.8 * plain < (result.genes["q"] <= 0.05).sum() < 1.2 * plain
