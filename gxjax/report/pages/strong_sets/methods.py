"""The methods paragraph of `strong-sets`."""

import pandas as pd

from gxjax.report.wording import counted, listed, noted, paragraph, scale_sentence
from gxjax.results.result import Result


def methods(result: Result) -> str:
    table = result.validation
    return paragraph(
        scale_sentence(result),
        _genes(result),
        _score(result),
        _search(result),
        _shuffles(table),
        _folds(table),
    )


def _genes(result: Result) -> str:
    options, n_sparse = (
        result.run["options"],
        noted(result, "Genes left out for gaps, past --most-missing"),
    )
    n_gaps = noted(result, "Gaps imputed from the 10 nearest genes")
    n_reference = noted(result, "Reference genes that centred each sample")
    reference = listed(options.get("reference_genes", ())) or f"{n_reference} genes"
    return paragraph(
        f"Each sample was levelled by its median log ratio to the study's average over {reference}."
        * bool(n_reference),
        "Only listed candidate genes were searched." * bool(options["candidates"]),
        f"Genes with over {options['most_missing']:.0%} of their values missing ({n_sparse}) were "
        "left out." * bool(n_sparse),
        f"Missing values ({n_gaps}) were imputed from the 10 nearest genes (Troyanskaya et al. "
        "2001)." * bool(n_gaps),
    )


def _score(result: Result) -> str:
    options, sides = result.run["options"], result.model["targets"]
    target, rest = sides["target"].iloc[0], sides["rest"].iloc[0]
    pairs = f"{target} from {rest}" if rest != f"not {target}" else f"{target} from the rest"
    pairs = pairs if len(sides) == 1 else f"each of {len(sides):,} classes from the rest"
    weighing = (
        "As published, genes were not scaled and all samples had equal weight."
        if options["as_published"]
        else "Each gene was divided by its standard deviation, and both sides had equal weight."
    )
    return (
        f"Gene sets that separate {pairs} were scored by the error of their least-squares "
        f"classifier when each sample is spread into a Gaussian of {options['sigma']:g} "
        f"within-class standard deviations (Kim et al. 2002). {weighing}"
    )


def _search(result: Result) -> str:
    options, own = result.run["options"], result.validation.drop_duplicates("size")
    whole, beam = (own.loc[own["search"] == kind] for kind in ("exhaustive", "beam"))
    forced = f" that hold {listed(options['include'])}" * bool(options["include"])
    strong = (
        f"those among the first {options['top']:,} both by error and by improvement on their "
        "subsets"
        if options["as_published"]
        else "the ten of each size whose worse rank, by error or by improvement on their subsets, "
        f"was best and within the first {max(options['depth'], options['top']):,}"
    )
    return paragraph(
        f"All {whole['sets'].sum():,} sets of {_sizes(whole)}{forced} were scored.",
        f"Sets of {_sizes(beam)} came from a beam search." if len(beam) else "",
        f"Strong sets were {strong}." * bool(result.sets["improvement"].notna().any()),
    )


def _shuffles(table: pd.DataFrame) -> str:
    if (count := max(table["permutations"])) == 0:
        return "The sets were not tested against shuffled labels."
    return (
        f"The search was repeated on {counted(count, 'shuffle')} of the labels"
        f"{_where(table, 'permutations')}, giving P-values that allow for the search and for its "
        f"sizes{', but not for the number of classes' * (len(set(table['target'])) > 1)}."
    )


def _folds(table: pd.DataFrame) -> str:
    if (count := max(table["folds"])) == 0:
        return "The search was not cross-validated."
    return (
        f"The error on new samples was estimated by stratified {count}-fold cross-validation"
        f"{_where(table, 'folds')}, with the search repeated inside each fold."
    )


def _where(table: pd.DataFrame, guard: str) -> str:
    """Nothing, unless the budget left some searches out."""
    done = table[guard] > 0
    if all(done):
        return ""
    uneven = set(table.loc[~done, "size"]) & set(table.loc[done, "size"])
    return f" for sets of {_sizes(table.loc[done])}" + ", as far as a budget allowed" * bool(uneven)


def _sizes(table: pd.DataFrame) -> str:
    sizes = sorted(set(table["size"]))
    return "1 gene" if sizes == [1] else f"{listed(sizes)} genes"
