"""Which files of a results folder gxjax may replace."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from gxjax.errors import InputError, some

RECORD, ARCHIVE = "run.json", "result.h5"


def file_names(outputs: Iterable[str]) -> list[str]:
    """An output is a table's name, or a document's file name."""
    return [*(name if "." in name else f"{name}.tsv" for name in outputs), ARCHIVE, RECORD]


def archive_of(result: str | os.PathLike[str]) -> Path:
    """A result is named by its folder or by its archive."""
    path = Path(result).expanduser()
    return path / ARCHIVE if path.is_dir() else path


def earlier_files(folder: Path) -> set[str]:
    """The files that an earlier run says it wrote here."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        listed = set(record["files"]) if record["format"] == "gxjax result" else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    return listed & {path.name for path in folder.iterdir()}


def check_destination(folder: Path, outputs: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """An earlier result may be replaced, unless this run reads it. Nothing else may."""
    if not next(path for path in (folder, *folder.absolute().parents) if path.exists()).is_dir():
        raise InputError(f"--out {folder} is a file, or inside one. Name a folder.")
    ours = earlier_files(folder)
    read = {path.resolve() for path in inputs}
    taken = [name for name in file_names(outputs) if (folder / name).exists() and name not in ours]
    taken += [name for name in sorted(ours) if (folder / name).resolve() in read]
    if taken:
        raise InputError(f"Saving in {folder} would overwrite {some(taken)}. Choose another --out.")
