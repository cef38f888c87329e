"""What every run holds from its start to its saved result: processes, devices and its folder."""

import contextlib
import dataclasses
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gxjax.data.matrix import Matrix
from gxjax.data.reading import read_matrix
from gxjax.engine import Checkpoints, Engine, joined_group, start_engine
from gxjax.errors import InputError
from gxjax.options.common import ComputeOptions, InputOptions, parse_size
from gxjax.results import Result
from gxjax.results.folder import (
    UNFINISHED,
    Inputs,
    check_destination,
    take_folder,
    without_outer_folders,
)


@dataclasses.dataclass
class Destination:
    """The folder of a run with no `out`. The run replaces it with the one that it saves in.

    `diverted` says that it held other work, so that the run took one beside it.
    """

    folder: Path
    diverted: bool = False


_DESTINATION: ContextVar[Destination | None] = ContextVar("destination", default=None)


@contextlib.contextmanager
def saving_in(destination: Destination | None) -> Iterator[None]:
    """Give the runs inside a destination, as the command line does."""
    token = _DESTINATION.set(destination)
    try:
        yield
    finally:
        _DESTINATION.reset(token)


class Run:
    """Of several processes, the first leads: it alone writes."""

    def __init__(self, options: ComputeOptions, stack: contextlib.ExitStack) -> None:
        self._options, self._stack = options, stack
        self._destination, self._read = _DESTINATION.get(), []
        self._folder = options.out or (self._destination.folder if self._destination else None)
        stack.enter_context(saving_in(None))  # a user's method may start runs of its own
        self._started, self._lap_start = datetime.now(UTC), time.perf_counter()
        self._timings: dict[str, float] = {}
        cluster = options.slurm, options.coordinator, options.processes, options.process
        processes = stack.enter_context(joined_group(*cluster))
        memory = parse_size(options.memory)
        self.engine: Engine = stack.enter_context(start_engine(options.device, memory, processes))
        self.leads = processes.rank == 0

    def read_matrix(self, source: Any, options: InputOptions) -> Matrix:
        """A file that the run opens is closed when it ends, so that others may write to it."""
        matrix = read_matrix(source, options)
        return (
            self._stack.enter_context(matrix) if isinstance(source, str | os.PathLike) else matrix
        )

    def check_agreement(self, job: Callable[[], str]) -> None:
        processes = self.engine.processes
        if processes.size > 1 and len({*processes.gather(job().encode())}) > 1:
            raise InputError("The processes differ in input, options or versions. Match them.")

    def claim_folder(
        self, command: str, outputs: Iterable[str], inputs: Callable[[], Inputs], read: list[Path]
    ) -> None:
        """Refuse a folder that the result could not be saved in, before anything is computed."""
        options, self._read = self._options, read

        def check(folder: Path) -> None:
            check_destination(folder, command, outputs, inputs, read, overwrite=options.overwrite)

        if self.leads and self._folder is not None:
            taking = take_folder(self._folder, check, or_next=options.out is None)
            self._folder = self._stack.enter_context(taking)
        chosen = self.engine.processes.gather(bytes(self._folder) if self._folder else b"")[0]
        self._folder = Path(os.fsdecode(chosen)) if chosen else None
        if (destination := self._destination) and self._folder:
            destination.diverted = options.out is None and self._folder != destination.folder
            destination.folder = self._folder

    def keep_checkpoints(self, fingerprint: Callable[[], str]) -> None:
        if (out := self._folder) is not None:
            checkpoints = Checkpoints(out / UNFINISHED, self._options.checkpoint_every, fingerprint)
            self.engine = dataclasses.replace(self.engine, checkpoints=checkpoints)

    def finished(self, stage: str) -> None:
        now = time.perf_counter()
        self._timings[stage], self._lap_start = round(now - self._lap_start, 3), now

    @property
    def notes(self) -> list[str]:
        return self.engine.checkpoints.notes if self.engine.checkpoints else []

    @property
    def record(self) -> dict[str, Any]:
        started = self._started.isoformat(timespec="seconds")
        return {"device": self.engine.description, "started": started, "timings": self._timings}

    def save(self, result: Result) -> Result:
        """Save the result if there is a folder. Gives it as it is saved, with its paths short."""
        options, folder = self._options, self._folder
        run = result.run | {"options": result.run["options"] | {"out": folder and str(folder)}}
        paths = [*self._read, folder] if folder else self._read
        summary, run = without_outer_folders((result.summary, run), paths)
        result = dataclasses.replace(result, summary=summary, run=run)
        if self.leads and folder is not None:
            result.save(
                folder,
                overwrite=options.overwrite,
                plots=options.plots,
                no_report=options.no_report,
            )
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
        self.engine.processes.gather(b"saved")  # so that all fail if saving does
        return result


@contextlib.contextmanager
def start_run(options: ComputeOptions) -> Iterator[Run]:
    with contextlib.ExitStack() as stack:
        yield Run(options, stack)
