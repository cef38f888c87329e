"""The report of `differential`."""

from gxjax.report.drawing import HEAT, heat_size
from gxjax.report.page import Page, Plot
from gxjax.report.pages.differential import plots
from gxjax.report.pages.differential.methods import methods
from gxjax.report.style import label
from gxjax.report.wording import counted, listed, noted, paragraph
from gxjax.results.result import Result

_TABLES = {
    "genes": (
        "The most significant genes come first. lower and upper bound a 95% interval of the "
        "effect. q is the false discovery rate of calling this gene and those above it, and p_fwer "
        "allows for even one false call among all the genes."
    ),
    "samples": "Values were corrected by subtracting a sample's offset and dividing by its scale.",
}
_JOINT = "p tests all the effects together, and effect is the one that strongest names."


def page(result: Result) -> Page:
    test = result.run["options"]["test"]
    title = f"Genes that differ with {label(test, 60)}"
    joint = _JOINT * bool(noted(result, "Effects, tested jointly"))
    tables = _TABLES | {"genes": paragraph(_TABLES["genes"], joint)}
    return Page(title, _plots(result), methods(result), tables=tables, lead=_lead(result))


def _lead(result: Result) -> str:
    genes = result.genes
    called = genes.loc[genes["q"] <= plots.LEVEL, ["gene", "effect"]]
    if called.empty:
        return "No gene differs at a false discovery rate of 5%."
    first = listed(label(gene, 40) for gene in called["gene"].head(3))
    found = f"At a false discovery rate of 5%, the test finds {counted(len(called), 'gene')}"
    found += f", led by {first}." if len(called) > 3 else f": {first}."
    if sides := plots.compared(result):
        higher = int((called["effect"] > 0).sum())
        found += (
            f" Higher in {sides[0]}: {higher:,}. Higher in {sides[1]}: {len(called) - higher:,}."
        )
    liberal = noted(result, "Inference").startswith("asymptotic")
    return paragraph(
        found, "This test, the paper's, calls too many genes in small groups." * liberal
    )


def _plots(result: Result) -> list[Plot]:
    return [
        Plot(
            "volcano",
            "Effect and significance",
            "Each point is a gene: the further from the middle, the larger its effect, and the "
            "higher, the stronger the evidence. The leading genes are named.",
            plots.volcano,
            size=(7.0, 3.8),
        ),
        Plot(
            "p-values",
            "Distribution of p-values",
            "If no gene differed, the bars would follow the dashed line. A peak on the left is "
            "real differences. A rise to the right means a cautious test, as the robust one is, or "
            "a source of variation that the design leaves out.",
            plots.p_values,
            size=(4.0, 2.8),
        ),
        Plot(
            "shuffled-z",
            "Observed against shuffled Z",
            "The genes' sorted sandwich (HC0) Z against the median at that rank in ten shuffles of "
            "the samples, each of which is a grey line. Points outside the lines are more extreme "
            "than chance gave. In a large study it is drawn from a sample of the genes.",
            plots.shuffled_z,
            needs=("shuffled_z",),
            size=(4.0, 2.8),
        ),
        Plot(
            "top-genes",
            "The leading genes in each sample",
            "The 30 most significant genes after normalisation, with samples in the order of the "
            "tested term. Grey is missing. They were chosen to differ, so they show a pattern even "
            "if none is significant.",
            plots.top_genes,
            needs=HEAT,
            size=heat_size(result),
        ),
        Plot(
            "sample-factors",
            "Sample factors",
            "What normalisation removed from each sample. One far from the rest may be faulty. If "
            "the groups lie apart, a technical difference or a change in most genes goes with the "
            "tested term.",
            plots.sample_factors,
            size=(4.0, 2.8),
        ),
    ]
