"""The facts of a `differential` result of format version 1."""

import re
from typing import Any

from gxjax.facts.differential import DifferentialFacts, Resampling
from gxjax.facts.version_1.common import Version1Result, recover_study


def recover(saved: Version1Result) -> DifferentialFacts:
    columns = saved.tables["genes"].columns
    joint = [name.removeprefix("effect: ") for name in columns if name.startswith("effect: ")]
    effects, options = tuple(joint) or (saved.note("Effect"),), saved.options
    sides = effects[0].split(" - ")
    plain = not (joint or options["contrast"] or re.search(":| - ", options["test"]))

    used, normalised = saved.note("Inference"), saved.note("Normalisation of each sample")
    tests = {"asymptotic": "asymptotic", "alone": "Welch or larger p", "Welch": "larger p"}
    test: Any = next((test for word, test in tests.items() if word in used), "moderated")
    removed = "an offset and a scale" if "scale" in normalised else "an offset"
    resampled, too_few = used.partition("maxT on ")[2], re.search(r"; (\d+) relabellings", used)
    schemes = re.findall(r"(all )?(\d[\d,]*) (relabellings|shuffles|sign changes)", resampled)
    return DifferentialFacts(
        study=recover_study(saved),
        effects=effects,
        compared=tuple(sides[::-1]) if plain and len(sides) == 2 else (),
        removed=removed if "offset" in normalised else None,
        voom="voom" in used,
        test=test,
        resampling=tuple(
            Resampling(kind=kind, count=int(count.replace(",", "")), complete=bool(every))
            for every, count, kind in schemes
        ),
        too_few_shuffles=int(too_few[1]) if too_few else None,
    )
