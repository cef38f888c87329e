"""What every analysis does around its method: read, run, record and save."""

import dataclasses
import hashlib
import importlib.metadata
import inspect
import platform
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxjax.analyses.pseudobulk import sum_cells
from gxjax.data.matrix import Matrix
from gxjax.data.reading import read_matrix
from gxjax.data.values import row_ranges
from gxjax.engine import Engine, start_engine
from gxjax.options.analyses import ANALYSES
from gxjax.options.common import RunOptions, parse_size
from gxjax.results import Result
from gxjax.results.folder import check_destination
from gxjax.version import __version__


@dataclasses.dataclass(frozen=True)
class Findings:
    """The tables, the findings in plain words, and notes on how the input was treated.

    `model` and `documents` become the Result's.
    """

    tables: dict[str, pd.DataFrame]
    headlines: list[str]
    notes: list[str]
    model: dict[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    documents: dict[str, str] = dataclasses.field(default_factory=dict)


Workflow = Callable[[Matrix, Any, Engine], Findings]


def analysis(command: str, outputs: tuple[str, ...]) -> Callable[[Workflow], Callable[..., Result]]:
    """Turn a workflow into the public function, whose keywords are the command's options.

    `outputs` names every table and document that it may write.
    """
    options_type: Any = ANALYSES[command]

    def decorate(
        workflow: Workflow,
    ) -> Callable[..., Result]:
        def run(matrix: Any, **keywords: Any) -> Result:
            options = options_type.from_keywords(keywords)
            return run_workflow(command, outputs, workflow, matrix, options)

        first = inspect.Parameter("matrix", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        signature = inspect.Signature([first, *options_type.parameters()], return_annotation=Result)
        vars(run)["__signature__"] = signature
        run.__name__ = run.__qualname__ = workflow.__name__
        run.__module__ = workflow.__module__
        run.__doc__ = options_type.docstring(
            matrix="Genes × samples: a Matrix, path, DataFrame or array."
        )
        return run

    return decorate


def run_workflow(
    command: str,
    outputs: tuple[str, ...],
    workflow: Workflow,
    source: Any,
    options: RunOptions,
    **other_inputs: Path,
) -> Result:
    settings = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    files = {
        name: path for name, path in settings.items() if isinstance(path, Path) and name != "out"
    } | other_inputs
    started, start = datetime.now(UTC), time.perf_counter()
    with start_engine(options.device, parse_size(options.memory)) as engine:
        matrix = read_matrix(source, options)
        files |= {"matrix": matrix.path} if matrix.path and not isinstance(source, Matrix) else {}
        if options.out is not None:
            check_destination(options.out, outputs, files.values())
        read = time.perf_counter()
        summed = matrix
        if options.pseudobulk:
            named = [value for value in settings.values() if isinstance(value, str)]
            summed = sum_cells(matrix, options.pseudobulk, named, engine)
        found = workflow(summed, options, engine)
    seconds = {"reading": read - start, "analysis": time.perf_counter() - read}

    inputs: dict[str, Any] = {
        name: {"path": str(path), "sha256": _file_hash(path)} for name, path in files.items()
    }
    if "matrix" not in inputs:
        inputs["matrix"] = {"path": None, "sha256": _values_hash(matrix)}
    record = {
        "options": {name: _plain(value) for name, value in settings.items()},
        "inputs": inputs,
        "versions": _versions(),
        "device": engine.description,
        "started": started.isoformat(timespec="seconds"),
        "timings": {stage: round(spent, 3) for stage, spent in seconds.items()},
    }
    manner = ", as published" if settings.get("as_published") else ""
    title = (
        f"{command}{manner}: {summed.shape[0]:,} genes × {summed.shape[1]:,} samples "
        f"in {sum(seconds.values()):.1f} s ({engine.description})."
    )
    summary = (title, *found.headlines, *found.notes, *summed.notes)
    tables, model = (
        {name: _text_typed(table) for name, table in part.items()}
        for part in (found.tables, found.model)
    )
    result = Result(command, tables, summary, record, model, found.documents)
    if options.out is not None:
        result.save(options.out)
    return result


def _text_typed(table: pd.DataFrame) -> pd.DataFrame:
    """The same dtypes and index as the table has after saving and loading."""
    text = {name: "str" for name, kind in table.dtypes.items() if kind == np.dtype(object)}
    return table.astype(text).reset_index(drop=True)


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame | pd.Series):
        return f"<{type(value).__name__}>"
    return (
        str(value)
        if isinstance(value, Path)
        else list(value)
        if isinstance(value, tuple)
        else value
    )


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _values_hash(matrix: Matrix) -> str:
    digest = hashlib.sha256()
    for rows in row_ranges(matrix.values):
        digest.update(np.ascontiguousarray(matrix.values[rows]).data)
    return digest.hexdigest()


def _versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "numpy", "scipy", "pandas", "h5py")
    versions = {name: importlib.metadata.version(name) for name in libraries}
    return {"gxjax": __version__, "python": platform.python_version(), **versions}
