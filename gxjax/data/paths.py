"""Paths that are fit to pass on, without the folders that name users."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def without_outer_folders(record: Any, paths: Iterable[Path]) -> Any:
    """JSON's values, with no mention of the folders around the working one, which name users.

    The `paths`, and the files beside them, become relative to the working folder if they are
    inside it. Otherwise only their names are left. Any other path loses the folders that it shares
    with the working one.
    """
    shorter = {}
    for path in paths:
        if path.name:
            shorter[str(path)] = short_path(path)
        if path.parent.name:
            shorter[f"{path.parent}{os.sep}"] = short_path(path).removesuffix(path.name)
    shorter |= {f"{folder}{os.sep}": "" for folder in (Path.cwd(), *Path.cwd().parents[:-1])}
    longest_first = sorted(shorter, key=len, reverse=True)
    pattern = re.compile(rf"(?<![^\s'\"(])({'|'.join(map(re.escape, longest_first))})")

    def within(value: Any) -> Any:
        if isinstance(value, dict):
            return {within(key): within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(within, value))
        return pattern.sub(lambda found: shorter[found[0]], value) if type(value) is str else value

    return within(record)


def short_path(path: Path) -> str:
    """Relative to the working folder, or the name alone of a file outside it."""
    whole, here = Path(os.path.abspath(path)), Path.cwd()  # noqa: PTH100 (links stay as named)
    in_line = whole.is_relative_to(here) or here.is_relative_to(whole)
    return os.path.relpath(whole) if in_line else whole.name
