"""Printing text that may hold users' ids."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, *, to_errors: bool = False) -> None:
    """Print a line. Control characters are spelt out, and so is what the terminal cannot encode.

    If nobody reads the stream, as after `| head`, the command goes on without it.
    """
    if (stream := sys.stderr if to_errors else sys.stdout) is None:
        return
    text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        # What is left in the buffer would fail again when Python exits.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning as one line, without the source that raised it."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say(f"gxjax: {message}", to_errors=True)
        yield
