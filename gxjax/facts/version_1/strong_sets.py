"""The facts of a `strong-sets` result of format version 1."""

from gxjax.facts.strong_sets import StrongSetsFacts
from gxjax.facts.version_1.common import Version1Result, recover_study


def recover(saved: Version1Result) -> StrongSetsFacts:
    def count(topic: str) -> int:
        return int(saved.note(topic).replace(",", "") or 0)

    options, sides = saved.options, saved.model["targets"]
    published = options["as_published"]
    return StrongSetsFacts(
        study=recover_study(saved),
        rests=dict(zip(sides["target"], sides["rest"], strict=True)),
        n_sparse=count("Genes left out for gaps, past --most-missing"),
        n_gaps=count("Gaps imputed from the 10 nearest genes"),
        n_strong=None if published else 10,
        depth=options["top"] if published else max(options["depth"], options["top"]),
    )
