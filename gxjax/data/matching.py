"""Matching a sheet's ids to a matrix's, where they are a usual rewriting apart."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.cells import looks_numeric, pc
from gxjax.data.headings import is_id_heading, is_patient_heading, is_sample_sheet_heading
from gxjax.data.labels import TEXT, folded

# Ensembl's and RefSeq's alone: AC012345.1 and AC012345.2 are two genes.
_VERSION = r"^(ens[a-z]*\d+|[nx][mrp]_\d+)\.\d+$"
# Where an id may end within a longer one. A sign or a decimal is part of what it follows.
_END = re.compile(r"(?<=.)(?=[^\w+.-]|_|-[^\W_]|\.(?!\d))|(?<=\d)(?=[^\W\d_])")
_BARCODE = re.compile(r"(TCGA|TARGET)[-._][A-Z\d]{2}[-._][A-Z\d]|GTEX[-._][A-Z\d]", re.IGNORECASE)
_MOST_ALIKE, _MOST_PARTS = 16, 12
_SHORTEST_NUMBER = 4
BY_PREFIX = "by the start of the longer id"


class IdMatch(NamedTuple):
    """An id as a sheet lists it, the matrix's id that it stands for, and how they were matched.

    `tail` is what follows in the matrix's id, if that is the longer.
    """

    listed: str
    known: str
    how: str
    tail: str = ""


class _Prefix(NamedTuple):
    """The shorter id with which a longer one starts, and what follows it there."""

    id: str
    tail: str


class KnownIds:
    """The ids of one axis of a matrix, in which to look for those of a sheet."""

    def __init__(self, ids: pd.Index) -> None:
        self.ids, self.names = ids, set(ids.tolist())

    def pairs(self, listed: Iterable[str], heading: str = "") -> list[IdMatch]:
        """Match the listed ids that are not spelt as the matrix's. A patient may match several."""
        names = set(listed)
        if names >= self.names or names <= self.names:
            return []
        pairs = self._rewritten(names)
        if pairs or not names.isdisjoint(self.names):
            return pairs
        return self._by_prefix(names, heading)

    def found(self, listed: Iterable[str]) -> set[str]:
        """Those of the listed ids that are the matrix's, as they are or rewritten."""
        names = set(listed)
        return (names & self.names) | {pair.listed for pair in self._rewritten(names)}

    def id_column(
        self,
        headings: Sequence[str],
        columns: Sequence[Any],
        row_numbers: Literal["written", "implied"] | None,
    ) -> int:
        """Which of a sheet's columns, which are Arrow arrays of text, has its ids.

        The first may be `row_numbers`, written in a file or implied by a DataFrame's default index.
        They match numbered ids by chance, so they count only if no other column does as well.
        """
        if len(columns) == 1:
            return 0
        if row_numbers is None:
            return self._best_column(headings, columns) or 0
        for place, heading in enumerate(headings):
            headed = self.ids.name == "sample" and is_sample_sheet_heading(heading)
            if headed and self.found(_distinct(columns[place])):
                return place
        if (later := self._best_column(headings[1:], columns[1:])) is None:
            return 1 if self._best_column(headings[:1], columns[:1]) is None else 0
        best = later + 1
        in_first, in_best = (self.found(_distinct(columns[place])) for place in (0, best))
        if len(in_best) == len(in_first) > 0 and all(map(looks_numeric, in_best)):
            return best if row_numbers == "implied" or is_id_heading(headings[best]) else 0
        return 0 if len(in_best) < len(in_first) and all(map(looks_numeric, in_best)) else best

    def _best_column(self, headings: Sequence[str], columns: Sequence[Any]) -> int | None:
        """The column that has the most of the ids, or the first if it has any."""
        counts = []
        for place, (heading, column) in enumerate(zip(headings, columns, strict=True)):
            found = self.found(_distinct(column))
            if place == 0 and found:
                return 0
            # Numbers may match by chance, so they count only under a heading for ids.
            counts.append(
                len(found) * (is_id_heading(heading) or not all(map(looks_numeric, found)))
            )
        if not any(counts):
            for place, (heading, column) in enumerate(zip(headings, columns, strict=True)):
                headed = is_id_heading(heading) or is_patient_heading(heading)
                # A group's name may start its samples' ids too.
                if place == 0 or headed or "barcode" in heading.lower():
                    pairs = self._by_prefix(_distinct(column), heading)
                    counts[place] = len({pair.listed for pair in pairs})
        return counts.index(max(counts)) if any(counts) else None

    def resembling(self, listed: Iterable[str]) -> list[tuple[str, str]]:
        """Listed and known ids that are alike but for case, punctuation, padding and version."""
        names = pa.array(list(listed), pa.large_string())
        keys, known, known_keys = _loose_keys(names), *self._loose
        near, alike = pc.is_in(known_keys, keys), defaultdict(list)
        for key, name in zip(
            *(a.filter(near).to_pylist() for a in (known_keys, known)), strict=True
        ):
            alike[key].append(name)
        return [
            (name, other)
            for name, key in zip(names.to_pylist(), keys.to_pylist(), strict=True)
            if len(alike[key]) <= _MOST_ALIKE
            for other in alike[key]
        ]

    @functools.cached_property
    def _loose(self) -> tuple[Any, Any]:
        known = pa.array(list(self.names), pa.large_string())
        return known, _loose_keys(known)

    def _rewritten(self, names: set[str]) -> list[IdMatch]:
        """Match ids that are a usual rewriting apart: one to one, but for differences of case."""
        if not (unknown := names - self.names):
            return []
        pairs = [
            IdMatch(*ids, how) for ids in self.resembling(unknown) if (how := _rewriting(*ids))
        ]
        choices = Counter(pair.listed for pair in pairs)
        claims = Counter(known for _, known in {(folded(p.listed), p.known) for p in pairs})
        return sorted(
            pair
            for pair in pairs
            if choices[pair.listed] == claims[pair.known] == 1 and pair.known not in names
        )

    def _by_prefix(self, names: set[str], heading: str) -> list[IdMatch]:
        """Match samples to their patients' ids, or ids that differ by one and the same tail."""
        if self.ids.name != "sample":
            return []
        if within := id_prefixes(self.names, names):
            within = (
                within if is_patient_heading(heading) else _unambiguous(within, len(self.names))
            )
            return sorted(
                IdMatch(start.id, long, BY_PREFIX, start.tail) for long, start in within.items()
            )
        within = _unambiguous(id_prefixes(names, self.names), len(self.names))
        return sorted(IdMatch(long, start.id, BY_PREFIX) for long, start in within.items())


def among(ids: Any, others: Any) -> NDArray[np.bool_]:
    """Which of the ids are among the others. pandas' `isin` converts those one by one."""
    ids, others = (pa.array(pd.array(names, TEXT), pa.large_string()) for names in (ids, others))
    return pc.is_in(ids, others).to_numpy(zero_copy_only=False)


def id_prefixes(long: set[str], short: set[str]) -> dict[str, _Prefix]:
    """For each long id, the longest of the short ones that it starts with, however rewritten."""
    ids = {_dashed(n): n for n in short if len(n) >= _SHORTEST_NUMBER or not looks_numeric(n)}
    heads = {}
    for name in long:
        spelt = _dashed(name)
        heads[name] = [spelt[: end.start()] for end in _END.finditer(spelt)][:_MOST_PARTS]
    every = {head for each in heads.values() for head in each}
    rewritten = KnownIds(pd.Index(list(ids))).pairs(every)
    ids |= {pair.listed: ids[pair.known] for pair in rewritten}
    return {
        name: _Prefix(ids[head], name[len(head) :])
        for name, each in heads.items()
        for head in each
        if head in ids
    }


def _unambiguous(within: dict[str, _Prefix], n_samples: int) -> dict[str, _Prefix]:
    """Keep barcodes, and the ids with the commonest tail, which therefore match one to one.

    Beside `.bam`, the tail `_IFN.bam` says more about a sample, so it is never the one. Nor is a
    tail that only one of several samples has.
    """
    barcodes = {long: start for long, start in within.items() if _BARCODE.match(start.id)}
    tails = Counter(start.tail for long, start in within.items() if long not in barcodes)
    plain = {t: n for t, n in tails.items() if not any(t[at:] in tails for at in range(1, len(t)))}
    most = max([min(2, n_samples), *plain.values()])
    usual = [tail for tail, n in plain.items() if n == most]
    return barcodes | {long: start for long, start in within.items() if [start.tail] == usual}


def _dashed(name: str) -> str:
    """A barcode with its own punctuation, where R has put full stops."""
    return re.sub("[._]", "-", name) if _BARCODE.match(name) else name


def _distinct(column: Any) -> set[str]:
    return set(column.unique().drop_null().to_pylist())


def _loose_keys(names: Any) -> Any:
    """For each name, a key that no rewriting changes."""
    keys = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(names, "NFKD")))
    for pattern, kept in ((_VERSION, r"\1"), (r"[^\pL\pN]+", ""), ("^[x0]+", "")):
        keys = pc.replace_substring_regex(keys, pattern, kept)
    return keys


def _rewriting(listed: str, known: str) -> str | None:
    """How two ids are the same, in words for a note, or None if they are not."""
    first, second = folded(listed), folded(known)
    if first == second:
        return "whatever their case and spacing"
    if _as_r_name(first) == second or _as_r_name(second) == first:
        return "through R's make.names"
    if re.sub(_VERSION, r"\1", first) == re.sub(_VERSION, r"\1", second):
        return "without version suffixes"
    if (first + second).isdecimal() and first.lstrip("0") == second.lstrip("0"):
        return "without leading zeros"
    return None


def _as_r_name(name: str) -> str:
    starts_well = re.match(r"[^\W\d_]|\.(?!\d)", name)
    return re.sub(r"[^\w.]", ".", name if starts_well else "x" + name)
