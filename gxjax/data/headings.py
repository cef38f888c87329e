"""What a column's heading and first cells say about its part in a matrix."""

import itertools
import re
from collections.abc import Sequence

from gxjax.data.cells import is_missing, looks_numeric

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
