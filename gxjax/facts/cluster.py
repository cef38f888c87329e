"""The facts of `cluster`, and its summary."""

from dataclasses import dataclass

from gxjax.facts.common import Facts


@dataclass(frozen=True, kw_only=True)
class ClusterFacts(Facts):
    pass


@dataclass(frozen=True, kw_only=True)
class ClusterPredictionFacts(Facts):
    pass
