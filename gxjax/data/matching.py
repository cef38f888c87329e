"""Matching a sheet's ids to a matrix's, where they are a usual rewriting apart."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.bulk import pc
from gxjax.data.cells import looks_numeric
from gxjax.data.dtypes import TEXT
from gxjax.data.headings import heads_ids
from gxjax.data.labels import folded

# Ensembl's and RefSeq's alone: AC012345.1 and AC012345.2 are two genes.
_VERSION = r"^(ens[a-z]*\d+|[nx][mrp]_\d+)\.\d+$"
_PART = re.compile(r"[^\W_]*?\d(?=[^\W\d_])|[^\W_]+")
_HEADS_PATIENTS = re.compile("patient|case|subject|donor|participant|barcode", re.IGNORECASE)
_MOST_ALIKE, _MOST_PARTS = 16, 12
_SHORTEST_NUMBER = 4
BY_START = "by the start of the longer id"


class Pair(NamedTuple):
    """An id as a sheet lists it, the matrix's id that it stands for, and how they were matched."""

    listed: str
    known: str
    how: str


class KnownIds:
    """The ids of one axis of a matrix, in which to look for those of a sheet."""

    def __init__(self, ids: pd.Index) -> None:
        self.ids, self.names = ids, set(ids.tolist())

    def pairs(self, listed: Iterable[str]) -> list[Pair]:
        """The matches that are not exact. A patient's id may match several samples."""
        names = set(listed)
        if names >= self.names or names <= self.names:
            return []
        pairs = self._rewritten(names)
        return pairs if pairs or not names.isdisjoint(self.names) else self._by_start(names)

    def found(self, listed: Iterable[str]) -> set[str]:
        """Those of the listed ids that are the matrix's, as they are or rewritten."""
        names = set(listed)
        return (names & self.names) | {pair.listed for pair in self._rewritten(names)}

    def best_column(self, headings: Sequence[str], columns: Sequence[Iterable[str]]) -> int | None:
        """The first column if it has any of the ids, and otherwise the one with the most."""
        counts = []
        for place, (heading, cells) in enumerate(zip(headings, columns, strict=True)):
            found = self.found(cells)
            if place == 0 and found:
                return 0
            # Numbers may match by chance, so they count only under a heading for ids.
            counts.append(len(found) * (heads_ids(heading) or not all(map(looks_numeric, found))))
        if not any(counts):
            # A group's name may start its samples' ids too.
            counts = [
                len({pair.listed for pair in self._by_start(set(cells))})
                if place == 0 or heads_ids(heading) or _HEADS_PATIENTS.search(heading)
                else 0
                for place, (heading, cells) in enumerate(zip(headings, columns, strict=True))
            ]
        return counts.index(max(counts)) if any(counts) else None

    def resembling(self, listed: Iterable[str]) -> list[tuple[str, str]]:
        """Listed and known ids that are alike but for case, punctuation, padding and version."""
        names = pa.array(list(listed), pa.large_string())
        keys, known, known_keys = _loosely(names), *self._loose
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
        return known, _loosely(known)

    def _rewritten(self, names: set[str]) -> list[Pair]:
        """One to one, but that an id may be listed in several cases."""
        if not (unknown := names - self.names):
            return []
        pairs = [Pair(*ids, how) for ids in self.resembling(unknown) if (how := _rewriting(*ids))]
        choices = Counter(pair.listed for pair in pairs)
        claims = Counter(known for _, known in {(folded(p.listed), p.known) for p in pairs})
        return sorted(
            pair
            for pair in pairs
            if choices[pair.listed] == claims[pair.known] == 1 and pair.known not in names
        )

    def _by_start(self, names: set[str]) -> list[Pair]:
        """Samples within their patients' ids, or else patients within their one sample's id."""
        if self.ids.name != "sample":
            return []
        if within := _starts(self.names, names):
            return sorted(Pair(short, long, BY_START) for long, short in within.items())
        within = _starts(names, self.names)
        return sorted(Pair(long, short, BY_START) for long, short in within.items())


def among(ids: Any, others: Any) -> NDArray[np.bool_]:
    """Which of the ids are among the others. pandas' `isin` converts those one by one."""
    ids, others = (pa.array(pd.array(names, TEXT), pa.large_string()) for names in (ids, others))
    return pc.is_in(ids, others).to_numpy(zero_copy_only=False)


def parts_of(name: str) -> tuple[str, ...]:
    """`TCGA-ZZ-9000-01A` has the parts tcga, zz, 9000, 01 and a, also after R's make.names."""
    return tuple(_PART.findall(re.sub(r"^X(?=\d)", "", name).lower()))


def _starts(long: set[str], short: set[str]) -> dict[str, str]:
    """For each long id, the longest of the short ones whose parts it starts with."""
    by_parts = defaultdict(list)
    for name in short:
        if len(name) >= _SHORTEST_NUMBER or not looks_numeric(name):
            by_parts[parts_of(name)].append(name)
    found = {}
    for name in long:
        parts = parts_of(name)
        starts = (parts[:n] for n in range(min(len(parts) - 1, _MOST_PARTS), 0, -1))
        if len(named := next(filter(None, map(by_parts.get, starts)), [])) == 1:
            found[name] = named[0]
    return found


def _loosely(names: Any) -> Any:
    """A key that no rewriting changes."""
    keys = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(names, "NFKD")))
    for pattern, kept in ((_VERSION, r"\1"), (r"[^\pL\pN]+", ""), ("^[x0]+", "")):
        keys = pc.replace_substring_regex(keys, pattern, kept)
    return keys


def _rewriting(listed: str, known: str) -> str | None:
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
