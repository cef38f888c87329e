"""The facts of `differential`, and its summary."""

import math
from dataclasses import dataclass, field
from typing import Literal

from gxjax.facts.common import Facts, ScaleStep, Tables, listed

_MOST_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class Resampling:
    """The resamples of one kind, which are all that there are if they are `complete`."""

    kind: Literal["relabellings", "shuffles", "sign changes"]
    count: int
    complete: bool

    def __str__(self) -> str:
        return f"{'all ' * self.complete}{self.count:,} {self.kind}"


@dataclass(frozen=True, kw_only=True)
class DifferentialFacts(Facts):
    """What was tested, and how.

    An effect that is the difference of two groups has their names as `compared`, the reference
    first. One that interacts with other variables is measured at their `baseline`. `removed` is
    what normalisation took from each sample. `noisy_samples` have so many times the variance of
    the rest of their group. The two tests that take the `larger p` of Welch's and the moderated t
    occur only in results of format version 1. Resamples that are `only_pooled` were too few for
    maxT.
    """

    effects: tuple[str, ...]
    compared: tuple[str, ...] = ()
    baseline: dict[str, str] = field(default_factory=dict)
    removed: Literal["an offset", "an offset and a scale"] | None = None
    too_few_genes: bool = False
    voom: bool = False
    test: Literal["asymptotic", "moderated", "Welch", "larger p", "Welch or larger p"]
    groups_weighted: bool = False
    noisy_samples: dict[str, float] = field(default_factory=dict)
    noisy_in_pairs: bool = False
    has_group_of_one: bool = False
    resampling: tuple[Resampling, ...] = ()
    only_pooled: bool = False
    too_few_shuffles: int | None = None

    @property
    def from_counts(self) -> bool:
        steps = ScaleStep.LOG_CPM, ScaleStep.LOG_AT_DEPTH
        return self.study is not None and self.study.scale.step in steps

    def findings(self, tables: Tables) -> list[str]:
        genes = tables["genes"]
        family_wise, at_fdr = ((genes[name] <= 0.05).sum() for name in ("p_fwer", "q"))
        return [
            f"Of {genes['p'].count():,} genes tested, {family_wise:,} differ at a "
            f"family-wise error of 5%, and {at_fdr:,} at an FDR of 5%."
        ]

    def method_notes(self, tables: Tables) -> list[str]:
        joint = "Effects, tested jointly" if len(self.effects) > 1 else "Effect"
        baseline = ", ".join(f"{name} = {level}" for name, level in self.baseline.items())
        return [
            f"{joint}: {'; '.join(self.effects)}.",
            *[f"Because of the interaction, the effect is at {baseline}."] * bool(baseline),
            f"Inference: {self._inference()}{', on voom weights' * self.voom}.",
            *[f"Noisy samples, given less weight: {self._noisy()}."] * bool(self.noisy_samples),
            *["Both samples of a noisy pair are named; one may be sound."] * self.noisy_in_pairs,
            *["A group of one is taken to vary as the others do."] * self.has_group_of_one,
            f"Normalisation of each sample: {self._normalisation()}.",
        ]

    def _inference(self) -> str:
        joint = len(self.effects) > 1
        if self.test == "asymptotic":
            kind = "Wald" if joint else "Z"
            return f"asymptotic {kind} test, which calls too many genes in small groups"
        kind = "Welch" if self.test != "moderated" else "F" if joint else "t"
        if self.resampling:
            use = "a null pooled over genes from" if self.only_pooled else "step-down maxT on"
            return f"moderated {kind} test with Holm, and {use} {listed(self.resampling)}"
        too_few = f"; {self.too_few_shuffles} relabellings are too few to permute"
        return f"moderated {kind} test with Holm" + too_few * (self.too_few_shuffles is not None)

    def _noisy(self) -> str:
        named = [
            f"{name!r} ({math.sqrt(ratio):.1f} times its group's SD)"
            for name, ratio in list(self.noisy_samples.items())[:_MOST_NAMED]
        ]
        more = len(self.noisy_samples) - len(named)
        return listed([*named, *[f"{more:,} more"] * bool(more)])

    def _normalisation(self) -> str:
        if not self.from_counts:
            return self.removed or "none" + ", with under 50 genes" * self.too_few_genes
        tmm = self.study is not None and self.study.scale.tmm
        return listed(filter(None, ["library size", "TMM" * tmm, self.removed]))
