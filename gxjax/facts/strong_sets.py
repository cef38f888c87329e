"""The facts of `strong-sets`, and its summary."""

from dataclasses import dataclass

from gxjax.facts.common import Facts


@dataclass(frozen=True, kw_only=True)
class StrongSetsFacts(Facts):
    pass


@dataclass(frozen=True, kw_only=True)
class PanelPredictionFacts(Facts):
    pass
