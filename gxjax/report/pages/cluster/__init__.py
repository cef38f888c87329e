"""The report of `cluster`."""

from gxjax.report.drawing import HEAT, heat_size
from gxjax.report.page import Page, Plot
from gxjax.report.pages.cluster import placements, plots
from gxjax.report.pages.cluster.methods import methods
from gxjax.report.wording import counted, noted, paragraph
from gxjax.results.result import Result

_PLACED = "probability is that of the cluster given, and factor_1 and the rest are its coordinates."
_TABLES = {
    "genes": f"Each gene's cluster, in the matrix's order. {_PLACED}",
    "samples": f"Each sample's cluster, in the matrix's order. {_PLACED}",
    "clusters": (
        "A stability under 0.6 means that the cluster does not return in bootstrap refits, and an "
        "overlap over 0.1 that it runs into its nearest."
    ),
    "associations": (
        "ratio is how closely a cluster follows a clinical variable, from 0 to 1, and shuffled is "
        "what chance gives. p_adjusted allows for all the clusters and variables."
    ),
    "signatures": "Each cluster's most coherent genes, which `gxjax survival` takes.",
    "ward": "The branches of Ward's tree, each with the mixture's cluster that is commonest in it.",
    "factors": "The principal components. A small p_normal suggests structure, or heavy tails.",
}
_OVERLAPPING = "Clusters that overlap another, and may be parts of a group"
_UNSTABLE = "Clusters that do not return in bootstrap refits"
_MOST_VARIABLES = 4


def page(result: Result) -> Page:
    kind = placements.kind_of(result)
    title = "Genes that vary together" if kind == "gene" else "Samples that resemble each other"
    return Page(title, _plots(result), methods(result), tables=_TABLES, lead=_lead(result, kind))


def _lead(result: Result, kind: str) -> str:
    count, placed = len(result.clusters), counted(result.clusters.loc[:, "size"].sum(), kind)
    if len(result.models) == 1:
        return f"The {placed} were fitted as one group, and no more were tried."
    if count == 1:
        return f"The {placed} form one group: there is no evidence of clusters."
    overlapping, unstable = noted(result, _OVERLAPPING), noted(result, _UNSTABLE)
    found = f"The {placed} fall into {count} clusters."
    if len(overlapping.split(", ")) == count:
        found = (
            f"The {placed} fall into {count} clusters that all overlap, and may not be distinct."
        )
    elif overlapping:
        found += f" Not distinct from another: {overlapping}."
    return paragraph(
        found,
        f"Not stable under resampling: {unstable}." * bool(unstable),
        "No more clusters were tried, and more may fit better." * (count == len(result.models)),
    )


def _plots(result: Result) -> list[Plot]:
    n_factors = len(placements.factor_names(result))
    declared = [
        placements.declared(result),
        Plot(
            "free-energy",
            "Evidence for each number of clusters",
            "The free energy of the best mixture of each size, less the largest. Higher is better, "
            "and 5 nats is a Bayes factor of 150. The scale is stretched near 0.",
            plots.free_energy,
            size=(4.0, 2.6),
        ),
        Plot(
            "factors",
            "Distribution of each factor",
            "Scores on the factors that were clustered, each with its share of the variance and a "
            "normal curve. Extra peaks, shoulders and long tails are what the mixture describes.",
            plots.factors,
            size=(4.0, max(2.6, 0.5 * min(n_factors, plots.MOST_FACTORS))),
        ),
    ]
    if "ratios" in result.tables:
        declared.append(_ratios(list(result.associations["variable"].unique())))
    if "signatures" in result.tables:
        declared.append(
            Plot(
                "signatures",
                "The signatures in each sample",
                "The most coherent genes of each cluster, whose number is on the right. Samples "
                "are ordered by the first clinical variable, if any, and then by cluster 1.",
                plots.signatures,
                needs=HEAT,
                size=heat_size(result),
            )
        )
    return declared


def _ratios(variables: list[str]) -> Plot:
    shown = variables[:_MOST_VARIABLES]
    rest = f" The first {len(shown)} variables are drawn." if shown != variables else ""
    return Plot(
        "ratios",
        "Clusters against clinical variables",
        "Each cluster's genes, sorted by how closely they follow the variable. Grey spans what "
        "shuffled labels gave, from the median to the largest of up to 39. A curve well above it "
        f"is a real link, and p is the cluster's, adjusted.{rest}",
        lambda result, ax: plots.ratios(result, ax, shown),
        size=(7.0, 1.35 * len(shown)),
    )
