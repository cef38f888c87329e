"""Each analysis's command and its options."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

from gxjax.errors import InputError
from gxjax.options.classify import ClassifyOptions
from gxjax.options.cluster import ClusterOptions
from gxjax.options.common import AnalysisOptions
from gxjax.options.declaration import plain_type
from gxjax.options.differential import DifferentialOptions
from gxjax.options.network import NetworkOptions
from gxjax.options.strong_sets import StrongSetsOptions
from gxjax.options.survival import SurvivalOptions

ANALYSES: dict[str, type[AnalysisOptions]] = {
    "differential": DifferentialOptions,
    "classify": ClassifyOptions,
    "strong-sets": StrongSetsOptions,
    "network": NetworkOptions,
    "cluster": ClusterOptions,
    "survival": SurvivalOptions,
}


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None


def parse_config(text: str, path: Path) -> tuple[str, Path, dict[str, Any]]:
    """The command, the matrix and the keywords. Paths are relative to the config's folder."""
    keywords = {key.replace("-", "_"): value for key, value in parse_toml(text, path).items()}
    try:
        if "simulator" in keywords:
            raise InputError("It describes a comparison, which `gxjax compare` runs.")
        command = str(keywords.pop("command", "")).replace("_", "-")
        matrix = keywords.pop("matrix", None)
        if command not in ANALYSES:
            raise InputError(f"`command` must be one of {', '.join(ANALYSES)}.")
        if not isinstance(matrix, str):
            raise InputError('It needs a line such as matrix = "expression.tsv".')
        options = ANALYSES[command].from_keywords(keywords)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for field in dataclasses.fields(options):
        if plain_type(field) is Path and field.name in keywords:
            keywords[field.name] = path.parent / getattr(options, field.name)
    return command, path.parent / Path(matrix).expanduser(), keywords
