"""Error rates, from markers that were classified without their own gene, and from decoys.

Tuning chooses among the settings of a grid by those rates.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32, PRNGKeyArray

from gxjax.methods.classify.vote import NO_CLASS
from gxjax.numerics.precision import matmul

# Over all the classes sought. Markers that resemble each other by chance are found again together,
# so random markers pass up to twice as often.
RECOVERY_LEVEL = 0.01
_PASSES, _RESAMPLES = 40, 400
_ONE_SIDED_5_PERCENT = 1.645
# Wider than the range of any value that `_ordered` sorts within a class.
_SPACING = 4

ByClass = Float[Array, " classes"]


class ClassRates(eqx.Module):
    """What each class found, and how far to trust it. Each field has an entry for each class.

    Attributes:
        assigned: The number of unlabelled profiles given the class.
        sensitivity: The share of its markers that are found again when left out.
        fp_cv: Of the markers given the class, the share that belong to another.
        fp_rate: The estimated share of its finds that are false; NaN with no finds.
        fp_u: The paper's estimate of that share.
        sensitivity_se: The standard error of `sensitivity`, with genes as the units.
        fp_cv_se: That of `fp_cv`.
        fp_rate_se: That of `fp_rate`.
        fp_u_se: That of `fp_u`.
        decoys: The number of finds that noise alone would give.
        fringe: The share of finds that lie further from the markers than members do.
        recovery_p: The chance that as many markers of no class would be found again.
        withheld: The finds that were withheld, because `recovery_p` is too large.
    """

    assigned: Int32[Array, " classes"]
    sensitivity: ByClass
    fp_cv: ByClass
    fp_rate: ByClass
    fp_u: ByClass
    sensitivity_se: ByClass
    fp_cv_se: ByClass
    fp_rate_se: ByClass
    fp_u_se: ByClass
    decoys: ByClass
    fringe: ByClass
    recovery_p: ByClass
    withheld: Int32[Array, " classes"]


class Calls(NamedTuple):
    """For each profile, its class or a negative number, and its best correlation with a marker."""

    classes: Int32[Array, "*genes"]
    r_max: Float[Array, "*genes"]


class MarkerCounts(NamedTuple):
    """Numbers of probes, for each marker gene and each class (or each setting of a grid).

    `own` probes are the class's markers, and those `voting` change enough to vote. Those
    `recovered` were given the class; so were the `intruders`, which are markers of other classes.
    """

    own: Float[Array, "genes classes"]
    voting: Float[Array, "genes classes"]
    recovered: Float[Array, "genes classes"]
    intruders: Float[Array, "genes classes"]


class FindCounts(NamedTuple):
    """Each class's finds, and three measures of the false ones among them.

    `by_chance` is the paper's P₀N₀, of which the class is charged `chance_passes`. `fringe` is a
    share of the finds. It and `decoys` are NaN as published.
    """

    assigned: ByClass
    by_chance: ByClass
    chance_passes: ByClass
    decoys: ByClass
    fringe: ByClass
    fringe_variance: ByClass
    recovery_p: ByClass

    @property
    def false(self) -> ByClass:
        rest = jnp.maximum(self.assigned - self.chance_passes, 0)
        return jnp.fmax(self.decoys, self.chance_passes + _or_zero(self.fringe) * rest)

    @property
    def variance(self) -> ByClass:
        """Of the true count about `false`. Decoys are counted with an error like its own."""
        counting = jnp.fmax(self.chance_passes, 2 * self.decoys)
        return counting + _or_zero(self.fringe_variance) * self.assigned**2


class Optimism(NamedTuple):
    """What tuning takes from a class's sensitivity and adds to its FP_cv.

    `recovery_p` allows for the choice too, and is NaN for a class that was not tuned.
    """

    sensitivity: Float[Array, " #classes"]
    fp_cv: Float[Array, " #classes"]
    recovery_p: Float[Array, " #classes"]


class TuningRates(NamedTuple):
    """The tuned class's raw rates at each setting, and which setting was `chosen`."""

    assigned: Int32[Array, " settings"]
    sensitivity: Float[Array, " settings"]
    fp_cv: Float[Array, " settings"]
    fp_u: Float[Array, " settings"]
    fp_rate: Float[Array, " settings"]
    chosen: Bool[Array, " settings"]


def first_probes(genes: Any) -> Any:
    """For each entry of a NumPy or JAX array of `genes`, the place of the first that equals it."""
    xp = genes.__array_namespace__()
    order = xp.argsort(genes, stable=True)
    return order[xp.searchsorted(genes[order], genes)].astype(xp.int32)


def count_markers(
    classes: Int32[Array, " markers"],
    first_probe: Int32[Array, " markers"],
    voting: Bool[Array, " markers"],
    calls: Int32[Array, " markers"],
    codes: Float[Array, " classes"],
) -> MarkerCounts:
    """Tally the left-out markers' `calls` by gene, for the classes numbered `codes`."""
    own, given = (part[:, None].astype(codes.dtype) == codes[None] for part in (classes, calls))
    probes = jnp.stack([own, own & voting[:, None], own & given, ~own & given], axis=1)
    totals = jnp.zeros(probes.shape, codes.dtype).at[first_probe].add(probes.astype(codes.dtype))
    return MarkerCounts._make(jnp.unstack(totals, axis=1))


def count_decoys(finds: Calls, decoys: Calls, assigned: ByClass) -> ByClass:
    """Estimate the false finds of each class from `decoys`, which are profiles × copies.

    A true member's decoy keeps some of its shape, and says nothing about noise. So the decoys
    of a class's finds count only as far as those finds are false, which is solved by iteration.
    """
    n_classes, count = len(assigned), assigned.astype(jnp.int32)
    ordered, first = jnp.sort(_ordered(*finds)), jnp.cumsum(count) - count
    median = (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) / 2
    target = jnp.where(decoys.classes >= 0, decoys.classes, n_classes)
    far = (count > 0)[target] & (_ordered(*decoys) < median[target])
    source = jnp.where(finds.classes >= 0, finds.classes, n_classes)[:, None]
    landed = jnp.zeros((n_classes + 1, 2, n_classes), assigned.dtype)
    landed = landed.at[source, far.astype(jnp.int32), target].add(1 / far.shape[1], mode="drop")

    def update(_: Array, false: Array) -> Array:
        weights = jnp.append(jnp.minimum(false / assigned.clip(1), 1), 1)
        near, far = (weights[:, None, None] * landed).sum(0)
        # Decoys fill gaps that real genes leave empty, but only half the finds are that far out.
        return near + jnp.minimum(far, assigned / 2)

    return lax.fori_loop(0, _PASSES, update, assigned)


def fringe_share(
    finds: Int32[Array, " genes"],
    recovered: Int32[Array, " markers"],
    closeness: Float[Array, "2 genes"],
    marker_closeness: Float[Array, "2 markers"],
    n_genes: ByClass,
) -> tuple[ByClass, ByClass]:
    """Estimate the share of each class's finds that are unlike its members, and its variance.

    True finds come as close to a marker as the `recovered` markers (of `n_genes` genes) come to
    another, so on average each beats half of them. Genes that are regulated with a class without
    being in it lie further out, where they beat few, and no decoy imitates them. Of the two
    measures of `closeness`, between −1 and 1, the first decides whether a rank-sum test finds any
    fringe, and the one that shows less gives the share.
    """
    n_classes, dtype = len(n_genes), n_genes.dtype
    n_finds, n_recovered = (tally(part, n_classes, dtype) for part in (finds, recovered))
    of_earlier_classes = jnp.cumsum(n_recovered) - n_recovered

    def share(own: Array, of_markers: Array) -> ByClass:
        below = jnp.searchsorted(jnp.sort(_ordered(recovered, of_markers)), _ordered(finds, own))
        beaten = tally(finds, n_classes, dtype, below) / n_finds - of_earlier_classes
        return 1 - 2 * beaten / n_recovered

    shares = jax.vmap(share)(closeness, marker_closeness)
    variance = (1 / n_finds + 1 / n_genes) / 3
    fringe = shares.min(0)
    found = (shares[0] >= _ONE_SIDED_5_PERCENT * jnp.sqrt(variance)) & (fringe > 0)
    found &= (n_finds > 0) & (n_genes > 0)
    return jnp.where(found, fringe, 0), jnp.where(found, variance * (1 - fringe), 0)


def recovery_pvalues(
    markers: MarkerCounts, assigned: ByClass, n_blanks: Array, n_unlabelled: Array
) -> ByClass:
    """Test whether each class's marker genes get the class more often than other genes do.

    The binomial test sets the voters beside the `n_blanks` of their level. A class can fill so
    much of a level that any voters would be found again. So if most are, the smaller p counts of
    that test and one that sets all the markers beside all the `n_unlabelled` genes.
    """
    dtype = assigned.dtype
    n_genes = (jnp.stack([markers.voting, markers.own], axis=1) > 0).sum(0, dtype=dtype)[None]
    found = jnp.round(_or_zero(markers.recovered / markers.voting).sum(0))
    others = jnp.stack([n_blanks, n_unlabelled.astype(dtype)])
    chance = (assigned[None, None] + 1) / (others[None, :, None] + 2)
    counts = jnp.arange(1, len(markers.own) + 1, dtype=dtype)[:, None, None]
    odds = (n_genes - counts + 1).clip(0) / counts * chance / (1 - chance)
    terms = jnp.exp(n_genes * jnp.log1p(-chance) + jnp.cumsum(jnp.log(odds), 0))
    tails = jnp.where(counts >= found[None, None], terms, 0).sum(0).clip(max=1)
    return jnp.where(found > 0, jnp.where(2 * found > n_genes[0, 0], tails.min(0), tails[0]), 1)


def class_rates(
    markers: MarkerCounts, finds: FindCounts, optimism: Optimism, most_p: ByClass
) -> ClassRates:
    """Work out the rates at one setting. A `recovery_p` above `most_p` withholds the finds."""
    own, _, recovered, intruders = markers
    sensitivity, fp_cv = _cross_validated(*(part.sum(0) for part in (own, recovered, intruders)))
    sensitivity = (sensitivity - optimism.sensitivity).clip(0, 1)
    fp_cv = (fp_cv + optimism.fp_cv).clip(0, 1)
    fp_cv_se = _share_se(intruders, recovered + intruders)
    recovery_p = jnp.where(jnp.isnan(optimism.recovery_p), finds.recovery_p, optimism.recovery_p)
    assigned = jnp.where(recovery_p <= most_p, finds.assigned, 0)

    def with_fp_cv(count_variance: ByClass) -> ByClass:
        variance = _or_zero(fp_cv_se) ** 2 + _share(count_variance, assigned**2)
        return jnp.minimum(jnp.sqrt(variance), 0.5)

    return ClassRates(
        assigned=assigned.astype(jnp.int32),
        sensitivity=sensitivity,
        fp_cv=fp_cv,
        fp_rate=_false_share(fp_cv, finds.false, assigned),
        fp_u=_false_share(fp_cv, finds.by_chance, assigned),
        sensitivity_se=_share_se(recovered, own),
        fp_cv_se=fp_cv_se,
        fp_rate_se=with_fp_cv(finds.variance),
        fp_u_se=with_fp_cv(finds.by_chance),
        decoys=finds.decoys,
        fringe=finds.fringe,
        recovery_p=recovery_p,
        withheld=(finds.assigned - assigned).astype(jnp.int32),
    )


def pooled_false_share(rates: ClassRates, sought: Bool[Array, " classes"]) -> Float[Array, ""]:
    """The estimated false share of the finds of all the classes `sought`; NaN with no finds."""
    assigned = jnp.where(sought, rates.assigned, 0).astype(rates.fp_rate.dtype)
    return _share((assigned * _or_zero(rates.fp_rate)).sum(), assigned.sum())


def choose_setting(
    key: PRNGKeyArray,
    markers: MarkerCounts,
    finds: FindCounts,
    target: Float[Array, ""],
    given: Int32[Array, ""],
) -> tuple[TuningRates, Optimism]:
    """Choose the most sensitive setting that meets a `target`, or else the one that comes closest.

    The counts are one class's, at each setting. The best of many owes something to luck with the
    markers, so the choice is repeated on resampled marker genes, and each time judged on the genes
    that the resample left out. Recovery is judged at the setting that was `given`, or else at the
    chosen one with Bonferroni's correction.
    """
    draws = jax.random.poisson(key, 1.0, (len(markers.own), 1 + _RESAMPLES), jnp.int32)
    weights = draws.T.at[0].set(1)

    def rates(weights: Array) -> tuple[Array, Array]:
        parts = markers.own, markers.recovered, markers.intruders
        return _cross_validated(*(matmul(weights.astype(part.dtype), part) for part in parts))

    (sensitivity, fp_cv), unseen = rates(weights), rates(weights == 0)
    fp_rate = _false_share(fp_cv, finds.false[None], finds.assigned[None])
    cost = jnp.where(jnp.isnan(fp_rate), 2, fp_rate)
    candidates = jnp.ones(cost.shape, bool)
    for criterion in (jnp.maximum(cost, target), -_or_zero(sensitivity), cost):
        criterion = jnp.where(candidates, criterion, jnp.inf)
        candidates = criterion == criterion.min(1, keepdims=True)
    best = candidates.argmax(1)

    def luck(rate: Array, unseen: Array) -> Array:
        gain = _or_zero(rate[0, best[0]]) - unseen[jnp.arange(len(best)), best]
        return _or_zero(jnp.nanmean(gain)).clip(0)

    n_settings = len(finds.assigned)
    recovery_p = 2 * jnp.minimum(finds.recovery_p[given], n_settings * finds.recovery_p[best[0]])
    table = TuningRates(
        assigned=finds.assigned.astype(jnp.int32),
        sensitivity=sensitivity[0],
        fp_cv=fp_cv[0],
        fp_u=_false_share(fp_cv[0], finds.by_chance, finds.assigned),
        fp_rate=fp_rate[0],
        chosen=jnp.arange(n_settings) == best[0],
    )
    lucks = luck(sensitivity, unseen[0]), luck(-fp_cv, -unseen[1])
    return table, Optimism(*lucks, jnp.minimum(recovery_p, 1))


def tally(
    classes: Int32[Array, " n"], n_classes: int, dtype: jnp.dtype, weights: Array | int = 1
) -> ByClass:
    """Count the members of each class, or add up their `weights`. Negative classes are skipped."""
    places = jnp.where(classes > NO_CLASS, classes, n_classes)
    return jnp.zeros(n_classes, dtype).at[places].add(jnp.asarray(weights, dtype), mode="drop")


def _ordered(classes: Array, values: Array) -> Array:
    """Keys that sort by class, then by a value between −1 and 1, with no class last."""
    return jnp.where(classes >= 0, _SPACING * classes.astype(values.dtype) + values, jnp.inf)


def _cross_validated(own: Array, recovered: Array, intruders: Array) -> tuple[Array, Array]:
    """The sensitivity and FP_cv."""
    return _share(recovered, own), _share(intruders, recovered + intruders)


def _false_share(fp_cv: Array, false: Array, assigned: Array) -> Array:
    """NaN where nothing is assigned. An `fp_cv` that no marker informs counts as 0."""
    return jnp.minimum(1, _or_zero(fp_cv) + _share(false, assigned))


def _share(part: Array, whole: Array) -> Array:
    return jnp.where(whole > 0, part / whole, jnp.nan)


def _or_zero(values: Array) -> Array:
    return jnp.where(jnp.isnan(values), 0, values)


def _share_se(
    parts: Float[Array, "genes classes"], wholes: Float[Array, "genes classes"]
) -> ByClass:
    """The standard error of Σ parts / Σ wholes, with genes as the independent units.

    It is never less than a binomial's with Jeffreys' half count, so 0 of 10 is not certain.
    """
    n_genes, total = (wholes > 0).sum(0, dtype=wholes.dtype), wholes.sum(0)
    rate = _share(parts.sum(0), total)
    tempered = (rate * n_genes + 0.5) / (n_genes + 1)
    by_gene = jnp.square(parts - rate[None] * wholes).sum(0) / total**2
    return jnp.sqrt(jnp.maximum(by_gene, tempered * (1 - tempered) / (n_genes + 1)))
