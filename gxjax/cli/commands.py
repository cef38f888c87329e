"""What each command does."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gxjax
from gxjax.cli.terminal import say
from gxjax.errors import InputError
from gxjax.options.common import ExportOptions, ImportOptions, InfoOptions
from gxjax.options.config import parse_config


def analyse(command: str, *inputs: Path, **keywords: Any) -> None:
    keywords["out"] = keywords.get("out") or Path(f"gxjax-{command}")
    result = getattr(gxjax, command.replace("-", "_"))(*inputs, **keywords)
    for line in result.summary:
        say(line)
    written = [*(f"{name}.tsv" for name in result.tables), *result.documents]
    say(f"Wrote {', '.join(written)} to {keywords['out']}")


def run(config: Path, *, out: Path | None = None) -> None:
    """Run the analysis that a TOML file describes.

    Parameters
    ----------
    config
        Holds the command, the matrix and the options. Its paths are relative to its folder.
    out
        Folder for the results, in place of the config's.
    """
    from gxjax.data.text import open_lines

    with open_lines(config) as lines:
        command, matrix, keywords = parse_config("".join(lines), config)
    analyse(command, matrix, **keywords | ({"out": out} if out else {}))


def demo(*, out: Path = Path("gxjax-demo")) -> None:
    """Run all five analyses on simulated studies, and score them against the truth.

    Parameters
    ----------
    out
        Folder for the simulated files and the results.
    """
    from gxjax.analyses.demo import run_demo

    for result, scores in run_demo(out):
        title, finding, *_ = result.summary
        listed = ", ".join(
            f"{name.replace('_', ' ')} {score:.3g}" for name, score in scores.items()
        )
        say(f"{title}\n  {finding}\n  Against the truth: {listed}.")
    say(f"Inputs and results are in {out}")


def import_matrix(source: Path, **keywords: Any) -> None:
    from gxjax.data.reading import read_matrix
    from gxjax.data.store import fill_store

    options = ImportOptions.from_keywords(keywords)
    _check_free([options.out], source, options)
    read = functools.partial(read_matrix, source, options)
    _report(fill_store(read, options.out, compress=options.compress), [options.out])


def export_matrix(source: Path, **keywords: Any) -> None:
    from gxjax.data.export import export, exported_files
    from gxjax.data.reading import read_matrix

    options = ExportOptions.from_keywords(keywords)
    matrix = read_matrix(source, options)
    paths = exported_files(matrix, options.out)
    _check_free(paths, matrix.path or source, options)
    export(matrix, options.out)
    _report(matrix, paths)


def info(source: Path, **keywords: Any) -> None:
    from gxjax.data.describe import describe, describe_labels
    from gxjax.data.reading import read_matrix

    options = InfoOptions.from_keywords(keywords)
    facts = describe_labels(source) or describe(read_matrix(source, options))
    if options.json:
        say(json.dumps(facts, indent=2))
        return
    for name, fact in facts.items():
        shown = ("; " if name == "notes" else ", ").join(fact) if isinstance(fact, list) else fact
        say(f"{name:<20}{'none' if shown in (None, '') else shown}")


def _check_free(
    paths: Iterable[Path], source: Path, options: ImportOptions | ExportOptions
) -> None:
    inputs = [path for path in (source, options.samples, options.genes) if path and path.exists()]
    for path in filter(Path.exists, paths):
        if path.is_dir() or any(map(path.samefile, inputs)):
            raise InputError(f"{path} is an input or a folder. Choose another --out.")
        if not options.overwrite:
            raise InputError(f"{path} already exists. Choose another --out, or add --overwrite.")


def _report(matrix: "gxjax.Matrix", paths: Iterable[Path]) -> None:
    for note in matrix.notes:
        say(note)
    n_genes, n_samples = matrix.shape
    say(f"Wrote {n_genes:,} genes × {n_samples:,} samples to {', '.join(map(str, paths))}")
