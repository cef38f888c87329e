"""SHA-256 checksums of files and folders, and the one that ends an archive."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_LABEL = b"\ngxjax sha256 "
_TRAILER_BYTES, _BYTES_AT_ONCE = len(_LABEL) + 64, 2**20


def checksum(parts: Iterable[Any]) -> str:
    """The checksum of bytes or buffers, joined."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def path_checksum(path: Path) -> str:
    """The checksum of a file, or of the listing of a folder's files."""
    if path.is_dir():
        return checksum(line.encode(errors="surrogateescape") for line in listing(path, [path]))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def listing(folder: Path, paths: Iterable[Path]) -> list[str]:
    """A line as `sha256sum` prints it in `folder`, for each file at or under the `paths`."""
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    names = sorted(file.relative_to(folder).as_posix() for file in files)
    return [f"{path_checksum(folder / name)}  {name}\n" for name in names]


def append_checksum(path: Path) -> None:
    """End a file with the checksum of all that comes before. HDF5 ignores bytes past its data."""
    trailer = _LABEL + path_checksum(path).encode()
    with path.open("ab") as file:
        file.write(trailer)


def verify_checksum(path: Path) -> bool:
    """Whether a file ends with a checksum. One that does not match is an OSError."""
    size = max(path.stat().st_size - _TRAILER_BYTES, 0)
    with path.open("rb") as file:
        file.seek(size)
        if not (trailer := file.read()).startswith(_LABEL):
            return False
        file.seek(0)
        starts = range(0, size, _BYTES_AT_ONCE)
        found = checksum(file.read(min(_BYTES_AT_ONCE, size - start)) for start in starts)
    if trailer != _LABEL + found.encode():
        raise OSError("its checksum does not match")
    return True
