"""The report of `classify`."""

import numpy as np

from gxjax.report.page import Page, Plot
from gxjax.report.pages.classify import plots
from gxjax.report.pages.classify.methods import methods
from gxjax.report.wording import paragraph
from gxjax.results.result import Result

_TABLES = {
    "genes": (
        "The genes found come first, then the markers. r_max is a gene's correlation with its "
        "nearest marker, and p how often shuffling its profile does as well; if p_is_bound, the "
        "gene failed early, and p is rough. cv_class is a marker's class when it is left out."
    ),
    "classes": (
        "fp_rate estimates the share of a class's finds that are false. sensitivity "
        "is the share of its markers that are found again when left out."
    ),
    "validation": "A concentration well above 1 means that they change in the second matrix too.",
    "neighbours": "The nearest markers of each gene found, and its correlation with them.",
    "tuning": "Every setting that was tried. These rates do not allow for the choice.",
}
_STATUSES = {
    "assigned": None,
    "marker": None,
    "control": "it is most like the markers of a negative control",
    "not_variable": "it is not among the --most-variable, so it was not classified",
    "not_correlated": "it is no more like any marker than chance allows",
    "no_majority": "its nearest markers disagree",
    "background": "it is more like other unlabelled genes than like the markers",
}
_TUNED = (
    "The tuned class at each --most-variable, with the chosen --neighbours and --p0. Keeping more "
    "genes recovers more markers, and usually admits more false finds. These rates do not allow "
    "for having been chosen."
)
_UNTUNED = (
    "Solid lines count the markers that this run found again among the first N genes, and dotted "
    "lines all the markers there. If genes were left out and a solid line still rises at the "
    "right, a larger --most-variable would find more; --tune CLASS repeats the analysis for each N."
)


def page(result: Result) -> Page:
    return Page(
        "Genes that behave like the markers",
        _plots(result),
        methods(result),
        tables=_TABLES,
        statuses=_STATUSES,
        order={"genes": _finds_first(result)},
    )


def _finds_first(result: Result) -> np.ndarray:
    """Then markers and controls, then the rest; each by falling correlation."""
    genes = result.genes
    kind = np.select([genes["status"] == "assigned", genes["class"].notna()], [0, 1], 2)
    return np.argsort(4 * kind - genes["r_max"].fillna(-2).to_numpy(), kind="stable")


def _plots(result: Result) -> list[Plot]:
    n_rows = len(plots.shown_classes(result))
    left_out = f"Of {len(result.classes):,} classes, {n_rows} are drawn." * (
        n_rows < len(result.classes)
    )
    n_rows = min(n_rows, int(np.count_nonzero(result.classes["voters"])))
    tuned = "tuning" in result.tables
    return [
        Plot(
            "class-profiles",
            "What each class looks like",
            paragraph(
                "The band holds the middle half of a class's voting markers, around their dashed "
                "median. The solid line is the median of the genes found, and its bars are their "
                "middle half. Each profile has mean 0 and SD 1, since only its shape counts.",
                left_out,
            ),
            plots.class_profiles,
            needs=("profiles",),
            size=(6.8, max(min(1.15 * n_rows, 6.4), 2.2)),
        ),
        Plot(
            "components",
            "Markers and the genes found",
            "The profiles on the first two principal components of the markers. Outlined shapes "
            "are markers, and small dots the genes found. Classes that overlap here may still "
            "differ in other components.",
            plots.components,
            size=(3.7, 3.2),
        ),
        Plot(
            "marker-ranks",
            "Did the experiment move the markers?",
            "All genes are ranked by how much they change. A curve that rises above the diagonal "
            "belongs to a class that responded, and its concentration, in brackets, is above 1. "
            "Only markers left of the dotted line can vote.",
            plots.marker_ranks,
            size=(3.7, 3.2),
        ),
        Plot(
            "sensitivity",
            "Sensitivity against the number of genes kept",
            _TUNED if tuned else _UNTUNED,
            plots.tuned_sensitivity if tuned else plots.sensitivity,
            size=(3.7, 3.0),
        ),
    ]
