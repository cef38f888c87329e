"""What a column's heading and first cells say about its part in a matrix."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence

from gxjax.data.cells import is_missing, looks_numeric
from gxjax.errors import InputError, some

# Columns that describe genes even when they hold numbers or nothing.
_ANNOTATION = re.compile(
    r"#?(gene|transcript|feature|probe|effective|eff|exonic)?[ ._]?"
    r"(chr|chrom|chromosome|seqnames?|start|end|stop|strand|length|width|description|name"
    r"|symbol|id|biotype)([ ._]?(pos|position|name|[(.]bp[).]))?|chromosome.scaffold.name"
    r"|.*(gene|hgnc|tax)[ ._]?id|.*gc[ ._]content|aveexpr|logcpm"
    r"|(.*[ ._])?(call|detection([ ._]?p)?|[pq][ ._-]?val(ue)?)([ ._]\d+)?|entrez.*"
    r"|basemean([ ._].*|[ab])?|log2?[ ._]?fc|(log2?[ ._]?)?fold[ ._]?change|lfcse|padj|fdr"
    r"|notes?|comments?|gweight|gorder|uniqid"
    r"|(n|number.of|(razor\W+)?unique)[ ._].*(sequences|peptides|proteins)"
    # The uncertainty of a sample's values.
    r"|(.*[ ._])?((conf|ci)[ ._]?(lo|hi|low|high|lower|upper)|ci\.[lr]"
    r"|(lower|upper)[ ._]?(bound|limit|ci)|std?[ ._]?(err|dev)|nbeads|narrays)",
    re.IGNORECASE,
)
# DESeq2's, limma's and edgeR's statistics could be samples, but for the column before them.
_STATISTIC = re.compile(r"lfcSE\tstat|AveExpr\t[tF]|adj\.P\.Val\tB|logCPM\t(F|LR)")
# So could `leaf_lower` and `rat_SD`, but for a column of the values that they are about.
_SPREAD = re.compile(r"(.+[ ._])(lower|upper|sd|se|sem)", re.IGNORECASE)
UNNAMED = ("", "Unnamed: 0")
_ID = re.compile(
    r"|x|.*(gene|probe|feature|transcript|protein|symbol|name|entrez|accession).*|samples?|#?sampleid"
    r"|time(s|stamp|points?|[\W_]\D*)?|(?-i:[Tt]ime[A-Z]\D*)"
    r"|(.*[ ._#])?(id|id_ref|y?orf|mz)|ncbi|hgnc|ensembl|refseq|uniprot",
    re.IGNORECASE,
)
_NUMBERED_ID = re.compile(r"gene|probe|entrez.*|id_ref|(gene|probe|feature)?[ ._]?id", re.I)
_NO_ID = re.compile(
    r"(.*[ ._])?description|#?chr(om(osome)?)?|seqnames?|start|end|stop|.*(type|class|category)",
    re.IGNORECASE,
)
_GENE_ID = re.compile(
    r"(gene|target|probe|feature|protein|transcript|detector|assay)s?[ ._]?(id|name|symbol)?"
    r"|symbol",
    re.IGNORECASE,
)
_SAMPLE_NAME = re.compile(r"samples?[ ._-]?(id|name)?", re.IGNORECASE)
_PATIENT = re.compile(
    r"(.*[\W_])?(patient|case|subject|donor|participant)s?"
    r"[\W_]?((submitter.)?id|identifier|barcode|name|no|number)?",
    re.IGNORECASE,
)
_TIME = re.compile(r"(time([ ._]?point)?|hour|minute|day|week)s?([ ._(\[]\D*)?", re.IGNORECASE)
# Columns that describe samples in rows even when they hold numbers.
_ABOUT_SAMPLES = re.compile(
    r"series|replicate|batch|class|label|group|condition|treatment|dose|age|sex|days.to.*"
    r"|(.*[ ._])?(status|event|time|months|days)|(?-i:_?(OS|DSS|[DP]F[IS]|RFS)(_IND)?)",
    re.IGNORECASE,
)

SUMMARY = re.compile(r"((grand |row )?totals?|sum|mean|average):?", re.IGNORECASE)
# The columns of one sample's file from salmon, kallisto, RSEM, StringTie or the GDC.
_OF_ONE_SAMPLE = re.compile(
    r"tpm|fpkm|numreads|est_counts|expected_count|isopct|coverage"
    r"|((tpm|fpkm|fpkm_uq)_)?unstranded|stranded_(first|second)",
    re.IGNORECASE,
)
_MEASURE = re.compile(
    r"(?<![a-z])(lfq|ibaq|intensity|abundance|quantity|peptides|psm|score|coverage"
    r"|count|[fr]pkm|[ct]pm|normali[sz]ed)s?(?![a-z0-9])",
    re.IGNORECASE,
)


def annotation_marks(headings: Sequence[str]) -> list[bool]:
    """Which of a table's columns describe the genes, whatever they hold."""
    names = set(headings)

    def is_spread(heading: str) -> bool:
        found = _SPREAD.fullmatch(heading)
        return bool(found) and not names.isdisjoint([found[1][:-1], f"{found[1]}mean"])

    return [
        bool(_ANNOTATION.fullmatch(heading) or _STATISTIC.fullmatch(f"{before}\t{heading}"))
        or is_spread(heading)
        for before, heading in itertools.pairwise(["", *headings])
    ]


def heads_ids(heading: str) -> bool:
    return _ID.fullmatch(heading) is not None


def heads_gene_ids(heading: str) -> bool:
    return _GENE_ID.fullmatch(heading) is not None


def heads_sample_ids(heading: str) -> bool:
    return re.fullmatch(r"#?(sample|(sample[ ._-]?)?id)", heading.strip(), re.I) is not None


def heads_sample_names(heading: str) -> bool:
    """Wherever the column stands, so that a plain `id` will not do."""
    return _SAMPLE_NAME.fullmatch(heading) is not None


def heads_patients(heading: str) -> bool:
    return _PATIENT.fullmatch(heading) is not None


def heads_times(heading: str) -> bool:
    return _TIME.fullmatch(heading) is not None


def describes_samples(heading: str) -> bool:
    return (
        heads_times(heading) or heads_patients(heading) or bool(_ABOUT_SAMPLES.fullmatch(heading))
    )


def holds_ids(heading: str, numeric: bool) -> bool:
    """Of a typed table's first column, where `sample_1` or `gene_1` may well head values."""
    return not numeric or _NUMBERED_ID.fullmatch(heading) is not None


def never_heads_ids(heading: str) -> bool:
    return _NO_ID.fullmatch(heading) is not None


def named_alike(heading: str, other: str) -> bool:
    """As samples often are: `t1` and `t12`, or `liverA` and `liverB`."""
    stem, other = (re.sub(r"\d+", "", name) for name in (heading, other))
    return stem == other or (len(stem) > 4 and stem[:-1] == other[:-1])


def is_row_numbers(heading: str, cells: Sequence[str]) -> bool:
    """What pandas and R put first when they save a table that has no row names."""
    first = int(cells[0]) if cells and cells[0] in ("0", "1") else -1
    counting = all(cell == str(n) for n, cell in enumerate(cells, start=first))
    return heading in UNNAMED and first >= 0 and counting


def words_of(cells: Sequence[str]) -> set[str]:
    """The distinct words of a column of text. A few among numbers are faults to report instead."""
    if all(map(looks_numeric, cells[:8])):
        return set()
    words = {cell for cell in cells if not looks_numeric(cell) and not is_missing(cell)}
    return words if len(words) > sum(map(looks_numeric, cells)) else set()


def check_samples(samples: Sequence[str], annotations: Sequence[str], place: str) -> None:
    if SUMMARY.fullmatch(samples[-1]):
        raise InputError(f"{place}: {samples[-1]!r} is a summary, not a sample. Remove the column.")
    if len(samples) > 1 and all(map(_OF_ONE_SAMPLE.fullmatch, samples)):
        raise InputError(
            f"{place}: {some(samples)} are measures of one sample. Join one of them from each "
            "sample's file into a table, as tximport does, or choose one with --columns."
        )
    if "countsFromAbundance" in annotations and len(_by_measure(samples)) > 1:
        raise InputError(
            f"{place}: tximport's abundances, counts and lengths stand side by side. "
            "Save one of them, as in write.csv(txi$counts, ...), or give --columns '^counts'."
        )


def check_one_measure(samples: Sequence[str], place: str) -> None:
    """A wide report has scores beside its intensities, or counts beside its FPKM.

    One such word among other names, as in `PSM_1` and `Somite_1`, is only part of a sample's name.
    """
    if len(groups := _by_measure(samples)) < 2:
        return
    named = [group for group in reversed(groups) if names_a_measure(group[0])]
    unnamed = {_rest(heading) for heading in samples if not names_a_measure(heading)}
    # With its word gone, a total is left with nothing, and `a_FPKM` beside `a` with that name.
    if len(named) > 1 or all(
        _rest(heading) in unnamed or not _rest(heading) for heading in named[0]
    ):
        words = list(_MEASURE.finditer(heading := max(named, key=len)[0]))
        raise InputError(
            f"{place}: columns such as {some(group[0] for group in groups)} hold different "
            "measures. Choose the samples with --columns, as in --columns "
            f"{heading[words[0].start() : words[-1].end()]!r}, or take all with --columns ."
        )


def names_a_measure(heading: str) -> bool:
    return _MEASURE.search(heading) is not None


def _by_measure(headings: Sequence[str]) -> list[list[str]]:
    """A heading that names a measure and no sample is a total over the samples, so is apart."""
    if not names_a_measure(" ".join({*re.split(r"[\d\s]+", " ".join(headings))})):  # for speed
        return [list(headings)]
    groups = defaultdict(list)
    for heading in headings:
        words = frozenset(map(str.lower, _MEASURE.findall(heading)))
        is_total = bool(words) and not _rest(heading)
        groups[words, is_total].append(heading)
    return list(groups.values())


def _rest(heading: str) -> str:
    """The letters and digits that are no part of a measure's name."""
    return "".join(filter(str.isalnum, _MEASURE.sub("", heading)))
