"""The power of the default test beside the moderated test, on genes spiked into real tumours.

Each run draws 12 tumours and gives 200 genes an effect for each unit of the tested term: three
times the typical gene's standard deviation. A weak effect is 2.5 times the gene's own, which leaves
most genes at the edge of detection in the hardest designs. Calls are made at an FDR of 5%.
"""

import jax
import numpy as np

import gxjax
from benchmarks.validation.real_studies import DATA, Check
from gxjax.methods import differential_test

HELD_OUT = {"nki295": False, "crc_gse16125": False, "crc_gse24550": True, "nutt_glioma": True}
N_GENES, N_SPIKED, N_RUNS, PERMUTATIONS = 4900, 200, 20, 250
FAR, NOISY, WEAK = "a covariate with one far value", "6 v 6, one noisy array", ", weak effects"
FIRST_GROUP = {"6 v 6": 6, "3 v 9": 3, "2 v 10": 2, FAR: 0, NOISY: 6}
FIRST_GROUP |= {"3 v 9" + WEAK: 3, FAR + WEAK: 0}
N_NULL_RUNS = 100


def spiked(tumours, case, random, n_genes):
    """The noisy array is the first, and gets noise of four times a typical gene's SD."""
    chosen = tumours[random.permutation(len(tumours))[:n_genes]]
    y, sd = chosen[:, random.permutation(chosen.shape[1])[:12]], chosen.std(1)
    term = (np.arange(12) >= FIRST_GROUP[case]).astype(float)
    if case.startswith(FAR):
        term = np.r_[2, random.normal(0, 0.3, 11)]
    effect = 2.5 * sd[:N_SPIKED] if case.endswith(WEAK) else 3 * np.median(sd)
    y[:N_SPIKED] += np.outer(effect * random.choice([-1, 1], N_SPIKED), term)
    if case == NOISY:
        y[:, 0] += random.normal(0, 4 * np.median(sd), n_genes)
    return y, np.column_stack([np.ones(12), term])


def outcome(y, design, seed, **options):
    """The true finds, the false share of the calls, and whether the first sample alone is named."""
    with jax.enable_x64():
        test = differential_test(
            y, design, jax.random.key(seed), n_permutations=PERMUTATIONS, has_gaps=False, **options
        )
    called = np.asarray(test.q) <= 0.05
    named = np.flatnonzero(np.asarray(test.robust.noise) > 1).tolist() if test.robust else []
    false_share = called[N_SPIKED:].sum() / max(called.sum(), 1)
    return called[:N_SPIKED].sum(), false_share, named == [0], bool(named)


def checks(quick):
    n_runs, n_genes = (2, 400) if quick else (N_RUNS, N_GENES)
    for name, held_out in list(HELD_OUT.items())[: 1 if quick else None]:
        tumours = gxjax.read(DATA / name / "expression.tsv.gz").to_numpy()
        for case in [NOISY] if quick else FIRST_GROUP:
            runs = [spiked(tumours, case, np.random.default_rng(i), n_genes) for i in range(n_runs)]

            def mean(runs=runs, **options):
                return np.mean([outcome(*run, i, **options) for i, run in enumerate(runs)], 0)

            def check(what, value, rivals, where=f"{name}, {case}", held_out=held_out, **bounds):
                return Check(f"{where}: {what}", value, rivals=rivals, held_out=held_out, **bounds)

            ours, theirs = mean(), mean(inference="moderated")
            rivals, least = (
                {"moderated": theirs[0]},
                None if case.endswith(WEAK) else 0.85 * theirs[0],
            )
            if case == NOISY:
                without = mean(inference="moderated", present=np.arange(12) > 0)[0]
                rivals, least = rivals | {"moderated without that array": without}, theirs[0] + 1
            yield check("true finds", ours[0], rivals, least=least)
            yield check(
                "false share", ours[1], {"moderated": theirs[1]}, most=max(theirs[1], 0.05) + 0.02
            )
            if case == NOISY:
                yield check("runs that name that array alone", ours[2], {}, least=0.9)
            elif case == "6 v 6":
                yield check("runs that name any array", ours[3], {})
        yield from _null_checks(name, tumours, held_out, 2 if quick else N_NULL_RUNS, n_genes)


def _null_checks(name, tumours, held_out, n_runs, n_genes):
    """With nothing spiked, 5% of runs may make a call. The bound adds two standard errors."""
    design = np.column_stack([np.ones(12), np.arange(12) >= 2])

    def calls(seed, **options):
        random, key = np.random.default_rng(seed), jax.random.key(seed)
        y = tumours[random.permutation(len(tumours))[:n_genes]]
        y = y[:, random.permutation(y.shape[1])[:12]]
        with jax.enable_x64():
            test = differential_test(
                y, design, key, n_permutations=PERMUTATIONS, has_gaps=False, **options
            )
        return (np.asarray(test.p_fwer) <= 0.05).any()

    ours = np.mean([calls(seed) for seed in range(n_runs)])
    theirs = np.mean([calls(seed, inference="moderated") for seed in range(n_runs)])
    what = f"{name}, 2 v 10, nothing spiked: runs with a family-wise call"
    most = 0.05 + 2 * (0.05 * 0.95 / n_runs) ** 0.5
    yield Check(what, ours, most=most, rivals={"moderated": theirs}, held_out=held_out)
