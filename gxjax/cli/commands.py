"""What each command does."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gxjax
from gxjax.cli.terminal import plain_warnings, say
from gxjax.data.atomic import check_free, replacing
from gxjax.options.common import ExportOptions, ImportOptions, InfoOptions, PlotFormat
from gxjax.options.config import parse_config


def analyse(command: str, *inputs: Path, **keywords: Any) -> None:
    keywords["out"] = keywords.get("out") or Path(f"gxjax-{command}")
    with plain_warnings():
        result = getattr(gxjax, command.replace("-", "_"))(*inputs, **keywords)
    for line in result.summary:
        say(line)
    written = [*(f"{name}.tsv" for name in result.tables), *result.documents]
    say(f"Wrote {', '.join(written)} to {keywords['out']}")
    _point_to_report(keywords["out"])


def report(result: Path, /, *, plots: PlotFormat = "svg") -> None:
    """Draw a saved result's report and plots again, leaving its tables as they are.

    Parameters
    ----------
    result
        The folder that an analysis wrote.
    plots
        The format of the plots' files.
    """
    from gxjax.results.result import redraw

    with plain_warnings():
        _point_to_report(redraw(result, plots))


def _point_to_report(folder: Path) -> None:
    from gxjax.results.folder import REPORT, earlier_files

    folder = folder.expanduser()
    if REPORT in (files := earlier_files(folder)):
        plots = sorted(name for name in files if name.endswith((".svg", ".png")))
        say(f"Open {folder / REPORT}" + (f" (plots: {', '.join(plots)})" if plots else ""))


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

    entries = []
    for result, scores in run_demo(out):
        entries.append((result, scores))
        title, finding, *_ = result.summary
        listed = ", ".join(
            f"{name.replace('_', ' ')} {score:.3g}" for name, score in scores.items()
        )
        say(f"{title}\n  {finding}\n  Against the truth: {listed}.")
    say(f"Inputs and results are in {out}")
    _write_overview(out / "report.html", entries)


def _write_overview(path: Path, entries: list[Any]) -> None:
    from gxjax.report import overview

    if path.exists() and b'content="gxjax demo"' not in path.read_bytes()[:200]:
        say(f"gxjax: {path} is not the demo's, and was left alone.", to_errors=True)
        return
    with replacing([path]) as (draft,):
        draft.write_bytes(overview(path.parent, entries))
    say(f"Open {path}")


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
    from gxjax.analyses.describe import as_lines, describe, describe_labels
    from gxjax.data.reading import read_matrix

    options = InfoOptions.from_keywords(keywords)
    facts = describe_labels(source) or describe(read_matrix(source, options))
    if options.json:
        say(json.dumps(facts, indent=2))
        return
    for line in as_lines(facts):
        say(line)


def _check_free(
    paths: Iterable[Path], source: Path, options: ImportOptions | ExportOptions
) -> None:
    inputs = [path for path in (source, options.samples, options.genes) if path and path.exists()]
    check_free(paths, overwrite=options.overwrite, inputs=inputs)


def _report(matrix: "gxjax.Matrix", paths: Iterable[Path]) -> None:
    for note in matrix.notes:
        say(note)
    n_genes, n_samples = matrix.shape
    say(f"Wrote {n_genes:,} genes × {n_samples:,} samples to {', '.join(map(str, paths))}")
