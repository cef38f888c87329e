"""A finished analysis: its tables, its summary and the record of how it ran."""

import html
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gxjax.data.atomic import replacing
from gxjax.data.frames import damage_reported, open_stamped, read_frame, stamp, write_frame
from gxjax.data.hdf5 import new_hdf5
from gxjax.errors import InputError
from gxjax.results.folder import archive_of, check_destination, claimed, earlier_files, file_names

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each of the `tables` is also an attribute, such as `result.genes`. The main one is first.

    `model` holds what `predict` needs, and `documents` the text of other files, by file name.
    """

    command: str
    tables: dict[str, pd.DataFrame]
    summary: tuple[str, ...]
    run: dict[str, Any]
    model: dict[str, pd.DataFrame] = field(default_factory=dict)
    documents: dict[str, str] = field(default_factory=dict)

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"This result has no {name!r}; its tables are {list(tables)}.")
        return tables[name]

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    def _repr_html_(self) -> str:
        summary = "<br>".join(map(html.escape, self.summary))
        table = next(iter(self.tables.values())).head(10).to_html(index=False)
        # These classes keep a notebook from typesetting ids such as $x$.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{table}</div>'

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a TSV file for each table, result.h5 and run.json, replacing an earlier result."""
        folder = Path(folder).expanduser()
        outputs = [*self.tables, *self.documents]
        check_destination(folder, outputs)
        with claimed(folder):
            self._write(folder, file_names(outputs))

    def _write(self, folder: Path, names: list[str]) -> None:
        stale = earlier_files(folder) - set(names)
        record = {
            "format": "gxjax result",
            "format_version": FORMAT_VERSION,
            "command": self.command,
            "summary": self.summary,
            **self.run,
            "files": names,
        }
        with replacing([folder / name for name in names]) as (*paths, archive, record_file):
            for table, path in zip(self.tables.values(), paths, strict=False):
                table.to_csv(path, sep="\t", index=False, na_rep="NA", lineterminator="\n")
            for text, path in zip(self.documents.values(), paths[len(self.tables) :], strict=True):
                path.write_text(text, "utf-8")
            self._write_archive(archive)
            record_file.write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        for name in stale:
            (folder / name).unlink()

    def _write_archive(self, path: Path) -> None:
        with new_hdf5(path) as file:
            stamp(file, "result", FORMAT_VERSION)
            about = {"command": self.command, "summary": self.summary, "run": self.run}
            file["about"] = json.dumps(about | {"documents": self.documents})
            for part, tables in {"tables": self.tables, "model": self.model}.items():
                group = file.create_group(part, track_order=True)
                for name, table in tables.items():
                    write_frame(group.create_group(name), table)


def load(folder: str | os.PathLike[str]) -> Result:
    """Reopen a saved result, from its folder or its result.h5."""
    path = archive_of(folder)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the folder that an analysis wrote.")
    with damage_reported(path), open_stamped(path, "result", FORMAT_VERSION) as opened:
        file: Any = opened
        about = json.loads(file["about"][()])
        tables, model = (
            {name: read_frame(group) for name, group in file.get(part, {}).items()}
            for part in ("tables", "model")
        )
        documents = about.get("documents", {})
        if any(Path(name).name != name or "." not in name for name in documents):
            raise InputError(f"{path} is damaged: it names a file outside its folder.")
    return Result(about["command"], tables, tuple(about["summary"]), about["run"], model, documents)
