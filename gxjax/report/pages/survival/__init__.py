"""The report of `survival`."""

import math

from gxjax.report.drawing import HEAT, heat_size
from gxjax.report.page import Page, Plot
from gxjax.report.pages.survival import plots
from gxjax.report.wording import (
    centring_sentence,
    counted,
    listed,
    noted,
    paragraph,
    quartiles_sentence,
    scale_sentence,
)
from gxjax.results.result import Result

_LEVEL = 0.05
_TABLES = {
    "tests": "The statistic is χ² for a log-rank test, z for Cox's and an odds ratio for Fisher's.",
    "groups": "The median time is missing if the curve never falls to a half.",
    "hazards": "Cox's model. lower and upper bound a 95% interval.",
    "counts": "Samples of each class in the two groups.",
    "members": "The signature's genes, with each one's weight and correlation with the score.",
    "scores": "Each sample's weighted mean of the signature's genes. Above 0 it is high.",
}


def page(result: Result) -> Page:
    title = "The signature and outcome"
    return Page(title, _plots(result), _methods(result), tables=_TABLES, lead=_lead(result))


def _lead(result: Result) -> str:
    overall, options = _overall_direction(result), result.run["options"]
    found = "The log-rank test does not tell high scores from low at the 5% level"
    if overall:
        found = f"Events come {overall} in samples with a high score"
    adjusted = (
        _adjusted_direction(result) if options["covariates"] or options["strata"] else overall
    )
    if adjusted and not overall:
        found += f", but after adjustment events come {adjusted} in samples with a high score"
    elif adjusted != overall:
        found += f", but {adjusted or 'not significantly so'} after adjustment"
    caution = (
        "The p-values hold only if the signature was chosen without looking at these outcomes."
    )
    return paragraph(f"{found}.", caution * bool(overall or adjusted))


def _overall_direction(result: Result) -> str:
    """The log-rank test compares the high group's events with those expected of it."""
    if not plots.p_of(result, "log_rank") <= _LEVEL:
        return ""
    events = result.curves
    at_risk = {g: plots.at_risk(curve, events["time"]) for g, curve in events.groupby("group")}
    expected = (events["events"] * at_risk["high"] / (at_risk["high"] + at_risk["low"])).sum()
    return "sooner" if events.loc[events["group"] == "high", "events"].sum() > expected else "later"


def _adjusted_direction(result: Result) -> str:
    """Without an estimate from Cox's model, nothing is known to change."""
    ratio = result.hazards["hazard_ratio"].iloc[0]
    if math.isnan(ratio):
        return _overall_direction(result)
    return ("sooner" if ratio > 1 else "later") * bool(plots.p_of(result, "cox") <= _LEVEL)


def _plots(result: Result) -> list[Plot]:
    declared = [
        Plot(
            "survival",
            "Kaplan–Meier curves",
            "The share of each group that has had no event, with its 95% interval. A tick is a "
            "sample whose follow-up ended. The right end rests on few samples: see the numbers at "
            "risk.",
            plots.kaplan_meier,
            size=(6.2, 3.2),
        ),
        Plot(
            "hazards",
            "Hazard ratios",
            "Cox's estimates with 95% intervals. Right of 1 means sooner events. For a covariate "
            "that is a number, the ratio is for one unit of it.",
            plots.hazards,
            size=(4.0, 0.3 * len(result.hazards) + 0.3),
        ),
        Plot(
            "signature",
            "The signature in each sample",
            "Up to 40 of its genes, those that follow the score best first, in samples ordered by "
            "score. The split means most where the genes move together. Grey is missing.",
            plots.signature,
            needs=HEAT,
            size=heat_size(result),
        ),
    ]
    if result.run["options"]["strata"]:
        count = sum(test.startswith("log_rank (") for test in result.tests["test"])
        caption = "The same curves within each class, for up to six, with its own log-rank p."
        size = 7.0, 2.0 if count <= 3 else 4.6
        declared.insert(
            1, Plot("strata", "Within strata", caption, plots.strata, ("strata",), size)
        )
    return declared


def _methods(result: Result) -> str:
    options, groups = result.run["options"], result.groups
    n_genes, n_samples = list(result.members["status"]).count("ok"), sum(groups["samples"])
    strata, covariates = options["strata"], options["covariates"]
    columns = options["time"], options.get("follow_up"), options["event"]
    n_modelled = result.tests.set_index("test").loc["cox", "samples"]
    return paragraph(
        scale_sentence(result),
        centring_sentence(result),
        f"Each sample was scored by the mean of a signature of {counted(n_genes, 'gene')}, each "
        "centred on its median, and was called high if its score was above 0 (Muro et al. 2003).",
        _weighting(result),
        f"Time to the event ({', '.join(filter(None, columns))}) in {n_samples:,} "
        f"samples with {counted(sum(groups['events']), 'event')} was described by Kaplan–Meier "
        "curves with Greenwood's 95% intervals on the log scale, and compared by the log-rank test"
        + (f", overall and stratified by {strata}." if strata else "."),
        "The hazard ratio is from Cox's proportional hazards model with Efron's treatment of ties"
        + (f", adjusted for {listed(covariates)}" if covariates else "")
        + (f", stratified by {strata}" if strata else "")
        + f", in the {n_modelled:,} samples with complete data" * bool(n_modelled < n_samples)
        + ".",
        _fisher(result) if "counts" in result.tables else "",
        quartiles_sentence(result),
    )


def _weighting(result: Result) -> str:
    if source := noted(result, "Weights"):
        return f"The mean was weighted by {source} of the signature."
    used = result.members.query("status == 'ok'")
    if "weight" not in used or not (n_negative := sum(used["weight"] < 0)):
        return ""
    return (
        f"It took with a negative sign the {counted(n_negative, 'gene')} that fell along the "
        "signature's first principal component, which was found without the outcome."
    )


def _fisher(result: Result) -> str:
    classes = result.counts.groupby("variable", sort=False).size()
    drawn = ", on random tables where there were over two classes" if max(classes) > 2 else ""
    return f"The groups were compared on {listed(classes.index)} by Fisher's exact test{drawn}."
