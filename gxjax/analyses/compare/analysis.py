"""The `compare` workflow."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gxjax.analyses.compare.heat import Heat
from gxjax.analyses.compare.roster import Roster
from gxjax.analyses.compare.summary import headlines
from gxjax.analyses.compare.tables import replicate_table, score_table
from gxjax.analyses.compare.tasks import task_of
from gxjax.analyses.compare.trials import Outcome
from gxjax.analyses.provenance import versions
from gxjax.analyses.running import start_run
from gxjax.data.text import open_lines
from gxjax.options.config import parse_toml
from gxjax.options.declaration import check_known
from gxjax.options.grid import Grid, overridden, parse_grid, placed
from gxjax.results import Result
from gxjax.results.checksums import checksum

_TABLES = ("scores", "replicates")


def compare(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None, **keywords: Any
) -> Result:
    """Score methods against the truth, over many replicates of simulated studies.

    `config` is a TOML file, or a dict of the same form. Keywords replace its values and add to
    its tables, as in `compare("power.toml", replicates=200, methods={"mine": function})`.
    """
    if config is None or isinstance(config, Mapping):
        return _run(overridden(config or {}, keywords), Path())
    path = Path(config).expanduser()
    written = read_config(path)
    with placed(path):
        return _run(overridden(written, keywords), path.parent)


def read_config(path: Path) -> dict[str, Any]:
    with open_lines(path) as lines:
        config = parse_toml("".join(lines), path)
    if isinstance(config.get("out"), str):
        config["out"] = path.parent / Path(config["out"]).expanduser()
    return config


def _run(config: dict[str, Any], folder: Path) -> Result:
    grid = parse_grid(config)
    roster = Roster(task_of(grid.scenarios[0].settings.command), folder)
    for metric in grid.goal:
        check_known(metric, roster.task.metrics, "metric")
    with start_run(grid.options) as run:
        heats = [Heat.of(scenario, grid, roster, run.engine) for scenario in grid.scenarios]
        job = functools.partial(_digest, grid, roster)
        run.check_agreement(job)
        inputs = roster.inputs | {"config": {"path": None, "sha256": _study_digest(grid)}}
        read = [Path(file["path"]) for file in roster.inputs.values()]
        run.claim_folder("compare", _TABLES, lambda: inputs, read)
        # Nothing tells whether a function in memory has changed since an earlier run.
        if all(isinstance(entrant.use, str) for entrant in grid.entrants):
            run.keep_checkpoints(job)

        outcomes = [run.engine.within_device_memory(heat.run) for heat in heats]
        notes = [
            note for heat, each in zip(heats, outcomes, strict=True) for note in heat.notes(each)
        ]
        run.finished("analysis")
        record = {
            "options": _plain(dataclasses.asdict(grid.options)),
            "config": _plain(config),
            "goal": grid.goal,
            "inputs": inputs,
            "versions": {**versions()},
            **run.record,
        }
        return run.save(_result(grid, roster.task.metrics, outcomes, notes + run.notes, record))


def _result(
    grid: Grid,
    metrics: tuple[str, ...],
    outcomes: list[list[Outcome]],
    notes: list[str],
    record: dict[str, Any],
) -> Result:
    scores = score_table(grid, metrics, outcomes)
    sizes = len(grid.scenarios), len(grid.entrants), grid.options.replicates
    title = "compare: scenarios × methods × replicates = {:,} × {:,} × {:,}".format(*sizes)
    title += f" in {record['timings']['analysis']:.1f} s ({record['device']})."
    findings = headlines(grid, scores)
    tables = scores.reset_index(drop=True), replicate_table(grid, metrics, outcomes)
    summary, record = (title, *findings, *notes), record | {"findings": findings}
    return Result("compare", dict(zip(_TABLES, tables, strict=True)), summary, record)


def _study_digest(grid: Grid) -> str:
    """A digest of the scenarios and methods, which are what a comparison has for inputs."""
    study = [
        grid.simulator,
        [dataclasses.asdict(scenario.settings) for scenario in grid.scenarios],
        [(entrant.use, entrant.vmap, entrant.keywords) for entrant in grid.entrants],
    ]
    return checksum([json.dumps(_plain(study)).encode()])


def _digest(grid: Grid, roster: Roster) -> str:
    """A digest of all that decides the scores."""
    options, files = grid.options, roster.checksums
    job = [_study_digest(grid), options.seed, options.replicates, options.level, versions(), files]
    return checksum([json.dumps(job).encode()])


def _plain(value: Any) -> Any:
    """As JSON holds it. A function is its name."""

    def text(other: Any) -> Any:
        return (
            other.tolist() if hasattr(other, "tolist") else getattr(other, "__name__", str(other))
        )

    return json.loads(json.dumps(value, default=text, skipkeys=True))
