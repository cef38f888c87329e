"""The facts of a result of format version 1, which recorded them only in its summary.

That format is frozen, and so is its wording. Nothing else in gxjax reads facts from prose.
Only what a report needs is recovered, since such a result keeps the summary that it has.
"""

import ast
import importlib
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from gxjax.facts.common import (
    CentringFacts,
    ClinicalFacts,
    Facts,
    ScaleFacts,
    ScaleStep,
    StudyFacts,
    SubjectFacts,
    Tables,
)


@dataclass(frozen=True)
class Version1Result:
    """`notes` are the lines of the summary after its findings."""

    command: str
    notes: tuple[str, ...]
    options: dict[str, Any]
    tables: Tables
    model: Tables
    details: Tables

    def note(self, topic: str) -> str:
        """What the note `topic: …` says, without its full stop; empty if there is none."""
        lines = (line for line in self.notes if line.startswith(f"{topic}: "))
        return next(lines, "").removeprefix(f"{topic}: ").removesuffix(".")


def recover_facts(saved: Version1Result) -> Facts:
    """The facts that the result's command would have stored."""
    name = f"gxjax.facts.version_1.{saved.command.replace('-', '_')}"
    try:
        facts = importlib.import_module(name).recover(saved)
    except ModuleNotFoundError:
        facts = Facts(study=recover_study(saved), variables=recover_variables(saved))
    if found := re.fullmatch(
        r"([\d,]+) in column (.*['\"])( \(judging .*)?", saved.note("Subjects")
    ):
        count, column = int(found[1].replace(",", "")), ast.literal_eval(found[2])
        return replace(facts, subjects=SubjectFacts(column=column, count=count, named=not found[3]))
    return facts


def recover_study(saved: Version1Result) -> StudyFacts | None:
    if not (found := re.fullmatch(r"(\S+) \((.*?)\), (.*)", saved.note("Scale"))):
        return None
    name, how, described = found.groups()
    steps = [step for step in ScaleStep if described.startswith(step)]
    step = max(steps, key=len, default=ScaleStep.UNCHANGED)
    rest = described.removeprefix(step)  # the step's constant, if it has one
    floor = math.log2(float(rest.removeprefix(" of "))) if rest.startswith(" of ") else None
    scale = ScaleFacts(
        name="log2" if name == "logarithms" else name,
        step=step,
        declared=how == "as declared",
        floor=0.0 if rest == ", with negative values as 0" else floor,
        offset=float(rest.removeprefix(" with c = ")) if rest.startswith(" with c = ") else 0.0,
        tmm=step == ScaleStep.LOG_CPM and saved.options.get("normalise") != "none",
    )
    n_reference = len(saved.model.get("reference_genes", ()))
    return StudyFacts(scale=scale, n_reference_genes=n_reference, centring=_recover_centring(saved))


def _recover_centring(saved: Version1Result) -> CentringFacts | None:
    for line in saved.notes:
        if found := re.match(r"Values .* log10 ratios to their \S+ median( \(from (\w+))?", line):
            return CentringFacts(clipped_ratios=True, from_scale=found[2])
    return CentringFacts() if "Each sample's median was subtracted." in saved.notes else None


def recover_variables(saved: Version1Result) -> tuple[ClinicalFacts, ...]:
    """Recover the names of the clinical variables, and which were cut at their quartiles."""
    names = filter(None, [saved.options.get("strata"), *saved.options.get("clinical", ())])
    classes = saved.note("Classes") or saved.note("Clinical variables")
    return tuple(
        ClinicalFacts(name=name, cut_at_quartiles=f"), {name} ('up to " in f"), {classes}")
        for name in dict.fromkeys(names)
    )
