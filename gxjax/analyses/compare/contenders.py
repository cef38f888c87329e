"""The kinds of method, each of which turns a few drawn studies into what it finds in them."""

import contextlib
import dataclasses
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

import gxjax
from gxjax.analyses.compare.task import Analysed, Found, Replicate, Task
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.numerics.xla import unfused_jit
from gxjax.options.analyses import ANALYSES
from gxjax.options.common import RunOptions
from gxjax.options.declaration import check_known, plain_type
from gxjax.options.grid import Entrant
from gxjax.simulate.simulation import Draw

# The numbers that one vmapped call works on: few enough for a CPU's cache, enough to fill a GPU.
_CPU_CELLS, _GPU_CELLS, _WIDEST = 2**18, 2**22, 256
# A user's function need not be safe on threads, and two batched LAPACK calls can deadlock.
_ONE_AT_A_TIME = threading.Lock()


class Refusal(Exception):
    """A method will not analyse one study, though it may the others."""


@dataclass(frozen=True)
class Contender:
    """`find(draws, stacked)` takes `width` studies, and works on about `cells` numbers for each.

    The width never depends on the budget, so neither does the rounding. `where` is for messages.
    """

    find: Callable[[list[Draw], Replicate], Found]
    cells: int
    width: int = 1
    is_command: bool = False
    where: str = ""


def vmapped(run: Callable[[Replicate], Found], cells: int, engine: Engine) -> Contender:
    room = (_GPU_CELLS if engine.on_gpu else _CPU_CELLS) // cells
    width = 1 << min(max(room, 1), _WIDEST).bit_length() - 1
    return Contender(lambda _, studies: run(studies), cells, width)


def own_function(
    function: Callable[..., Any],
    entrant: Entrant,
    task: Task,
    shape: tuple[int, ...],
    engine: Engine,
) -> Contender:
    keywords = entrant.keywords
    try:
        inspect.signature(function).bind(None, **keywords)
    except TypeError as error:
        raise InputError(f"The function must take a study and these options: {error}.") from None

    def plainly(_: list[Draw], studies: Replicate) -> Found:
        study = Replicate(studies.values[0].copy(), studies.labels[0].copy(), int(studies.seed[0]))
        with _ONE_AT_A_TIME, _refusing():
            returned = function(study, **keywords)
        return _stack_of_one(_checked(returned, task, shape[0]))

    @unfused_jit
    @jax.vmap
    def compiled(study: Replicate) -> dict[str, Any]:
        return _checked(function(study, **keywords), task, shape[0])

    def together(studies: Replicate) -> Found:
        try:
            with contextlib.nullcontext() if engine.on_gpu else _ONE_AT_A_TIME:
                return jax.device_get(compiled(studies))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"JAX cannot trace the function ({cause}). Drop vmap = true."
            ) from error

    cells = task.cells(shape)
    return vmapped(together, cells, engine) if entrant.vmap else Contender(plainly, cells)


def command(
    name: str, keywords: dict[str, Any], task: Task, first: Draw, engine: Engine
) -> Contender:
    """The command's own workflow, on the worker's device and within its share of the budget."""
    kind, workflow = ANALYSES[name], getattr(gxjax, name.replace("-", "_")).workflow
    fixed = {"seed", *RunOptions.__dataclass_fields__}
    for field in dataclasses.fields(kind):
        if field.name in keywords and (field.name in fixed or plain_type(field) is Path):
            raise InputError(f"A method cannot set {field.name!r}: inputs and seeds are simulated.")
    kind.from_keywords(first.streamed().options | keywords)  # refuse now, not after other methods

    def find(draws: list[Draw], studies: Replicate) -> Found:
        study = draws[0].labelled(studies.values[0])
        run = {"seed": int(studies.seed[0]), "no_report": True}
        options = kind.from_keywords(study.options | task.unscored | keywords | run)
        own = engine.of_this_worker()
        with _refusing():
            tables = workflow(study.matrix, options, own).tables
        return _stack_of_one(task.read(Analysed(tables, study, draws[0].labels)))

    return Contender(find, task.cells(first.values.shape), is_command=True)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(error) from None


def _checked(returned: Any, task: Task, n_genes: int) -> dict[str, Any]:
    """A bare array is the task's first output."""
    found = (
        dict(returned) if isinstance(returned, Mapping) else {next(iter(task.outputs)): returned}
    )
    axes = task.outputs | {"converged": 0}
    for name, value in found.items():
        check_known(name, axes, "output")
        found[name] = array = value if isinstance(value, jax.Array) else np.asarray(value)
        if array.shape != (shape := (n_genes,) * axes[name]) or array.dtype.kind not in "biuf":
            raise InputError(
                f"The function's {name!r} must be numbers of shape {shape}, "
                f"not {array.dtype} of shape {array.shape}."
            )
    if not found.keys() & task.outputs.keys():
        raise InputError(f"The function must give some of {', '.join(task.outputs)}.")
    return found


def _stack_of_one(found: dict[str, Any]) -> Found:
    return {name: np.asarray(value)[None] for name, value in found.items()}
