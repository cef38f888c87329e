"""Fuzz the parsers of times, formulas and contrasts, which may raise nothing but InputError.

    python -m benchmarks.validation.sheet_parsers times|formulas|contrasts [SECONDS]

Each input is a valid one that was spliced with pieces of the parser's own language and with
stray characters. Warnings count as failures, and so does a result that is not finite.
"""

import random
import sys
import time
import warnings

import numpy as np
import pandas as pd

from gxjax import InputError
from gxjax.data.columns import is_quantity, levels_of
from gxjax.data.design import build_design
from gxjax.data.formula import contrast_weights
from gxjax.data.labels import TEXT
from gxjax.data.times import time_order, times_in

STRAY = [*"0123456789.,-+ _:/()`'\"\\*~=^%[]{}\n\t\0é²٣İ−"]
STRAY += ["1e308", "9" * 30, "9" * 400, "inf", "nan"]
TIMES = [
    ["0", "30min", "1h", "12h"],
    ["baseline", "day 2", "1 week", "3 months"],
    ["2024-03-01", "2023-12-31T08:30:00", "2024-01-02"],
    ["01/03/2024", "31/12/2023", "1-Mar-24"],
    ["1h30min", "0:30", "T-3"],
    ["0,5", "1.632", "845"],
    ["early", "late", "pre"],
]
# Each with a term to test.
FORMULAS = {
    "~ batch + group": "group",
    "~ C(batch) * group": "batch:group",
    "~ ns(time, df=3) + group": "time",
    "~ bs(age, df=4, degree=2) + numeric(batch):group": "numeric(batch):group",
    "~ poly(dose, 2) + log(age + 0.5) + `my site` / group": "dose",
    "~ 0 + group + cr(age, df=3) - 1": "age",
    "~ scale(center(age)) + (group + `my site`) * dose": "`my site`",
}
CONTRASTS = ["B - A", "(B + T-cell) / 2 - A", "2 * 2 - A - `a b`", "-A + 0.5 * (B + 2)"]
LEVELS = ("A", "B", "T-cell", "2", "a b")
SAMPLES = pd.DataFrame(
    {
        "group": list("AB") * 12,
        "batch": np.arange(24) // 8 + 1,
        "my site": list("xxyyzz") * 4,
        "dose": np.tile([0, 1, 10, 100, 10, 1, 0, 100], 3),
        "age": np.arange(24) * 7 % 31 + 40,
        "time": np.repeat(["0", "30min", "1h", "2h", "4h", "12h"], 4),
    }
).astype(TEXT)


def mutated(text, others, draw):
    for _ in range(draw.choice([0, 1, 1, 2, 4])):
        start = draw.randint(0, len(text))
        other = draw.choice(others)
        cut = draw.randint(0, len(other))
        piece = draw.choice([draw.choice(STRAY), other[cut : cut + draw.randint(1, 12)], other, ""])
        text = text[:start] + piece + text[start + draw.choice([0, 0, 1, 3]) :]
    return text


def times(draw):
    every = [cell for cells in TIMES for cell in cells]
    cells = [
        mutated(cell, every, draw) if draw.random() < 0.4 else cell for cell in draw.choice(TIMES)
    ]
    column = pd.Series(draw.sample(cells, draw.randint(1, len(cells))), dtype=TEXT, name="x")
    read = draw.choice([time_order, lambda column: times_in(column).values])
    return list(column), lambda: (levels_of(column), is_quantity(column), read(column))[-1]


def formulas(draw):
    formula, test = draw.choice([*FORMULAS.items()])
    formula = mutated(formula, [*FORMULAS], draw)
    test = mutated(test, [*FORMULAS], draw) if draw.random() < 0.1 else test
    return (formula, test), lambda: build_design(SAMPLES, formula, test).matrix


def contrasts(draw):
    texts = tuple(
        mutated(text, CONTRASTS, draw) for text in draw.sample(CONTRASTS, draw.randint(1, 2))
    )
    return texts, lambda: contrast_weights(texts, LEVELS)


def main(parser, seconds=600):
    make = {"times": times, "formulas": formulas, "contrasts": contrasts}[parser]
    draw, end = random.Random(0), time.process_time() + float(seconds)
    n_read, n_refused, faults = 0, 0, {}
    warnings.simplefilter("error")
    while time.process_time() < end:
        given, parse = make(draw)
        try:
            np.asarray_chkfinite(parse())
            n_read += 1
        except InputError:
            n_refused += 1
        except Exception as error:
            faults.setdefault(repr(error)[:60], given)
    print(f"{parser}: {n_read:,} read and {n_refused:,} refused in {time.process_time():.0f} CPU s")
    for error, given in faults.items():
        print(f"  {error}: {given!r:.300}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
