"""The facts of a result of format version 1, which recorded them only in its summary.

That format is frozen, and so is its wording. Nothing else in gxjax reads facts from prose.
Only what a report needs is recovered, since such a result keeps the summary that it has.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from gxjax.facts.classify import ClassifyFacts, NoiseFacts, ProfileFacts, TuningFacts
from gxjax.facts.cluster import ClusterFacts, ClusterProfileFacts, ImputationFacts
from gxjax.facts.common import (
    CentringFacts,
    ClinicalFacts,
    Facts,
    ScaleFacts,
    ScaleStep,
    StudyFacts,
    Tables,
)
from gxjax.facts.differential import DifferentialFacts, Resampling
from gxjax.facts.network import CourseFacts, LassoFacts, NetworkFacts, choice_rule
from gxjax.facts.strong_sets import StrongSetsFacts
from gxjax.facts.survival import SurvivalFacts


@dataclass(frozen=True)
class Version1Result:
    """`notes` are the lines of the summary after its findings."""

    command: str
    notes: tuple[str, ...]
    options: dict[str, Any]
    tables: Tables
    model: Tables
    details: Tables

    def note(self, topic: str) -> str:
        """What the note `topic: …` says, without its full stop; empty if there is none."""
        lines = (line for line in self.notes if line.startswith(f"{topic}: "))
        return next(lines, "").removeprefix(f"{topic}: ").removesuffix(".")


def recover_facts(saved: Version1Result) -> Facts:
    """Give the facts that the result's command would have stored."""
    recover = {
        "differential": _differential_facts,
        "classify": _classify_facts,
        "strong-sets": _strong_sets_facts,
        "network": _network_facts,
        "cluster": _cluster_facts,
        "survival": _survival_facts,
    }.get(saved.command)
    return recover(saved) if recover else Facts(study=_study_facts(saved))


def _study_facts(saved: Version1Result) -> StudyFacts | None:
    if not (found := re.fullmatch(r"(\S+) \((.*?)\), (.*)", saved.note("Scale"))):
        return None
    name, how, described = found.groups()
    steps = [step for step in ScaleStep if described.startswith(step)]
    step = max(steps, key=len, default=ScaleStep.UNCHANGED)
    scale = ScaleFacts(
        name="log2" if name == "logarithms" else name,
        step=step,
        declared=how == "as declared",
        tmm=step == ScaleStep.LOG_CPM and saved.options.get("normalise") != "none",
    )
    return StudyFacts(scale=scale, centring=_centring_facts(saved))


def _centring_facts(saved: Version1Result) -> CentringFacts | None:
    for line in saved.notes:
        if found := re.match(r"Values .* log10 ratios to their \S+ median( \(from (\w+))?", line):
            return CentringFacts(clipped_ratios=True, from_scale=found[2])
    return CentringFacts() if "Each sample's median was subtracted." in saved.notes else None


def _clinical_facts(saved: Version1Result) -> tuple[ClinicalFacts, ...]:
    """Recover the names of the clinical variables, and which were cut at their quartiles."""
    names = filter(None, [saved.options.get("strata"), *saved.options.get("clinical", ())])
    classes = saved.note("Classes") or saved.note("Clinical variables")
    return tuple(
        ClinicalFacts(name=name, cut_at_quartiles=f"), {name} ('up to " in f"), {classes}")
        for name in dict.fromkeys(names)
    )


def _differential_facts(saved: Version1Result) -> DifferentialFacts:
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
        study=_study_facts(saved),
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


def _classify_facts(saved: Version1Result) -> ClassifyFacts:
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
        study=_study_facts(saved),
        profiles=_profile_facts(saved),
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


def _profile_facts(saved: Version1Result) -> ProfileFacts:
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


def _strong_sets_facts(saved: Version1Result) -> StrongSetsFacts:
    def count(topic: str) -> int:
        return int(saved.note(topic).replace(",", "") or 0)

    options, sides = saved.options, saved.model["targets"]
    published = options["as_published"]
    return StrongSetsFacts(
        study=_study_facts(saved),
        rests=dict(zip(sides["target"], sides["rest"], strict=True)),
        n_sparse=count("Genes left out for gaps, past --most-missing"),
        n_gaps=count("Gaps imputed from the 10 nearest genes"),
        n_strong=None if published else 10,
        depth=options["top"] if published else max(options["depth"], options["top"]),
    )


_COURSES = re.compile(
    r"(\S+) series, (\S+) measured intervals(?:, up to (\S+) replicates averaged)?"
    r"(?:, (\S+) starting from shared samples)?(?:, interpolated to (\S+) steps of (\S+))?"
)


def _network_facts(saved: Version1Result) -> NetworkFacts:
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
        study=_study_facts(saved),
        method=options["method"],
        rule=rule,
        limit=limit,
        courses=courses,
        lasso=lasso,
    )


def _cluster_facts(saved: Version1Result) -> ClusterFacts:
    options, published = saved.options, saved.options["as_published"]
    gaps = re.search(r"^([\d,]+) gaps were filled from the (\d+)", "\n".join(saved.notes), re.M)
    filled = gaps and ImputationFacts(n_gaps=int(gaps[1].replace(",", "")), neighbours=int(gaps[2]))
    centred = options["axis"] == "samples" and bool(saved.model["about"]["own_level"].iloc[0])
    return ClusterFacts(
        study=_study_facts(saved),
        variables=_clinical_facts(saved),
        factor_rule="given" if options["factors"] else "normality" if published else "variance",
        margin=0.0 if published else 5.0,
        most_clusters=options["max_components"],
        profiles=ClusterProfileFacts(samples_centred=centred, imputation=filled),
    )


def _survival_facts(saved: Version1Result) -> SurvivalFacts:
    return SurvivalFacts(
        study=_study_facts(saved),
        variables=_clinical_facts(saved),
        sooner_if_high=_sooner_if_high(saved.tables),
        strata=saved.options.get("strata"),
    )


def _sooner_if_high(tables: Tables) -> bool:
    """Whether the high group had more events than its share of those at risk would give it."""
    curves = tables["curves"].pivot(index="time", columns="group")
    at_risk, events = curves["at_risk"].bfill().fillna(0), curves["events"].fillna(0)
    expected = events.sum(axis=1) * at_risk["high"] / at_risk.sum(axis=1)
    return bool(events["high"].sum() > expected.sum())
