"""Public data sets, fetched once and kept in the user's cache."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from gxjax.data.files import replacing
from gxjax.data.matrix import Matrix
from gxjax.data.reading import read
from gxjax.errors import InputError
from gxjax.machine import cache_folder

__all__ = ["golub"]

_GENEPATTERN = (
    "https://raw.githubusercontent.com/genepattern/genepattern-server/"
    "3db821c594426816eac184750115e84ca0a81bff/test/data/all_aml/"
)
_SHA256 = {
    "all_aml_train.gct": "df370ad8b7faed57dd2eb7b4d3cf7a65851344a9fa46abdb295318f79b090b23",
    "all_aml_train.cls": "9cac2558ebf0b8cfda238bfb0b874b1bc5b74281e2907c1848cb43e00b757dd7",
}
_MOST_BYTES, _TIMEOUT_SECONDS = 2**24, 60


def golub(cache: str | os.PathLike[str] | None = None) -> Matrix:
    """Fetch the 38 training samples of Golub et al. (1999), Science 286:531, from GenePattern.

    Args:
        cache: The folder into which the first call downloads 1.5 MB. The default is
            `~/.cache/gxjax/datasets`.

    Returns:
        A `Matrix` of 7,129 probes on a linear scale. The samples' column `class` is ALL or AML.
    """
    folder = cache_folder() / "datasets" if cache is None else Path(cache).expanduser()
    values, classes = (_fetched(folder / name, digest) for name, digest in _SHA256.items())
    return read(values, samples=classes, scale="linear")


def _fetched(path: Path, digest: str) -> Path:
    """Download a file unless it is there already, and verify its checksum."""
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest:
        return path
    address = _GENEPATTERN + path.name
    try:
        with urllib.request.urlopen(address, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"Cannot download {address} ({error}). Fetch it another way, and save it as {path}."
        ) from None
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(
            f"{address} gave a file with the wrong checksum, which was not kept. "
            f"Try again, or save the right file as {path}."
        )
    with replacing([path]) as (draft,):
        draft.write_bytes(content)
    return path
