"""The one exception that users are meant to see, and how messages name things."""

import os
from collections.abc import Iterable
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the remedy."""


def some(names: Iterable[object], most: int = 5) -> str:
    """A few names for a message, quoted so that stray spaces and control characters show."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def short_path(path: Path) -> str:
    """A path without the folders that name users: relative, or only a name if it is elsewhere."""
    whole, here = Path(os.path.abspath(path)), Path.cwd()  # noqa: PTH100 (links stay as named)
    in_line = whole.is_relative_to(here) or here.is_relative_to(whole)
    return os.path.relpath(whole) if in_line else whole.name
