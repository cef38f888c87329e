"""Writing a simulated study: its store, its truth, its other tables and a config."""

import contextlib
import json
from pathlib import Path
from typing import Any

import pandas as pd

from gxjax.data.files import check_free, replacing
from gxjax.data.matrix import Matrix
from gxjax.data.store import fill_store
from gxjax.data.table_text import write_table
from gxjax.options.simulators import Settings, SimulateOptions
from gxjax.simulate import Simulation, simulator_named


def write_study(
    name: str, settings: Settings, options: SimulateOptions
) -> tuple[tuple[int, int], list[Path]]:
    """Write a study's files. Gives the matrix's shape and their paths, the config's last."""
    store, files = options.out, []
    config = store.with_suffix(".toml")
    check_free([store, config], overwrite=options.overwrite)
    with contextlib.ExitStack() as renaming:
        # Drawn inside `fill_store`, a study keeps its temporary files beside the store.
        def drawn(_: object) -> Matrix:
            study = simulator_named(name).draw(options.seed, settings).streamed()
            tables, keywords = as_files(study, store.parent, f"{store.stem}.")
            files.extend([*tables, config])
            check_free(files, overwrite=options.overwrite)
            *drafts, draft = renaming.enter_context(replacing(files))
            for table, path in zip(tables.values(), drafts, strict=True):
                write_table(table, path)
            about = {"command": settings.command, "matrix": store}
            draft.write_text(_toml(about | keywords | {"out": f"{store.stem}-results"}), "utf-8")
            return study.matrix

        matrix = fill_store(drawn, store, compress=options.compress)
    return matrix.shape, [store, *files]


def as_files(
    study: Simulation, folder: Path, prefix: str
) -> tuple[dict[Path, pd.DataFrame], dict[str, Any]]:
    """The truth and the other tables by their paths, and the options with those paths."""
    tables = {role: v for role, v in study.options.items() if isinstance(v, pd.DataFrame)}
    paths = {role: folder / f"{prefix}{role}.tsv" for role in tables}
    by_path = {
        paths[role]: table.reset_index(drop=not table.index.name) for role, table in tables.items()
    }
    return {folder / f"{prefix}truth.tsv": study.truth} | by_path, study.options | paths


def _toml(keywords: dict[str, Any]) -> str:
    """A config's text, with paths relative to its folder. JSON writes the values as TOML does."""
    return "".join(
        f"{key.replace('_', '-')} = "
        f"{json.dumps(value, ensure_ascii=False, default=lambda path: path.name)}\n"
        for key, value in keywords.items()
    )
