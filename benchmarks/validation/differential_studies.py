"""Simulated and shuffled studies with known truth, for checking `differential`."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import gxjax
from gxjax.methods import differential_test, log_cpm, tmm
from gxjax.preparation.counts import expressed

DATA = Path(os.environ.get("GXJAX_TEST_DATA", "../shared/data"))
N_GENES = 2000


class Study(NamedTuple):
    values: np.ndarray
    sheet: pd.DataFrame
    changed: np.ndarray
    design: str = "~ group"
    scale: str = "log2"

    def analyse(self, **options):
        """The table of genes, in the order of the rows."""
        result = gxjax.differential(
            self.values,
            samples=self.sheet,
            design=self.design,
            test="group",
            scale=self.scale,
            no_report=True,
            **options,
        )
        return result.genes.set_index(result.genes["gene"].astype(int)).sort_index()

    def adjusted(self, seed, **options):
        """`p_fwer` and `q` from the pure function, padded so that most studies share a program."""
        terms = pd.get_dummies(self.sheet[self.sheet.columns[::-1]], drop_first=True)
        n_tested, n = terms.columns.str.startswith("group").sum(), len(terms)
        more = (0, (16 if n <= 16 else 50) - n)
        design = np.pad(np.column_stack([np.ones(n), terms]), [more, (0, 0)]).astype(float)
        if design.shape[1] > n_tested + 1:
            design = np.pad(design, [(0, 0), (9 - design.shape[1], 0)])
        y, present = np.pad(self.values, [(0, 0), more]), np.arange(len(design)) < n
        with jax.enable_x64():
            if self.scale == "linear":  # the command's generalised logarithm
                y = np.log2((y + np.hypot(y, 3 * np.median(y[y < 0]))) / 2)
            if self.scale == "counts":
                kept = expressed(self.values, self.values.sum(0), self.sheet.value_counts().min())
                options["library_sizes"] = sizes = np.asarray(tmm(y, kept).sizes)
                y = np.where(kept[:, None], log_cpm(y, sizes), np.nan)
            options |= {"n_tested": int(n_tested), "has_gaps": bool(np.isnan(self.values).any())}
            test = differential_test(y, design, jax.random.key(seed), present=present, **options)
            return np.array([test.p_fwer, test.q])


def groups(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def sheet_of(**columns):
    return pd.DataFrame({name: [f"{name}{i}" for i in codes] for name, codes in columns.items()})


def effects(random, share, one_way):
    """In standard deviations."""
    size = random.uniform(1, 3, N_GENES) * (1 if one_way else random.choice([-1, 1], N_GENES))
    return size * (np.arange(N_GENES) < share * N_GENES)


def gaussian(
    random, sizes, *, first_sd=1, share=0, one_way=False, batch=None, gaps=0, boost=1, ratio_sd=0
):
    """`batch` is "pairs", or "uneven" for a batch that holds most of the first group.

    `ratio_sd` spreads the genes' log ratios of the first group's variance to the others'.
    """
    group = groups(sizes)
    effect = effects(random, share, one_way) * boost
    noise = random.normal(size=(N_GENES, len(group))) * np.where(group == 0, first_sd, 1)
    if ratio_sd:
        noise *= np.exp(np.outer(random.normal(0, ratio_sd / 2, N_GENES), group == 0))
    noise += np.outer(effect, group == 1)
    columns = {"group": group}
    if batch:
        place = np.concatenate([np.arange(size) for size in sizes])
        uneven = ((place % 3 == 0) == (group == 0)).astype(int)
        columns["batch"] = place if batch == "pairs" else uneven
        noise += random.normal(0, 3, (N_GENES, len(group)))[:, columns["batch"]]
    sd = 0.3 * np.sqrt(5 / random.chisquare(5, (N_GENES, 1)))
    values = random.normal(8, 2, (N_GENES, 1)) + sd * noise
    values[random.random(values.shape) < gaps] = np.nan
    return Study(values, sheet_of(**columns), effect != 0, "~ " + " + ".join(columns))


def counts(random, sizes, *, share=0, one_way=False):
    """Negative binomial, with library sizes that vary threefold."""
    group, effect = groups(sizes), effects(random, share, one_way)
    mean = np.exp(random.normal(4.5, 1.6, (N_GENES, 1)))
    dispersion = (0.2 + mean**-0.5) ** 2 * 20 / random.chisquare(20, (N_GENES, 1))
    mean = mean * random.uniform(0.5, 1.5, len(group)) * 2 ** np.outer(0.6 * effect, group == 1)
    values = random.negative_binomial(1 / dispersion, 1 / (1 + dispersion * mean)).astype(float)
    return Study(values, sheet_of(group=group), effect != 0, scale="counts")


@functools.cache
def _golub():
    return gxjax.read(DATA / "golub/expression.tsv.gz", drop_genes="^AFFX|^hum_alu_at$").to_numpy()


def shuffled_golub(random, sizes, *, floored, gaps=0):
    """Random samples with random labels. `floored` is log2 of the values clipped to 100–16,000."""
    values = _golub()[:, random.permutation(38)[: sum(sizes)]]
    values = np.log2(values.clip(100, 16_000)) if floored else values
    values[random.random(values.shape) < gaps] = np.nan
    scale = "log2" if floored else "linear"
    return Study(values, sheet_of(group=groups(sizes)), np.zeros(len(values), bool), scale=scale)
