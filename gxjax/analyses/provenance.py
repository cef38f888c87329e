"""What a run was given: its options, and checksums of its inputs."""

import dataclasses
import functools
import importlib.metadata
import json
import os
import platform
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxjax.data.matrix import Matrix
from gxjax.data.reading import read_matrix
from gxjax.data.sheets import spelt_out
from gxjax.data.values import row_ranges
from gxjax.options.common import RunOptions
from gxjax.options.declaration import plain_type
from gxjax.results import Result, load
from gxjax.results.folder import checksum, path_checksum
from gxjax.version import __version__

# These say where and how work is done, and cannot change it.
_ABOUT_THE_RUN = (
    *("out", "overwrite", "plots", "no_report", "checkpoint_every"),
    *("slurm", "coordinator", "processes", "process"),
)


class Provenance:
    """The inputs of a run that read `matrix` from `source`, and that may apply a `result`."""

    def __init__(
        self, options: RunOptions, source: Any, matrix: Matrix, result: Path | Result | None
    ) -> None:
        fields = dataclasses.fields(options)
        self._settings = {field.name: getattr(options, field.name) for field in fields}
        self._sheets = {
            field.name: self._settings[field.name]
            for field in fields
            if plain_type(field) is Path and field.name != "out"
            if self._settings[field.name] is not None
        }
        self._matrix, self._given = matrix, dict(self._sheets)
        if result is not None:
            self._given["result"] = result
        if matrix.path and isinstance(source, str | os.PathLike):
            self._given |= {"matrix": matrix.path, **matrix.side_files}
        elif options.keep or options.drop_genes is not None:  # options do not change an input
            unselected = dataclasses.replace(options, keep=(), drop_genes=None)
            self._given["matrix"] = read_matrix(source, unselected)
        else:
            self._given["matrix"] = matrix
        self._inputs: Future[dict[str, Any]] = Future()

    @property
    def paths(self) -> list[Path]:
        return [
            each for each in (*self._given.values(), *self._matrix.files) if isinstance(each, Path)
        ]

    def start_checksums(self) -> None:
        """They are taken beside the analysis, on a thread that cannot delay an interrupt."""

        def take() -> None:
            try:
                self._inputs.set_result(
                    {role: _entry(role, it) for role, it in self._given.items()}
                )
            except Exception as error:
                self._inputs.set_exception(error)

        threading.Thread(target=take, name="gxjax-checksums", daemon=True).start()

    def inputs(self) -> dict[str, Any]:
        """Each input's path and checksum, once they have been taken."""
        return self._inputs.result()

    def record(self) -> dict[str, Any]:
        return {"options": self._options, "inputs": self.inputs(), "versions": {**versions()}}

    @property
    def _options(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in self._settings.items()} | {
            name: f"<{type(sheet).__name__}>" for name, sheet in self._in_memory.items()
        }

    @property
    def _in_memory(self) -> dict[str, Any]:
        return {name: sheet for name, sheet in self._sheets.items() if not isinstance(sheet, Path)}

    @functools.cached_property
    def job(self) -> str:
        """A digest of the options, ids and annotations, which reads no values."""
        settings = {k: v for k, v in self._options.items() if k not in _ABOUT_THE_RUN}
        about = [settings, versions(), self._matrix.scale]
        parts = (about, *self._in_memory.values(), self._matrix.genes, self._matrix.samples)
        return checksum(map(_content, parts))

    def fingerprint(self) -> str:
        return self.job + json.dumps(self.inputs())


def _entry(role: str, given: Any) -> dict[str, Any]:
    """What run.json says of a file, a folder, or something in memory."""
    if not isinstance(given, Path):
        return {"path": None, "sha256": checksum(_parts(given))}
    entry = {"path": str(given), "sha256": path_checksum(given)}
    return entry | {"model_sha256": checksum(_parts(load(given)))} if role == "result" else entry


def _parts(given: Any) -> Iterator[Any]:
    if isinstance(given, Result):
        yield from map(_content, given.model.values())
    elif isinstance(given, Matrix):
        yield from map(_content, (given.genes, given.samples))
        values = given.values
        yield from (np.ascontiguousarray(values[rows]).data for rows in row_ranges(values))
    else:
        yield _content(given)


def _content(given: Any) -> bytes:
    if isinstance(given, pd.DataFrame | pd.Series):
        table = pd.DataFrame(given)
        columns = (table.index, table.columns, *(column for _, column in table.items()))
        return repr([column.tolist() for column in columns]).encode()
    return repr(spelt_out(given)).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    return list(value) if isinstance(value, tuple) else value


@functools.cache
def versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "numpy", "scipy", "pandas", "h5py")
    installed = {name: importlib.metadata.version(name) for name in libraries}
    return {"gxjax": __version__, "python": platform.python_version(), **installed}
