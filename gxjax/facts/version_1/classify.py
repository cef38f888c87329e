"""The facts of a `classify` result of format version 1."""

import math
import re

from gxjax.facts.classify import ClassifyFacts, NoiseFacts, ProfileFacts, TuningFacts
from gxjax.facts.version_1.common import Version1Result, recover_study


def recover(saved: Version1Result) -> ClassifyFacts:
    options, tuning, n_points = saved.options, None, len(saved.model["loadings"])
    weighted = options["vote"] == "weighted"
    setting = {
        "most_variable": min(options["most_variable"], saved.tables["genes"]["change"].count()),
        "neighbours": options["neighbours"] or (40 if weighted else 2),
        "p0": options["p0"],
    }
    if (table := saved.tables.get("tuning")) is not None:
        setting = table.loc[table["chosen"]].to_dict("records")[0]
        tuning = TuningFacts(name=options["tune"], target_fp=options["target_fp"])
    drawn = re.search(r"with (\d+) draws of (\d+) other", saved.note("Voters"))
    return ClassifyFacts(
        study=recover_study(saved),
        profiles=_recover_profiles(saved),
        most_variable=int(setting["most_variable"]),
        p0=setting["p0"],
        neighbours=setting["neighbours"],
        weighted=weighted,
        n_shuffles=math.factorial(n_points) if n_points <= 8 else options["permutations"],
        every_order=n_points <= 8,
        n_background=int(drawn[2]) if drawn else 0,
        n_draws=int(drawn[1]) if drawn else 0,
        as_published=options["as_published"],
        tuning=tuning,
        gaps_as_no_change=True,
    )


def _recover_profiles(saved: Version1Result) -> ProfileFacts:
    options, points, note = saved.options, saved.model["loadings"], saved.note("Profiles")
    baseline, names, noise = "none" if note.startswith("the log ratios") else "gene_mean", (), None
    if options["relative_to_first"]:
        firsts = points.drop_duplicates("course")["time"]
        baseline, names = "first_time", tuple(map(str, dict.fromkeys(firsts)))
    elif options["treatment"] is not None:
        baseline, names = "control", (options["reference"],)
    if note.startswith("ratios to"):
        noise = NoiseFacts(source="supplied")
        if span := re.search(r".* background SD of (\S+) to (\S+), as symmetric", note):
            source = "given_background" if options["background_sd"] else "estimated_background"
            background = float(span[1]), float(span[2])
            noise = NoiseFacts(source=source, cv=options["noise_cv"], background=background)
    replicates = re.search(r"each the mean of up to (\d+) replicates", note)
    return ProfileFacts(
        baseline=baseline,
        baseline_names=names,
        folded=", as symmetric folds; " in note,
        noise=noise,
        n_points=len(points),
        n_courses=len(set(points["course"])),
        most_replicates=int(replicates[1]) if replicates else 1,
    )
