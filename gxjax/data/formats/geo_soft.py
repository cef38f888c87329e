"""A GEO DataSet (GDS) in SOFT, with its subsets as annotations of the samples."""

import re
from collections import defaultdict

from gxjax.data.header import table_here
from gxjax.data.matrix import Matrix
from gxjax.data.tabular import read_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

SIGNATURE = re.compile(r"^\^(database|dataset|series|platform|sample) *=", re.I | re.MULTILINE)
_TITLE = re.compile(r"#(GSM\d+) = Value for \1: *(.*?)(; src: *(.*))?$")


def read_soft(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """In the "full" files, columns that describe the genes follow the samples."""
    labels = _sample_labels(text)
    text.end_at("!dataset_table_end")
    table = table_here(text)
    measured = [c for c, name in enumerate(table.header) if re.fullmatch(r"GSM\d+", name, re.I)]
    labelled = sorted(set(range(1, len(table.header))) - set(measured))
    about = {
        name: ["; ".join(cells[table.header[column]]) for column in measured]
        for name, cells in labels.items()
    }
    return read_rows(table, 0, labelled, measured, options, new_sink, about_samples=about)


def _sample_labels(text: Text) -> dict[str, dict[str, list[str]]]:
    """Each annotation's labels for each sample, from the lines above the table."""
    labels: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    subset: dict[str, str] = {}
    for line in text:
        key, _, value = (part.strip() for part in line.partition("="))
        key = key.lower()
        if key in ("^series", "^platform", "^sample"):
            raise InputError(
                f"{text.name} is the SOFT file of a GEO {key[1:]}, not of a DataSet (GDS). "
                "Download the series matrix file instead."
            )
        if key.startswith(("^", "!dataset_table_begin")):
            for sample in filter(None, subset.get("sample_id", "").split(",")):
                kind = subset.get("type", "subset")
                labels[kind][sample.strip()].append(subset.get("description", ""))
            subset = {}
        if key == "!dataset_table_begin":
            return labels
        if key.startswith("!subset_"):
            subset[key.removeprefix("!subset_")] = value
        elif found := _TITLE.match(line.strip()):
            labels["title"][found[1]].append(found[2])
    raise InputError(f"{text.name} is cut off before !dataset_table_begin. Download it again.")
