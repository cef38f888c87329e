"""Relating clusters to clinical variables, by correlation ratios against shuffled labels."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from gxjax.analyses.clinical import ClinicalVariable
from gxjax.analyses.cluster.agreement import Labels
from gxjax.data.values import Values
from gxjax.engine import Engine
from gxjax.engine.progress import tracked
from gxjax.methods.cluster.ratios import squared_ratios
from gxjax.numerics.precision import matmul
from gxjax.preparation.subjects import shuffles_of

_SHUFFLES_KEPT = 39  # the largest of so many is a 97.5% point
_MOST_AT_ONCE = 1024
_TIE = 1e-9


def relate(
    rows: Values,
    labels: Labels,
    samples: NDArray[np.object_],
    variables: list[ClinicalVariable],
    subjects: dict[str, pd.Series],
    n_shuffles: int,
    seed: int,
    engine: Engine,
) -> tuple[pd.DataFrame, list[NDArray[np.float64]]]:
    """Test each cluster of `rows`, whose columns are the `samples`, against each variable.

    A variable that has `subjects`, by sample id, is shuffled subject by subject.
    Also gives, for each variable, every row's ratio: as observed, and then under a few shuffles.
    """
    tables, ratios, sizes = [], [], np.bincount(labels)
    for variable in variables:
        codes = variable.codes.loc[samples].to_numpy(np.int8)
        owners = subjects[variable.name].loc[samples] if variable.name in subjects else None
        by_name = np.argsort(samples, kind="stable")
        shuffles = _Shuffles(codes, len(variable.levels), by_name, owners, seed)
        sums, first = _sum_ratios(rows, labels, shuffles, n_shuffles, engine)
        filled = np.flatnonzero(sizes)
        table = _tested(sums[filled] / sizes[filled, None])
        table.insert(0, "variable", variable.name)
        table.insert(1, "cluster", filled + 1)
        tables.append(table)
        ratios.append(np.sqrt(first))
    table = pd.concat(tables, ignore_index=True)
    # Variables are known for different samples, so they cannot share their shuffles.
    table["p_adjusted"] = (table["p_adjusted"] * len(variables)).clip(upper=1)
    return table, ratios


def sorted_ratios(
    ratios: NDArray[np.float64], labels: Labels, genes: NDArray[np.object_]
) -> pd.DataFrame:
    """The paper's Figure 5: each cluster's ratios in falling order, beside the shuffled ones."""
    parts = []
    for cluster in np.unique(labels):
        ours = ratios[labels == cluster]
        order = np.argsort(-ours[:, 0].round(12), kind="stable")
        shuffled = -np.sort(-ours[:, 1:], axis=0)
        part = {
            "cluster": cluster + 1,
            "rank": np.arange(1, len(ours) + 1),
            "gene": genes[labels == cluster][order],
            "ratio": ours[order, 0],
            "shuffled_median": np.median(shuffled, axis=1),
            "shuffled_most": shuffled.max(1),
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts)


class _Shuffles:
    """The observed codes and then shuffles of them, the same however many are taken at a time."""

    def __init__(
        self,
        codes: NDArray[np.int8],
        n_classes: int,
        by_name: NDArray[np.intp],
        subjects: pd.Series | None,
        seed: int,
    ) -> None:
        self.n_classes = n_classes
        self._codes, self._labelled = codes, by_name[codes[by_name] >= 0]
        self._subjects = None if subjects is None else subjects.to_numpy()[self._labelled]
        self._random, self._n_taken = np.random.default_rng(seed), 0

    def take(self, count: int) -> NDArray[np.int8]:
        codes = np.tile(self._codes, (count, 1))
        shuffled = codes[0 if self._n_taken else 1 :]
        known = self._codes[self._labelled]
        shuffled[:, self._labelled] = shuffles_of(
            known, self._subjects, len(shuffled), self._random
        )
        self._n_taken += count
        return codes


def _sum_ratios(
    rows: Values, labels: Labels, shuffles: _Shuffles, n_shuffles: int, engine: Engine
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Clusters × labellings, with the observed one first; and the first few for every row."""
    n_rows, n_samples = rows.shape
    held = 8 * n_samples * shuffles.n_classes
    most = min(_MOST_AT_ONCE, 1 << n_shuffles.bit_length())
    width = int(np.clip(engine.memory // (8 * engine.workers * held), 1, most))
    blocks = engine.holding(engine.workers * held * width).blocks(
        rows,
        np.eye(labels.max() + 1, dtype=bool)[labels],
        work_per_row=16 * (n_samples + width * shuffles.n_classes),
        most_rows=min(2 * n_rows, 2**16 if engine.on_gpu else 512),
        reused=True,
    )
    n_kept, sums, first = min(n_shuffles, _SHUFFLES_KEPT) + 1, [], []
    each, summed = (functools.partial(f, n_classes=shuffles.n_classes) for f in (_each, _summed))
    firsts = range(0, n_shuffles + 1, width)
    for done in tracked(firsts, len(firsts), "Shuffling", warm_up=1):
        codes = shuffles.take(width)
        sums.append(engine.fold(summed, _add, blocks, codes, label="Shuffling"))
        if done < n_kept:
            first.append(engine.map(each, blocks, codes[:n_kept], label="Shuffling"))
    return np.hstack(sums)[:, : n_shuffles + 1], np.hstack(first)[:, :n_kept]


def _tested(means: NDArray[np.float64]) -> pd.DataFrame:
    """From each cluster's mean squared ratios, by Westfall and Young's step-down over clusters."""
    ratios = np.sqrt(means)
    # The observed labelling is standardised with the shuffled ones, so all stay exchangeable.
    z = (ratios - ratios.mean(1, keepdims=True)) / ratios.std(1, keepdims=True).clip(1e-6)
    order = np.argsort(z[:, 0], kind="stable")
    largest_below = np.maximum.accumulate(z[order], axis=0)
    adjusted = np.empty(len(z))
    stepwise = (largest_below >= z[order, :1] - _TIE).mean(1)
    adjusted[order] = np.maximum.accumulate(stepwise[::-1])[::-1]
    return pd.DataFrame(
        {
            "ratio": ratios[:, 0],
            "shuffled": ratios[:, 1:].mean(1),
            "z": z[:, 0],
            "p": (z >= z[:, :1] - _TIE).mean(1),
            "p_adjusted": adjusted,
        }
    )


_add = jax.jit(jnp.add)


@functools.partial(jax.jit, static_argnames="n_classes")
def _each(
    rows: Float[Array, "genes samples"], _: Array, codes: Int[Array, "b samples"], n_classes: int
) -> Float[Array, "genes b"]:
    return squared_ratios(rows, codes, n_classes)


@functools.partial(jax.jit, static_argnames="n_classes")
def _summed(
    rows: Float[Array, "genes samples"],
    members: Array,
    codes: Int[Array, "b samples"],
    n_classes: int,
) -> Float[Array, "clusters b"]:
    return matmul(members.T.astype(rows.dtype), squared_ratios(rows, codes, n_classes))
