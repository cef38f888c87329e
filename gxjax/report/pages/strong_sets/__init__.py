"""The report of `strong-sets`."""

from gxjax.report.page import Page, Plot
from gxjax.report.pages.strong_sets import errors, samples
from gxjax.report.pages.strong_sets.methods import methods
from gxjax.report.style import label
from gxjax.report.wording import paragraph
from gxjax.results.result import Result

_TABLES = {
    "validation": (
        "The best set of each class and size. p_search is how often the whole search does as well "
        "on shuffled labels. cv_error is the error to expect on new samples, and stability the "
        "share of folds that chose this very set."
    ),
    "strong": (
        "The three best single genes, and the strong sets: those that both separate well and "
        "improve most on their own subsets."
    ),
    "sets": (
        "The best sets by error and by improvement. They were chosen on these samples, so error "
        "and loo_error are too low as estimates. An empty rank is past the end of its list."
    ),
    "classifiers": (
        "A sample is called the target if the intercept plus its genes' weighted values, on the "
        "analysed scale, exceeds ½. gxjax predict applies them."
    ),
    "genes": "Neighbouring genes vary alike, and may stand in for each other in a set.",
}


def page(result: Result) -> Page:
    title = f"Gene sets that separate the samples by {label(result.run['options']['label'], 60)}"
    return Page(title, _plots(result), methods(result), tables=_TABLES)


def _plots(result: Result) -> list[Plot]:
    targets, every = errors.shown_targets(result), len(result.model["targets"])
    left_out = f"The first {len(targets)} of {every:,} classes are drawn." * (every > len(targets))
    n_rows = sum(result.validation["target"].isin(targets))
    return [
        Plot(
            "separation",
            "The samples under each class's best set",
            paragraph(
                "Each mark is a sample's score, and right of the boundary it is called the class. "
                "The curves are the samples once spread, and the spread error is the share of them "
                "on the wrong side. The set was chosen on these samples, so it looks good even in "
                "noise: judge it by the shuffles.",
                left_out,
            ),
            samples.separation,
            needs=("scores",),
            size=(6.1, max(0.8 * len(targets), 1.8)),
        ),
        Plot(
            "shuffles",
            "The best sets against shuffled labels",
            "Each grey dot is the best set that the same search found with the labels shuffled. A "
            "real set must lie left of nearly all of them, and p_search also allows for trying "
            "each size. Shuffles that cannot beat any tested set are not searched to the end, and "
            "are counted at an arrow.",
            errors.shuffles,
            needs=("scores",),  # a result that has these has its shuffles, if it ran any
            size=(6.1, max(0.26 * n_rows, 1.3)),
        ),
        Plot(
            "best-pairs",
            "The best pair of genes, and its boundary",
            "The samples on the analysed scale, each in an ellipse of one SD of its spread. The "
            "line is the classifier's boundary.",
            samples.best_pairs,
            needs=("scores",),
            size=samples.pairs_size(len(targets)),
        ),
        Plot(
            "spreads",
            "Error as the samples are spread",
            "The best set of each size. At σ = 0 the error counts the samples on the wrong side. "
            "The more slowly it rises, the wider the margin. The search used the dotted σ.",
            errors.spreads,
            size=(3.7, 3.0),
        ),
        Plot(
            "improvement",
            "Error and improvement",
            "Each point is one of the best sets by error or by improvement. To the left it "
            "separates well, and higher up it does so much better than any of its subsets. The "
            "strong sets, outlined, do both.",
            errors.improvement,
            size=(3.7, 3.0),
        ),
    ]
