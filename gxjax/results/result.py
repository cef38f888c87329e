"""A finished analysis: its tables, its summary and the record of how it ran."""

import html
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from gxjax.data.atomic import replacing
from gxjax.data.frames import damage_reported, open_stamped, read_frame, stamp, write_frame
from gxjax.errors import InputError
from gxjax.results.folder import ARCHIVE, check_destination, earlier_files, file_names

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each of the `tables` is also an attribute, such as `result.genes`. The main one is first."""

    command: str
    tables: dict[str, pd.DataFrame]
    summary: tuple[str, ...]
    run: dict[str, Any]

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
        check_destination(folder, self.tables)
        names = file_names(self.tables)
        stale = earlier_files(folder) - set(names)
        record = {
            "format": "gxjax result",
            "format_version": FORMAT_VERSION,
            "command": self.command,
            "summary": self.summary,
            **self.run,
            "files": names,
        }
        with replacing([folder / name for name in names]) as (*sheets, archive, record_file):
            for table, sheet in zip(self.tables.values(), sheets, strict=True):
                table.to_csv(sheet, sep="\t", index=False, na_rep="NA", lineterminator="\n")
            self._write_archive(archive)
            record_file.write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        for name in stale:
            (folder / name).unlink()

    def _write_archive(self, path: Path) -> None:
        with h5py.File(path, "w", locking=False) as file:
            stamp(file, "result", FORMAT_VERSION)
            about = {"command": self.command, "summary": self.summary, "run": self.run}
            file["about"] = json.dumps(about)
            tables = file.create_group("tables", track_order=True)
            for name, table in self.tables.items():
                write_frame(tables.create_group(name), table)


def load(folder: str | os.PathLike[str]) -> Result:
    """Reopen a saved result, from its folder or its result.h5."""
    path = Path(folder).expanduser()
    path = path / ARCHIVE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the folder that an analysis wrote.")
    with damage_reported(path), open_stamped(path, "result", FORMAT_VERSION) as opened:
        file: Any = opened
        about = json.loads(file["about"][()])
        tables = {name: read_frame(group) for name, group in file["tables"].items()}
    return Result(about["command"], tables, tuple(about["summary"]), about["run"])
