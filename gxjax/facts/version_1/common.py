"""The facts of a result of format version 1, which recorded them only in its summary.

That format is frozen, and so is its wording. Nothing else in gxjax reads facts from prose.
Only what a report needs is recovered, since such a result keeps the summary that it has.
"""

import importlib
import re
from dataclasses import dataclass
from typing import Any

from gxjax.facts.common import (
    CentringFacts,
    ClinicalFacts,
    Facts,
    ScaleFacts,
    ScaleStep,
    StudyFacts,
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
        return importlib.import_module(name).recover(saved)
    except ModuleNotFoundError:
        return Facts(study=recover_study(saved), variables=recover_variables(saved))


def recover_study(saved: Version1Result) -> StudyFacts | None:
    if not (found := re.fullmatch(r"(\S+) \((.*?)\), (.*)", saved.note("Scale"))):
        return None
    name, how, described = found.groups()
    steps = [step for step in ScaleStep if described.startswith(step)]
    step = max(steps, key=len, default=ScaleStep.UNCHANGED)
    scale = ScaleFacts(
        name="log2" if name == "logarithms" else name,
        step=step,
        declared=how == "as declared",
        tmm=step == ScaleStep.LOG_CPM and saved.options.get("normalise") != "none",
    )
    return StudyFacts(scale=scale, centring=_recover_centring(saved))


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
