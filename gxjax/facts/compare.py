"""The facts of `compare`, and its summary."""

from dataclasses import dataclass

from gxjax.facts.common import Facts


@dataclass(frozen=True, kw_only=True)
class CompareFacts(Facts):
    pass
