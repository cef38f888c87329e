"""Writing files so that a failure or a kill never leaves a half-written one under its name."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path


@contextlib.contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Give a temporary path for each path, and rename them all, in order, if the block succeeds."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    drafts = [path.with_name(f".{secrets.token_hex(6)}.partial") for path in paths]
    try:
        yield drafts
        for draft in drafts:
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
