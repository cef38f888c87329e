"""Fuzz the finding of a table's header and columns: nothing but InputError may be raised.

Each input is a small table of some layout with a few random edits, read with random options.
Warnings count as failures.
"""

import argparse
import random
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import gxjax

TABLES = [
    "gene|a|b|c\nTP53|1.5|-2|3e2\nMYC|0.25|NA|7",
    'A title\n\n|Control||Treated\n#note\ngene|a|b|c\n"x, y"|1|2|3\ng|4|5|6\n\nA footnote here',
    "a|b\ng|1|2\nh|3|4\n__no_feature|9|9",
    "|Kind|Name|a|b\n0|Target|MYC|1|2\n1|Target|FOS|3|4\n2|Control|ACTB|5|6",
    "Time|G1|G2\n0|0.5|1\n50|0.25|2\n0|0.75|3\n50|1.5|4",
    "G1|G2|class\n0.5|1|a\n0.25|2|b",
    "well|target|sample|cq\nA1|g|a|24.5\nA2|g|b|Undetermined\nA3|h|a|30\nA4|h|b|31",
    "Protein IDs|Score|LFQ intensity a|LFQ intensity b\nP1|5.5|100|0\nP2|7|200|300",
    "gene\\sample|Start|b\ng|1|2",
    "#1.3\n2|2|1|1\nid|kind|a|b\nclass|na|x|y\ng|k|1|2\nh|k|3|4",
    "Description|Accession|a||b|\n\n1\nname|g|1|P|2|A",
    "GID|UID|NAME|GWEIGHT|a|b\nAID||||ARRY0X|ARRY1X\nEWEIGHT||||1|1\nGENE0X|g|name|1|1.5|2",
    "!Sample_geo_accession|GSM1|GSM2\n!Sample_characteristics_ch1|sex: F|sex: M\n"
    "!series_matrix_table_begin\nID_REF|GSM1|GSM2\ng|1|2\n!series_matrix_table_end",
    "^DATASET = GDS1\n!dataset_table_begin\nID_REF|IDENTIFIER|GSM1\ng|x|1\n!dataset_table_end",
    "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 5\n2 1 3",
]
CELLS = [
    *("", " ", "gene", "sample", "id", "Time", "series", "class", "Total", "Unnamed: 0", "chr"),
    *("0", "1", "-1", "1,5", "1.234", "1e999", "-Inf", "inf", "nan", "--", "ND", "9" * 30, "²"),
    *('"', '""', '\\"', "'=a", "#", "\t", ",", ";", "\r", "\n", "\0", "\ufeff", "\x1c", "é", "İ"),
    *("a_FPKM", "counts", "countsFromAbundance", "N_unmapped", "GWEIGHT", "EWEIGHT"),
]
OPTIONS = {
    "transpose": [True],
    "id_column": ["gene", "Name", "a", "Time", "sample", ""],
    "columns": [".", "a", "LFQ", "^$", "cq"],
    "missing": ["0", "ND", "inf", "1,5", ""],
}


def edit(rows, draw):
    """Change, add or remove a cell, a row or a column."""
    row = draw.choice(rows)
    at, how = draw.randint(0, len(row)), draw.randrange(7)
    cell = draw.choice([draw.choice(CELLS), draw.choice(draw.choice(rows) or CELLS)])
    if how < 3:
        row[at : at + (how != 0)] = [cell] * (how != 1)
    elif how == 3:
        row[at : at + 1] = ["".join(draw.sample([*row[at : at + 1], cell, ""], 2))]
    elif how == 4:
        rows.insert(draw.randint(0, len(rows)), row[: draw.choice([at, None])])
    elif how == 5 and len(rows) > 1:
        rows.remove(row)
    else:
        removed = draw.randrange(2)
        for other in rows:
            other[at : at + removed] = [] if removed else [draw.choice([cell, draw.choice(CELLS)])]


def random_input(draw):
    rows = [line.split("|") for line in draw.choice(TABLES).split("\n")]
    for _ in range(draw.choice([1, 1, 2, 3, 6, 12])):
        edit(rows, draw)
    text = "\n".join(map(draw.choice("\t\t,; ").join, rows))
    options = {name: draw.choice(given) for name, given in OPTIONS.items() if draw.random() < 0.15}
    return text.encode(), options


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    draw, outcomes, faults = random.Random(arguments.seed), Counter(), set()
    warnings.simplefilter("error")
    end = time.process_time() + arguments.seconds
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "m.txt"
        while time.process_time() < end:
            content, options = random_input(draw)
            path.write_bytes(content)
            try:
                matrix = gxjax.read(path, **options)
                assert matrix.to_numpy().shape == matrix.shape
                outcomes["read"] += 1
            except gxjax.InputError:
                outcomes["refused"] += 1
            except Exception as error:
                outcomes["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                place = [f"{f.filename}:{f.lineno}" for f in frames if "gxjax" in f.filename][-1:]
                if str(place) not in faults:
                    faults.add(str(place))
                    print(f"{place} {error!r}: {content!r} {options}", flush=True)
    print(f"{outcomes.total():,} inputs in {time.process_time():.0f} CPU seconds: {dict(outcomes)}")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
