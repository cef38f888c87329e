"""`classify` on yeast and tumours, beside the plain vote and scikit-learn's SVM.

The vote and its error rates were designed on Spellman's and Eisen's yeast data, with other folds
and other random markers than these. The tumours had no part in that.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import gxjax
from benchmarks.validation.real_studies import DATA, Check

LEAST_RECALL = pd.Series({"Ribo": 0.85, "Proteas": 0.7, "Resp": 0.7})
MOST_ASSIGNED = pd.Series({"Ribo": 160, "Proteas": 70, "Resp": 70})
CLASSES = list(LEAST_RECALL.index)
# How far `fp_rate` may fall short of the share of finds with no label, some of which are true.
LABEL_SLACK = 0.15
HALLMARKS = ("E2F_TARGETS", "EPITHELIAL_MESENCHYMAL_TRANSITION", "INTERFERON_ALPHA_RESPONSE")
PLAIN = "plain vote"


def checks(quick):
    spellman = _expression("spellman", samples=DATA / "spellman" / "samples.tsv")
    yield from _cell_cycle(spellman, {"permutations": 500} if quick else {})
    if quick:
        return
    eisen = _expression("eisen_brown")
    labels = _column(DATA / "eisen_brown" / "genes.tsv", "mips_class")
    yield from _cross_validation(eisen, labels)
    yield from _hidden_halves(eisen, labels)
    yield from _random_markers("spellman", spellman)
    yield from _random_markers("eisen_brown", eisen)
    yield from _tumours()


def hide_half(matrix, labels, seed, **options):
    """Half of each class are markers, with no control class. Gives a row for each class."""
    markers = labels.dropna().groupby(labels).sample(frac=0.5, random_state=seed)
    result = gxjax.classify(matrix, markers=markers, **options)
    found = _finds(result)
    table = result.classes.set_index("class")[["assigned", "sensitivity", "fp_rate", "fp_u"]]
    right = (found == labels.reindex(found.index)).groupby(found).sum()
    right = right.reindex(table.index, fill_value=0)
    return table.assign(
        right=right,
        recall=right / labels.drop(markers.index).value_counts(),
        unlabelled=1 - right / table["assigned"],
    )


def _cell_cycle(matrix, options):
    folder, figures = DATA / "spellman", {}
    options = options | {"markers": folder / "markers.tsv", "time": "time", "series": "syncmeth"}
    phases = _column(folder / "phases.tsv", "phase")
    for vote in ("weighted", "plain"):
        result = gxjax.classify(matrix, vote=vote, **options)
        found = _finds(result)
        right = (found == phases.reindex(found.index)).sum()
        figures[vote] = result.facts.false_share, 1 - right / len(found), right
    (rate, false, right), plain = figures.values()
    yield Check("spellman: fp_rate", rate, least=false - 0.05, most=0.35, rivals={PLAIN: plain[0]})
    yield Check("spellman: share of finds not in that phase", false, rivals={PLAIN: plain[1]})
    yield Check("spellman: finds in that phase", right, least=180, rivals={PLAIN: plain[2]})


def _cross_validation(matrix, labels):
    errors = _errors(matrix, labels, seed=0)
    ours, rivals = errors["weighted vote"], dict(errors.drop("weighted vote"))
    yield Check("eisen_brown: cross-validated errors", ours, most=36, rivals=rivals)


def _errors(matrix, labels, seed):
    """False positives and negatives over three folds, with the unlabelled genes as a control."""
    labels, values = labels.fillna("other"), np.nan_to_num(matrix.to_numpy())
    values -= values.mean(1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    calls = pd.DataFrame(index=labels.index, dtype=object)
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(values, labels):
        held_out, known = labels.index[test], labels.iloc[train]
        for vote in ("weighted", "plain"):
            options = {"controls": "other", "vote": vote, "permutations": 500}
            genes = gxjax.classify(matrix, markers=known, **options).genes.set_index("gene")
            calls.loc[held_out, f"{vote} vote"] = genes.loc[held_out, "class"]
        for penalty in (1, 10, 100):
            svm = SVC(C=penalty).fit(values[train], known)
            calls.loc[held_out, f"radial SVM at C = {penalty}"] = svm.predict(values[test])
    return sum((calls == name).ne(labels == name, axis=0).sum() for name in CLASSES)


def _hidden_halves(matrix, labels):
    splits = [hide_half(matrix, labels, seed, permutations=1000) for seed in range(20)]
    for name in CLASSES:
        runs = pd.DataFrame(split.loc[name] for split in splits)
        means, about = runs.mean(), f"eisen_brown, half of {name} hidden"
        yield Check(f"{about}: recall", means["recall"], least=LEAST_RECALL[name])
        yield Check(f"{about}: finds", means["assigned"], most=MOST_ASSIGNED[name])
        shown = {"finds without the label": means["unlabelled"], "fp_u": means["fp_u"]}
        least = means["unlabelled"] - LABEL_SLACK
        yield Check(f"{about}: fp_rate", means["fp_rate"], least=least, rivals=shown)
        holds = runs["fp_rate"] >= runs["unlabelled"] - LABEL_SLACK
        yield Check(f"{about}: share of splits in which it holds", holds.mean())


def _random_markers(name, matrix):
    """Forty genes at random, as one class or as four."""
    runs = []
    for seed in range(20):
        genes = np.random.default_rng([seed, 1]).choice(matrix.genes.index, 40, replace=False)
        markers = pd.Series(np.resize([*"abcd"[: 1 + 3 * (seed % 2)]], 40), genes, name="class")
        classes = gxjax.classify(matrix, markers=markers, permutations=1000).classes
        runs.append(classes[["assigned", "withheld"]].sum())
    runs = pd.DataFrame(runs)
    rivals = {"with no test of recovery": (runs.sum(axis=1) > 0).mean()}
    share = (runs["assigned"] > 0).mean()
    name = f"{name}: share of random marker sets with any find"
    yield Check(name, share, most=0.05, rivals=rivals)


def _tumours():
    """Half of three hallmark sets are markers. The sets are far from complete."""
    lines = (DATA / "armstrong" / "hallmarks.gmt").read_text().splitlines()
    sets = {line.split("\t")[0].removeprefix("HALLMARK_"): line.split("\t")[2:] for line in lines}
    pairs = pd.concat([pd.Series(name, sets[name], name="class") for name in HALLMARKS])
    for study in ("crc_gse24550", "nutt_glioma"):
        matrix = _expression(study)
        labels = pairs[~pairs.index.duplicated(keep=False) & pairs.index.isin(matrix.genes.index)]
        figures = []
        for vote in ("weighted", "plain"):
            table = hide_half(matrix, labels, 0, vote=vote, permutations=1000)
            finds, right = table["assigned"].sum(), table["right"].sum()
            rate = (table["fp_rate"] * table["assigned"]).sum() / finds
            figures.append((right, 1 - right / finds, rate))
        names = "hidden members found", "share of finds outside the set", "fp_rate"
        for name, ours, plain in zip(names, *figures, strict=True):
            yield Check(f"{study}, hallmarks: {name}", ours, rivals={PLAIN: plain}, held_out=True)


def _finds(result):
    return result.genes.set_index("gene").query("status == 'assigned'")["class"]


def _column(path, name):
    return pd.read_csv(path, sep="\t", index_col="gene")[name]


def _expression(study, **options):
    return gxjax.read(DATA / study / "expression.tsv.gz", **options)
