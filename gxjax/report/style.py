"""The colours and settings that all plots share, and users' text shown as it was written."""

import functools
import os
from collections.abc import Iterable
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, YELLOW, INK = "#cc79a7", "#56b4e9", "#d9c92e", "#222222"
GREY, PALE = "#767676", "#c4c4c4"
DIVERGING = "RdBu_r"

_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK, YELLOW)
_MARKERS = "os^Dv<>"

SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # a title that is placed automatically measures all the ticks again
    "lines.linewidth": 1.4,
    "savefig.dpi": 200,
    "text.hinting": "no_hinting",  # so that text measures the same at every resolution
    "svg.fonttype": "none",
    "svg.hashsalt": "gxjax",
    "pdf.fonttype": 42,
}

# It comes with matplotlib, and has a box for every character. Named, it is used without a warning.
_LAST_RESORT = "Last Resort High-Efficiency"


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def marker(index: int) -> str:
    """The marker of a class. With `colour`, it tells 56 classes apart."""
    return _MARKERS[index % len(_MARKERS)]


def label(text: object, most: int = 24) -> str:
    """An id on one line, with what cannot be printed spelt out. A long one loses its middle."""
    whole = str(text)
    ends = whole if len(whole) <= 2 * most else whole[:most] + whole[-most:]
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in ends)
    tail = (most - 1) // 3
    return shown if len(shown) <= most else f"{shown[: most - 1 - tail]}…{shown[-tail:]}"


def labels(texts: Iterable[object], most: int = 24) -> list[str]:
    """The labels of names that are seen together. Long ones lose the words that all begin with."""
    names = [str(text) for text in texts]
    if len(names) > 1 and max(map(len, names)) > most:
        shared = os.path.commonprefix(names).rfind(" ")  # noqa: RUF071
        names = [f"…{name[shared + 1 :]}" for name in names] if shared > 0 else names
    return [label(name, most) for name in names]


def keep_literal(ax: Axes) -> None:
    """Keep the axes' text from being typeset, so that `$x$` stays, and find fonts for it."""
    for text in ax.findobj(Text):
        words = text.get_text()
        if "$" in words or text.get_usetex():
            text.set(parse_math=False, usetex=False)
        if not words.isascii():
            font = text.get_fontproperties()
            lacking = {*map(ord, words.replace("\n", ""))} - _codes(font_manager.findfont(font))
            text.set_fontfamily([*font.get_family(), *sorted({*map(_family, lacking)}, key=_last)])


def _last(family: str) -> tuple[bool, str]:
    return family == _LAST_RESORT, family


@functools.cache
def _codes(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@functools.cache
def _family(code: int) -> str:
    """An installed font that has this character."""
    for font in font_manager.fontManager.ttflist:
        regular = (font.style, font.weight) == ("normal", 400) and font.name != _LAST_RESORT
        if regular and os.path.isfile(font.fname) and code in _codes(font.fname):  # noqa: PTH113
            return font.name
    return _LAST_RESORT
