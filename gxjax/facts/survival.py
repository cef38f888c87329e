"""The facts of `survival`, and its summary."""

from dataclasses import dataclass

from gxjax.facts.common import Facts


@dataclass(frozen=True, kw_only=True)
class SurvivalFacts(Facts):
    pass
