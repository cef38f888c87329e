"""A text file's lines, whatever its compression, encoding and line endings."""

import bz2
import codecs
import contextlib
import gzip
import itertools
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from gxjax.data import limits
from gxjax.errors import InputError

_BLOCK_BYTES = 2**20
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_NOT_TEXT = {
    b"\x89HDF": "is HDF5, which cannot be a sheet or be packed. Decompress it, or export it",
    b"PK\x03\x04": "is a zip archive, not text. Unpack it",
    b"RDX": "holds R objects. Save the table from R with write.csv",
    b"X\n\0\0": "holds an R object. Save the table from R with write.csv",
}


class Text:
    """Lines, taken one at a time or in blocks. `line` is the number of the last one taken.

    Blocks are UTF-8, and each of their lines ends in a line feed.
    """

    def __init__(self, blocks: Iterator[bytes], name: str, line: int = 0) -> None:
        self.name, self.line = name, line
        self._blocks, self._block, self._taken = blocks, b"", 0

    def __iter__(self) -> "Text":
        return self

    def __next__(self) -> str:
        while self.between_blocks:
            self._block, self._taken = next(self._blocks), 0
        start, self._taken = self._taken, self._block.index(b"\n", self._taken) + 1
        self.line += 1
        return self._block[start : self._taken].decode()

    @property
    def between_blocks(self) -> bool:
        return self._taken == len(self._block)

    def put_back(self, lines: list[str]) -> None:
        """Undo the taking of the last lines."""
        raw = "".join(lines).encode()
        if len(raw) <= self._taken:
            self._taken -= len(raw)
        else:
            self._block, self._taken = raw + self._block[self._taken :], 0
        self.line -= len(lines)

    def peek(self) -> str:
        """The next 64 kB or so, left in place."""
        if self.between_blocks:
            self._block, self._taken = next(self._blocks, b""), 0
        return self._block[self._taken : self._taken + 2**16].decode(errors="ignore")

    def rest(self) -> Iterator[bytes]:
        """Take all that is left. These lines are not counted."""
        block, self._block, self._taken = self._block[self._taken :], b"", 0
        return filter(None, itertools.chain([block], self._blocks))

    def end_at(self, marker: str) -> None:
        """End before the line that starts with the marker. Without one, the file is cut off."""

        def until(blocks: Iterator[bytes]) -> Iterator[bytes]:
            for block in blocks:
                if (found := block.find(marker.encode())) >= 0:
                    yield block[: block.rfind(b"\n", 0, found) + 1]
                    return
                yield block
            raise InputError(f"{self.name} is cut off before {marker}. Download it again.")

        self._blocks = until(self.rest())


@contextlib.contextmanager
def open_lines(path: Path) -> Iterator[Text]:
    """Open a text file, which may be compressed, as its lines."""
    with path.open("rb") as file:
        yield Text(_whole_lines(_in_utf8(_unpacked(file, path), path), path), str(path))


def first_bytes(path: Path) -> bytes:
    """The bytes by which binary formats are known."""
    with path.open("rb") as file:
        return file.read(8)


def suffix_of(path: Path) -> str:
    """The name's ending in lower case, before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _unpacked(file: Any, path: Path) -> Iterator[bytes]:
    """The file's bytes in pieces, decompressed if need be."""
    start = file.peek(8)
    unpack = next((opener for magic, opener in _UNPACKERS.items() if start.startswith(magic)), None)
    stream: IO[bytes] = unpack(file) if unpack else file
    size = 0
    try:
        while piece := stream.read(_BLOCK_BYTES):
            for magic, why in _NOT_TEXT.items():
                if size == 0 and piece.startswith(magic):
                    raise InputError(f"{path} {why}.")
            for _ in range(256):  # end between characters, so that the encoding can be judged
                if piece[-1:].isascii():
                    break
                piece += stream.read(2)
            size += len(piece)
            if unpack and limits.unpacks_too_far(size, file.tell(), limits.TEXT_EXPANSION):
                raise InputError(
                    f"{path} unpacks to over {limits.TEXT_EXPANSION} times its size. "
                    "If it really is a table, decompress it first."
                )
            yield piece
    except (EOFError, OSError, zlib.error, lzma.LZMAError):
        raise InputError(f"{path} is cut off or damaged. Copy or download it again.") from None


def _in_utf8(pieces: Iterator[bytes], path: Path) -> Iterator[bytes]:
    """Re-encode the pieces as UTF-8. The first that is not ASCII gives the encoding."""
    unreadable = InputError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252, or any other format that "
        "gxjax reads. Save it as TSV or CSV; if it is an archive, unpack it."
    )
    for piece in pieces:
        if piece.isascii() and b"\0" not in piece:
            yield piece
            continue
        # A table is not prose: with one character to score, the first encoding that decodes wins.
        found = charset_normalizer.from_bytes(
            piece,
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            steps=1,
            chunk_size=1,
            threshold=10.0,
            preemptive_behaviour=False,
        ).best()
        if found is None:
            raise unreadable
        try:
            for text in codecs.iterdecode(itertools.chain([piece], pieces), found.encoding):
                if "\0" in text:
                    raise unreadable
                yield text.replace("\ufeff", "").encode()
        except UnicodeError:
            raise unreadable from None


def _whole_lines(pieces: Iterator[bytes], path: Path) -> Iterator[bytes]:
    """Regroup the pieces into blocks of whole lines, each of which ends in a line feed."""
    held: list[Any] = []
    for piece in pieces:
        # A carriage return at the very end may be half of a Windows line ending.
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if end:
            yield _with_line_feeds(b"".join([*held, memoryview(piece)[:end]]))
            held = []
        held.append(piece[end:])
        if sum(map(len, held)) > limits.LINE_BYTES:
            raise InputError(
                f"{path} has a line of over {limits.LINE_BYTES:,} bytes. "
                "Save a matrix this wide as h5ad, or with its longer side in rows."
            )
    if any(held):
        yield _with_line_feeds(b"".join([*held, b"\n"]))


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
