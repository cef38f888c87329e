"""The facts of a `network` result of format version 1."""

import re

from gxjax.facts.network import CourseFacts, LassoFacts, NetworkFacts, choice_rule
from gxjax.facts.version_1.common import Version1Result, recover_study

_COURSES = re.compile(
    r"(\S+) series, (\S+) measured intervals(?:, up to (\S+) replicates averaged)?"
    r"(?:, (\S+) starting from shared samples)?(?:, interpolated to (\S+) steps of (\S+))?"
)


def recover(saved: Version1Result) -> NetworkFacts:
    options, courses, lasso = saved.options, None, None
    if found := _COURSES.fullmatch(saved.note("Time courses")):
        *counts, step = (part.replace(",", "") for part in found.groups("0"))
        n_series, n_intervals, replicates, starts, n_steps = map(int, counts)
        courses = CourseFacts(
            n_series=n_series,
            n_intervals=n_intervals,
            most_replicates=replicates or 1,
            n_shared_starts=starts,
            n_steps=n_steps or None,
            step=float(step),
        )
    if options["method"] == "lasso":
        lasso = LassoFacts(
            n_penalties=len(saved.tables["path"]),
            own_is_free=not options["as_published"],
            saturating=saved.note("Inputs").startswith("saturating"),
        )
    rule, limit = choice_rule(options)
    return NetworkFacts(
        study=recover_study(saved),
        method=options["method"],
        rule=rule,
        limit=limit,
        courses=courses,
        lasso=lasso,
    )
