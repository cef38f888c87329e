"""What a column's heading and first cells say about its role. Every known heading is here."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from gxjax.data.cells import is_missing, looks_numeric
from gxjax.errors import InputError, some


def _matching(pattern: str) -> Callable[[str], bool]:
    """A test of whether a whole heading matches the pattern, in any case."""
    match = re.compile(pattern, re.IGNORECASE).fullmatch
    return lambda heading: match(heading) is not None


UNNAMED = ("", "Unnamed: 0")

# Headings of ids: of any kind, of those that may be numbers, and of what is never an id.
is_id_heading = _matching(
    r"|x|.*(gene|probe|feature|transcript|protein|symbol|name|entrez|accession).*|samples?|#?sampleid"
    r"|time(s|stamp|points?|[\W_]\D*)?|(?-i:[Tt]ime[A-Z]\D*)"
    r"|(.*[ ._#])?(id|id_ref|y?orf|mz)|ncbi|hgnc|ensembl|refseq|uniprot"
)
is_numeric_id_heading = _matching(r"gene|probe|entrez.*|id_ref|(gene|probe|feature)?[ ._]?id")
is_never_id_heading = _matching(
    r"(.*[ ._])?description|#?chr(om(osome)?)?|seqnames?|start|end|stop|.*(type|class|category)"
)

# Headings of genes. A list of genes may have any heading with one of these words, but only the
# usual ones leave no doubt that its first line is no gene.
is_gene_heading = _matching(
    r"(gene|target|probe|feature|protein|transcript|detector|assay)s?[ ._]?(id|name|symbol)?|symbol"
)
_LIST_WORDS = "signature|marker|candidate|regulator|housekeeping|list|ensembl|hgnc"
is_list_heading = _matching(rf".*({_LIST_WORDS}).*|tfs?|v1|0")
is_usual_list_heading = _matching(
    rf"|x|v1|0|id|id_ref|name|from|source|({_LIST_WORDS}|entrez)s?([ ._]?gene)?([ ._]?(id|symbol))?"
)

# Headings of samples. A plain `id` means them in a sample sheet, but not in any table.
is_sample_heading = _matching(r"samples?[ ._-]?(id|name)?")
is_sample_sheet_heading = _matching(r"\s*#?(sample|(sample[ ._-]?)?id)\s*")
is_barcode_heading = _matching(r"0|v1|index|.*(barcode|cell|bc_).*")
is_patient_heading = _matching(
    r"(.*[\W_])?(patient|case|subject|donor|participant)s?"
    r"[\W_]?((submitter.)?id|identifier|barcode|name|no|number)?"
)
is_time_heading = _matching(r"(time([ ._]?point)?|hour|minute|day|week)s?([ ._(\[]\D*)?")
_is_clinical_heading = _matching(
    r"series|replicate|batch|class|label|group|condition|treatment|dose|age|sex|days.to.*"
    r"|(.*[ ._])?(status|event|time|months|days)|(?-i:_?(OS|DSS|[DP]F[IS]|RFS)(_IND)?)"
)

# Words that say whether the whole numbers under a heading are amounts, or codes for groups.
_AMOUNT_OR_CODE = re.compile(
    r"(?P<amount>(time(point)?|t|sec(ond)?|min(ute)?|h|hr|hour|day|week|month|year|[hd]p[fi]|age"
    r"|dose|dosage|conc(entration)?|[mnu][gm]|gy|temp(erature)?|size|weight|score|count|node)s?)"
    r"|(?P<code>(group|grp|class|cluster|(sub|geno|cell)?type|category|arm|batch(es)?|block"
    r"|plate|lane|run|site|cent(er|re)|cohort|patient|donor|subject|individual|mouse|animal|pair"
    r"|condition|participant|stage|grade|litter|cage|line|strain|rep(licate)?|id|code)s?)"
)
_LINKS = ("of", "at", "per", "in")

# Columns that describe genes even when they hold numbers or nothing.
_is_annotation_heading = _matching(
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
    r"|(lower|upper)[ ._]?(bound|limit|ci)|std?[ ._]?(err|dev)|nbeads|narrays)"
)
# DESeq2's, limma's and edgeR's statistics could be samples, but for the column before them.
_STATISTIC = re.compile(r"lfcSE\tstat|AveExpr\t[tF]|adj\.P\.Val\tB|logCPM\t(F|LR)")
# So could `leaf_lower` and `rat_SD`, but for a column of the values that they are about.
_SPREAD = re.compile(r"(.+[ ._])(lower|upper|sd|se|sem)", re.IGNORECASE)

is_summary = _matching(r"((grand |row )?totals?|sum|mean|average):?")
# The columns of one sample's file from salmon, kallisto, RSEM, StringTie or the GDC.
_is_single_sample_heading = _matching(
    r"tpm|fpkm|numreads|est_counts|expected_count|isopct|coverage"
    r"|((tpm|fpkm|fpkm_uq)_)?unstranded|stranded_(first|second)"
)
_MEASURE = re.compile(
    r"(?<![a-z])(lfq|ibaq|intensity|abundance|quantity|peptides|psm|score|coverage"
    r"|count|[fr]pkm|[ct]pm|normali[sz]ed)s?(?![a-z0-9])",
    re.IGNORECASE,
)


def annotation_mask(headings: Sequence[str]) -> list[bool]:
    """Which of a table's columns describe the genes, whatever they hold."""
    names = set(headings)

    def is_spread(heading: str) -> bool:
        found = _SPREAD.fullmatch(heading)
        return bool(found) and not names.isdisjoint([found[1][:-1], f"{found[1]}mean"])

    return [
        _is_annotation_heading(heading)
        or bool(_STATISTIC.fullmatch(f"{before}\t{heading}"))
        or is_spread(heading)
        for before, heading in itertools.pairwise(["", *headings])
    ]


def describes_samples(heading: str) -> bool:
    """Whether a column describes the samples in its rows, even if it holds numbers."""
    return is_time_heading(heading) or is_patient_heading(heading) or _is_clinical_heading(heading)


def names_an_amount(heading: str) -> bool | None:
    """True for an amount such as a dose, False for a code such as a batch, and else None."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
    # The last such word counts: `age_of_donor` is an age, and `patient_age` is not a patient.
    for word in reversed(list(itertools.takewhile(lambda w: w not in _LINKS, words))):
        if found := _AMOUNT_OR_CODE.fullmatch(word):
            return found.lastgroup == "amount"
    return None


def holds_ids(heading: str, numeric: bool) -> bool:
    """Whether a table's first column holds ids. Numbers under `gene_1` may well be values."""
    return not numeric or is_numeric_id_heading(heading)


def named_alike(heading: str, other: str) -> bool:
    """Whether two headings are alike as samples' are: `t1` and `t12`, or `liverA` and `liverB`."""
    stem, other = (re.sub(r"\d+", "", name) for name in (heading, other))
    return stem == other or (len(stem) > 4 and stem[:-1] == other[:-1])


def is_row_numbers(heading: str, cells: Sequence[str]) -> bool:
    """Whether a column only counts the rows, as pandas and R write it without row names."""
    first = int(cells[0]) if cells and cells[0] in ("0", "1") else -1
    counting = all(cell == str(n) for n, cell in enumerate(cells, start=first))
    return heading in UNNAMED and first >= 0 and counting


def words_of(cells: Sequence[str]) -> set[str]:
    """The distinct words of a column of text, or none if it is mostly numbers."""
    if all(map(looks_numeric, cells[:8])):
        return set()
    words = {cell for cell in cells if not looks_numeric(cell) and not is_missing(cell)}
    return words if len(words) > sum(map(looks_numeric, cells)) else set()


def check_samples(samples: Sequence[str], annotations: Sequence[str], place: str) -> None:
    """Refuse columns of numbers that are a total, or several measures of one sample."""
    if is_summary(samples[-1]):
        raise InputError(f"{place}: {samples[-1]!r} is a summary, not a sample. Remove the column.")
    if len(samples) > 1 and all(map(_is_single_sample_heading, samples)):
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
    """Refuse columns of different measures, such as counts beside FPKM.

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
    """Group headings by the measure that they name. One that names no sample is a total."""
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
