"""The facts of a version 1 result of `survival`."""

import ast
import re

from gxjax.facts.common import Tables
from gxjax.facts.survival import SurvivalFacts, WeightFacts
from gxjax.facts.version_1.common import Version1Result, recover_study, recover_variables

_WEIGHTS = re.compile(
    r"(?:the (signs|logarithms) \w+ )?(?:column (.*?)|the second column)"
    r"(?:, with the signs of (.*))?"
)


def recover(saved: Version1Result) -> SurvivalFacts:
    weights = None
    if found := _WEIGHTS.fullmatch(saved.note("Weights")):
        column, signs_from = (name and ast.literal_eval(name) for name in found.groups()[1:])
        weights = WeightFacts(column=column, taken=found[1] or "values", signs_from=signs_from)  # pyright: ignore[reportArgumentType]
    return SurvivalFacts(
        study=recover_study(saved),
        variables=recover_variables(saved),
        sooner_if_high=_sooner_if_high(saved.tables),
        strata=saved.options.get("strata"),
        weights=weights,
    )


def _sooner_if_high(tables: Tables) -> bool:
    """Whether the high group had more events than its share of those at risk would give it."""
    curves = tables["curves"].pivot(index="time", columns="group")
    at_risk, events = curves["at_risk"].bfill().fillna(0), curves["events"].fillna(0)
    expected = events.sum(axis=1) * at_risk["high"] / at_risk.sum(axis=1)
    return bool(events["high"].sum() > expected.sum())
