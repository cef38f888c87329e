"""Finding repeated and date-like gene ids, in time and memory fit for millions of them."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.bulk import pc
from gxjax.data.threads import in_order

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = rf"\d{{1,2}}-{_MONTH}(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{{4}}"
# A date that lost its format is a count of days since 1900. These span 1998 to 2036.
_DAY_NUMBER = r"^(3[6-9]|4\d)\d{3}$"
_IDS_AT_ONCE, _KEY_BYTES = 2**14, 32
_MIXERS = np.random.default_rng(0).integers(2**63, size=_KEY_BYTES // 8, dtype=np.uint64) * 2 + 1


def repeated(ids: pd.Index) -> pd.Index:
    """A hash table of all the ids would be several times their size, so keys are sorted first."""
    keys = np.concatenate(list(in_order(_keys, _parts(ids))))
    ordered = np.sort(keys)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    suspects = ids[np.isin(keys, shared)] if len(shared) else ids[:0]
    return suspects[suspects.duplicated()].unique()


def date_like(ids: pd.Index) -> list[str]:
    def dates(part: Any) -> list[str]:
        marked = part.filter(pc.invert(pc.ascii_is_alnum(part)))
        found = marked.filter(pc.match_substring_regex(marked, f"(?i)^({_DATE})$")).to_pylist()
        numbers = part.filter(pc.ascii_is_decimal(part))
        days = (
            2 * len(numbers) < len(part)
            and pc.all(pc.match_substring_regex(numbers, _DAY_NUMBER)).as_py()
        )
        return found + numbers.to_pylist() if days else found

    return [name for found in in_order(dates, _parts(ids)) for name in found]


def _parts(ids: pd.Index) -> list[Any]:
    chunks = pa.chunked_array(pa.array(ids, pa.large_string())).chunks
    return [c[at : at + _IDS_AT_ONCE] for c in chunks for at in range(0, len(c), _IDS_AT_ONCE)]


def _keys(part: Any) -> NDArray[np.uint64]:
    ends = pc.binary_slice(part.view(pa.large_binary()), -_KEY_BYTES).view(pa.large_string())
    padded = pc.ascii_rpad(ends, _KEY_BYTES, "\0").buffers()[2]
    words = np.frombuffer(padded, np.uint64, len(part) * len(_MIXERS))
    return words.reshape(len(part), -1) @ _MIXERS
