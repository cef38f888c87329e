"""The one exception that users are meant to see."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the remedy."""


def some(names: Iterable[object], most: int = 5) -> str:
    """A few names for a message, quoted so that stray spaces and control characters show."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
