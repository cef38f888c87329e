"""The facts of `network`, and its summary."""

from dataclasses import dataclass

from gxjax.facts.common import Facts


@dataclass(frozen=True, kw_only=True)
class NetworkFacts(Facts):
    pass
