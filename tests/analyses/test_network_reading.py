"""Scoring a network against a reference, and reading its structure."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.metrics import average_precision_score, roc_auc_score

import gxjax
from gxjax.analyses.network.tables import module_links
from gxjax.engine import start_engine
from gxjax.methods.network import structure
from gxjax.simulate.scores import adjusted_rand_index, ranking_scores

STUDY = gxjax.simulate.network(n_genes=40, n_series=5)
GENES, EDGES = STUDY.matrix.genes.index, STUDY.truth[["regulator", "target"]]


def run(**options):
    return gxjax.network(STUDY.matrix, **STUDY.options, method="stlc", **options)


def check_scores(result, possible, true, pair_of):
    """The ranking's scores and the chosen network's, from sets of pairs."""
    edges = result.edges.assign(pair=list(map(pair_of, *result.edges.to_numpy().T[:2])))
    score = edges.groupby("pair", sort=False)["score"].max().to_dict()
    columns = [pair in true for pair in possible], [score.get(pair, 0) for pair in possible]
    assert result.scores["average_precision"][0] == pytest.approx(average_precision_score(*columns))
    assert result.scores["auroc"][0] == pytest.approx(roc_auc_score(*columns))

    found, true = set(edges.loc[edges["weight"] != 0, "pair"]) & possible, true & possible
    chosen = result.path.query("chosen").iloc[0]
    table = [[found & true, found - true], [true - found, possible - found - true]]
    fisher = stats.fisher_exact([list(map(len, row)) for row in table], alternative="greater")
    assert chosen["sensitivity"] == pytest.approx(len(found & true) / len(true))
    assert chosen["precision"] == pytest.approx(len(found & true) / len(found))
    assert chosen["neg_log10_p"] == pytest.approx(-np.log10(fisher.pvalue))
    spread = stats.hypergeom.std(len(possible), len(true), len(found)) / len(found)
    assert chosen["random_sd"] == pytest.approx(spread)


def test_an_edge_list_scores_the_ordered_pairs_that_the_regulators_allow(tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(GENES[:15]))
    result = run(known_edges=EDGES, regulators=tmp_path / "list.txt")
    assert set(result.edges["regulator"]) == set(GENES[:15])
    possible = {(a, b) for a in GENES[:15] for b in GENES if a != b}
    check_scores(result, possible, set(map(tuple, EDGES.to_numpy())), lambda *pair: pair)


@pytest.mark.slow
def test_cocitation_scores_unordered_pairs_and_chooses_as_the_paper_does():
    paper = gxjax.simulate.osteoblasts()
    result = gxjax.network(paper.matrix, **paper.options, as_published=True, resamples=0)
    genes = result.genes.query("status == 'ok'")["gene"]
    assert len(genes) == 101
    cited = paper.options["publications"].groupby("pmid")["gene"].agg(frozenset)
    possible = set(map(frozenset, itertools.combinations(genes, 2)))
    check_scores(result, possible, set(cited), lambda *pair: frozenset(pair))
    enough = result.path.query("sensitivity >= 0.06")
    assert result.path["chosen"].idxmax() == enough["precision"].idxmax()
    assert "treatment=BMP2" in set(result.edges["regulator"])


_UNLINKED = np.setdiff1d(GENES, EDGES.loc[EDGES["target"] == "g01", "regulator"])
NON_EDGES = pd.DataFrame({"regulator": _UNLINKED, "target": "g01"})
LAYOUTS = {
    "no header": EDGES.to_csv(index=False, header=False),
    "target first": EDGES.iloc[:, ::-1].to_csv(index=False, sep=";"),
    "longer names": EDGES.set_axis(["TF_symbol", "gene"], axis=1).iloc[:, ::-1].to_csv(index=False),
    "TF in the target's name": EDGES.set_axis(["gene", "tf_target"], axis=1).to_csv(index=False),
    "true and false": pd.concat([EDGES.assign(e=True), NON_EDGES.assign(e=False)]).to_csv(
        index=False
    ),
    "sif": EDGES.assign(kind="pd").iloc[:, [0, 2, 1]].to_csv(index=False, header=False, sep=" "),
    "repeats and strangers": pd.concat([EDGES, EDGES]).to_csv(index=False) + "x,g01\ng02,g02\n",
    "marked non-edges": pd.concat([EDGES.assign(edge=1), NON_EDGES.assign(edge=0)]).to_csv(
        index=False, header=False, sep="\t"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_an_edge_list(layout, tmp_path):
    (tmp_path / "edges.txt").write_text(LAYOUTS[layout])
    pd.testing.assert_frame_equal(
        run(known_edges=tmp_path / "edges.txt").path, run(known_edges=EDGES).path
    )


def test_publications_may_share_a_cell():
    table = pd.DataFrame({"gene": GENES[:5], "note": "x", "PubMed": ["1; 2", "2,3", "3", "-", "-"]})
    assert run(publications=table).scores["true_pairs"][0] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known_edges": EDGES.assign(target="123")}, "goes to --publications"),
        ({"known_edges": EDGES.assign(target=EDGES["regulator"])}, "nothing to score"),
        ({"publications": EDGES[["regulator"]]}, "has one column"),
    ],
)
def test_useless_references_are_refused(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        run(**options)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans())))
def test_ranking_scores_match_scikit_learn_with_ties(items):
    score, true = np.array([(1, True), (0, False), *items]).T
    listed = [score[(score > 0) & (true == kind)] for kind in (1, 0)]
    expected = [average_precision_score(true, score), roc_auc_score(true, score)]
    assert list(ranking_scores(*listed, true.sum(), (1 - true).sum()).values()) == pytest.approx(
        expected
    )


def test_a_simulations_own_score_is_the_commands():
    result = run(known_edges=EDGES)
    assert STUDY.score(result)["average_precision"] == result.scores["average_precision"][0]


def test_nodes_hubs_and_the_signs_between_modules():
    dense = np.zeros((10, 10))
    dense[1:7, 0], dense[1, 1], dense[7, 6], dense[8, 6] = [1, 2, 3, -1, -2, -3], 9, 1, -1
    network = sparse.csr_array(dense)
    roles = structure.gene_roles(network, 10)
    assert roles.node.tolist() == [1, 2, 2, 2, 3, 3, 4, 5, 6, 0]
    assert roles.hub.tolist() == [True] + [False] * 9
    module, names = np.array([1, 2, 2, 2, 3, 3, 3, 4, 4, 4]), np.array(list("abcdefghij"), object)
    assert module_links(network, module, names).to_numpy().tolist() == [
        [1, 2, 3, 0, "positive", "a"],
        [1, 3, 0, 3, "negative", "a"],
        [3, 4, 1, 1, "mixed", "g"],
    ]


def test_modules_are_found_from_a_sample_of_very_many_genes(monkeypatch):
    random = np.random.default_rng(0)
    true = random.integers(0, 3, 300)
    points = random.normal(size=(3, 20))[true] + random.normal(0, 0.3, (300, 20))
    monkeypatch.setattr(structure, "_MOST_CLUSTERED", 50)
    with start_engine("cpu", 10**8) as engine:
        assert adjusted_rand_index(structure.find_modules(engine, points, 3), true) == 1


def test_graphml_keeps_awkward_ids_as_text(tmp_path):
    awkward = ['<script>&"', "=cmd()", "nan", "007", "é\tβ", "bell\x07"]
    frame = STUDY.matrix.to_frame().set_axis([*awkward, *GENES[6:]])
    options = STUDY.options | {"samples": STUDY.matrix.samples, "method": "stlc"}
    edges = gxjax.network(frame, **options, out=tmp_path).edges.query("weight != 0")
    graph = nx.relabel_nodes(
        nx.read_graphml(tmp_path / "network.graphml"), {r"bell\x07": "bell\x07"}
    )
    assert set(graph) == set(frame.index)
    assert {(a, b): w for a, b, w in graph.edges(data="weight")} == dict(
        zip(map(tuple, edges.to_numpy()[:, :2]), edges["weight"], strict=True)
    )
