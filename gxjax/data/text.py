"""Opening a text file that may be gzipped, in any encoding that spreadsheets write."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from gxjax.errors import InputError

MOST_LINE_CHARACTERS = 2**27
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextlib.contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """The file's lines, with their endings."""
    with path.open("rb") as raw:
        gzipped = raw.peek(2)[:2] == b"\x1f\x8b"
        stream = gzip.GzipFile(fileobj=raw) if gzipped else raw
        try:
            guess = charset_normalizer.from_bytes(
                _telling_block(stream), cp_isolation=_ENCODINGS, threshold=10.0
            ).best()
            if guess is None:
                raise UnicodeError
            stream.seek(0)
            with io.TextIOWrapper(stream, guess.encoding, newline="") as text:
                yield _bounded_lines(text, path)
        except UnicodeError:
            raise InputError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as TSV or CSV."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{path} is cut off or damaged. Copy or download it again.") from None


def _telling_block(stream: io.BufferedIOBase) -> bytes:
    """The first block that is not plain ASCII, ending between characters."""
    while (block := stream.read(2**16)) and block.isascii():
        pass
    for _ in range(256):
        if not block[-1:].isascii():
            block += stream.read(2)
    return block


def _bounded_lines(text: io.TextIOBase, path: Path) -> Iterator[str]:
    while line := text.readline(MOST_LINE_CHARACTERS):
        if len(line) == MOST_LINE_CHARACTERS:
            raise InputError(f"{path} has a line of over {MOST_LINE_CHARACTERS:,} characters.")
        if "\0" in line:
            raise UnicodeError
        yield line.removeprefix("\ufeff")
