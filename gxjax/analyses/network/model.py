"""Which inputs a regression has, and how their weights become edges."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.profiles import Profiles
from gxjax.data.gene_lists import read_gene_list
from gxjax.errors import InputError
from gxjax.options.network import NetworkOptions
from gxjax.preparation.regression import Adjustment, Scaled, standardised, unexplained
from gxjax.preparation.scale import Block

Sparse = Any  # a scipy.sparse.csr_array, whose operators have no annotations

_KNOTS = (0.3, 0.7)


class Problem(NamedTuple):
    """`own` is each target's unpenalised past, or zeros."""

    x: Scaled
    y: Scaled
    own: Block


@dataclass(frozen=True)
class Model:
    """Input i is the source `source[i]`, clipped to lie between `low[i]` and `high[i]`.

    Sources that are equal up to sign and scale are twins. They have one input between them, that
    of the first, which `twins` names for each. The unclipped inputs come first.
    """

    profiles: Profiles
    as_published: bool
    own_is_free: bool
    source: NDArray[np.intp]
    low: Block
    high: Block
    twins: pd.DataFrame

    @functools.cached_property
    def problem(self) -> Problem:
        return self.posed(self.profiles.sources())

    @property
    def regulator(self) -> NDArray[np.intp]:
        """For each input, the place of the unclipped input with its source."""
        return np.unique(self.source, return_inverse=True)[1]

    @functools.cached_property
    def first_twin(self) -> NDArray[np.intp]:
        """For each source, the one whose inputs stand for it, or −1."""
        n_sources = self.profiles.n_genes + len(self.profiles.shared)
        return self.twins["first"].reindex(range(n_sources), fill_value=-1).to_numpy()

    def inputs(self, sources: Block) -> Block:
        before = sources[np.ix_(self.source, self.profiles.transitions.before)]
        return before.clip(self.low[:, None], self.high[:, None], out=before)

    def posed(self, sources: Block, counts: Block | None = None) -> Problem:
        """`counts` says how often each transition counts."""
        genes, before = sources[: self.profiles.n_genes], self.profiles.transitions.before
        adjustment = self.adjustment(counts)
        x, y = self.inputs(sources), genes[:, before + 1]
        if self.as_published:
            x, y = (Scaled(part * adjustment.root_counts, np.ones(len(part))) for part in (x, y))
            return Problem(x, y, np.zeros_like(y.rows))
        own = np.zeros_like(y)
        if self.own_is_free:
            own = standardised(adjustment.removed_from(genes[:, before])).rows
        y = unexplained(adjustment.removed_from(y), own)
        return Problem(standardised(adjustment.removed_from(x)), standardised(y), own)

    def adjustment(self, counts: Block | None = None) -> Adjustment:
        shared = self.profiles.shared[:, self.profiles.transitions.before]
        return Adjustment.of(shared, np.ones(shared.shape[1]) if counts is None else counts)

    def saturating(self) -> "Model":
        """Each regulator also enters with its low values raised, and with its high ones lowered."""
        floor, ceiling = np.quantile(self.inputs(self.profiles.sources()), _KNOTS, axis=1)
        low, high = np.r_[self.low, floor, self.low], np.r_[self.high, self.high, ceiling]
        return replace(self, source=np.tile(self.source, 3), low=low, high=high)

    def slopes(self, weights: Sparse) -> Sparse:
        """Targets × sources: the least-squares slope of each regulator's whole effect, as scaled.

        Every twin gets all of it. Only the published model counts a gene's own past as an edge.
        """
        links = (weights @ self._to_sources).tocoo()
        kept = self.as_published | (self.first_twin[links.row] != self.first_twin[links.col])
        return sparse.csr_array((links.data[kept], (links.row[kept], links.col[kept])), links.shape)

    def in_own_units(self, slopes: Sparse) -> Sparse:
        """Twins share their weight equally."""
        share = self.twins["share"].reindex(range(slopes.shape[1]), fill_value=0).to_numpy()
        return sparse.diags_array(self.problem.y.scale) @ slopes @ sparse.diags_array(share)

    @functools.cached_property
    def _to_sources(self) -> Sparse:
        x, n_inputs = self.problem.x.rows, len(self.source)
        n_sources = len(self.first_twin)
        plain = x[self.regulator]
        along = np.einsum("ij,ij->i", x, plain) / np.einsum("ij,ij->i", plain, plain)
        to_first = sparse.csr_array((along, (range(n_inputs), self.source)), (n_inputs, n_sources))
        cells = (self.twins["first"], self.twins.index)
        to_twins = sparse.csr_array((self.twins["sign"], cells), (n_sources, n_sources))
        return (to_first @ to_twins)[:, :-1]  # the bias is fitted, but it is no edge


def listed_regulators(
    profiles: Profiles, options: NetworkOptions
) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """The genes that may regulate, and notes on how their list was matched."""
    if options.regulators is None:
        return np.arange(profiles.n_genes), ()
    genes = profiles.study.matrix.genes
    sheet = read_gene_list(options.regulators, genes, "regulator")
    listed = sheet.lists(genes.index)[profiles.rows]
    if not listed.any():
        raise InputError("Every gene of --regulators is constant or was left out. List others.")
    return np.flatnonzero(listed), sheet.notes


def linear_model(
    profiles: Profiles, regulators: NDArray[np.intp], options: NetworkOptions
) -> Model:
    """As published, the treatments and the bias are inputs like any gene."""
    others = profiles.n_genes + np.arange(len(profiles.shared))
    source = np.r_[regulators, others] if options.as_published else regulators
    own_is_free, wide = options.method == "lasso", np.full(len(source), np.inf)
    model = Model(profiles, options.as_published, own_is_free, source, -wide, wide, pd.DataFrame())
    twins = _twins(model.problem.x, source)
    first = np.unique(twins["first"])
    wide = wide[: len(first)]
    return replace(model, source=first, low=-wide, high=wide, twins=twins)


def _twins(inputs: Scaled, source: NDArray[np.intp]) -> pd.DataFrame:
    """For each source that varies: its first twin, its sign beside that one, and its share."""
    varies = inputs.rows.any(1)
    if not varies.any():
        raise InputError(
            "No regulator varies over the time courses, beyond what --treatment explains. "
            "Check --treatment and --regulators."
        )
    x, scale, source = inputs.rows[varies], inputs.scale[varies], source[varies]
    size = np.abs(x)
    sign = np.sign(x[np.arange(len(x)), (size > 1e-6 * size.max(1)[:, None]).argmax(1)])
    signature = np.round(x * (sign / size.max())[:, None], 10) + 0.0
    group = pd.factorize(np.array([row.tobytes() for row in signature], object))[0]
    first, count = np.unique(group, return_index=True)[1][group], np.bincount(group)[group]
    table = {"first": source[first], "sign": sign * sign[first], "share": 1 / (scale * count)}
    return pd.DataFrame(table | {"has_twin": count > 1}, index=source)
