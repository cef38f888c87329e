"""Turning each method that a config names into a function of a batch of drawn studies."""

import contextlib
import dataclasses
import hashlib
import inspect
import os
import runpy
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

import gxjax
from gxjax.analyses.compare.tasks import Analysed, Found, Kernel, Replicate, Task
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.numerics.xla import unfused_jit
from gxjax.options.analyses import ANALYSES
from gxjax.options.common import RunOptions
from gxjax.options.compare import MethodVariant, Scenario
from gxjax.options.declaration import check_known, plain_type
from gxjax.options.simulators import SIMULATORS
from gxjax.simulate.simulation import Draw

# The numbers that one vmapped call works on: few enough for a CPU's cache, enough to fill a GPU.
_CPU_CELLS, _GPU_CELLS, _WIDEST = 2**18, 2**22, 256
# A user's function need not be safe on threads, and two batched LAPACK calls can deadlock.
_ONE_AT_A_TIME = threading.Lock()


class Refusal(Exception):
    """A method will not analyse one study, though it may the others."""


@dataclass(frozen=True)
class Runner:
    """A method that is ready to run on a batch of `width` studies, by `find(draws, stacked)`.

    It works on about `cells` numbers for each study. The width never depends on the memory budget,
    so neither does the rounding. `where` is for messages.
    """

    find: Callable[[list[Draw], Replicate], Found]
    cells: int
    width: int = 1
    is_command: bool = False
    where: str = ""


def vmapped(run: Callable[[Replicate], Found], cells: int, engine: Engine) -> Runner:
    room = (_GPU_CELLS if engine.on_gpu else _CPU_CELLS) // cells
    width = 1 << min(max(room, 1), _WIDEST).bit_length() - 1
    return Runner(lambda _, studies: run(studies), cells, width)


def own_function(
    function: Callable[..., Any],
    method: MethodVariant,
    task: Task,
    shape: tuple[int, ...],
    engine: Engine,
) -> Runner:
    keywords = method.keywords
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
    return vmapped(together, cells, engine) if method.vmap else Runner(plainly, cells)


def command(name: str, keywords: dict[str, Any], task: Task, first: Draw, engine: Engine) -> Runner:
    """The command's own workflow, on the worker's device and within its share of the budget."""
    kind, workflow = ANALYSES[name], getattr(gxjax, name.replace("-", "_")).workflow
    fixed = {"seed", *RunOptions.__dataclass_fields__}
    for option in dataclasses.fields(kind):
        if option.name in keywords and (option.name in fixed or plain_type(option) is Path):
            raise InputError(
                f"A method cannot set {option.name!r}: inputs and seeds are simulated."
            )
    # Bad options are refused now, not after other methods have run.
    checked = kind.from_keywords(first.streamed().options | keywords)
    if (kernel := task.as_kernel(keywords, first)) is not None:
        return _batched(kernel, checked, task, first, engine)

    def find(draws: list[Draw], studies: Replicate) -> Found:
        study = draws[0].labelled(studies.values[0])
        run = {"seed": int(studies.seed[0]), "no_report": True}
        options = kind.from_keywords(study.options | task.unscored | keywords | run)
        own = engine.of_this_worker()
        with _refusing():
            found = workflow(study.matrix, options, own)
        analysed = Analysed(found.tables, study, draws[0].labels, found.facts)
        return _stack_of_one(task.read(analysed))

    return Runner(find, task.cells(first.values.shape), is_command=True)


def _batched(kernel: Kernel, options: Any, task: Task, first: Draw, engine: Engine) -> Runner:
    shape = first.values.shape
    cells = max(kernel.cells(shape[0], shape[1], options), task.cells(shape))
    return vmapped(lambda studies: kernel.run(studies, options), cells, engine)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(error) from None


def _checked(returned: Any, task: Task, n_genes: int) -> dict[str, Any]:
    """Check what a user's function gave. A bare array is the task's first output."""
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


@dataclass(frozen=True)
class Registry:
    """Finds methods by name: the built-in ones, and functions in files named from `folder`.

    `inputs` gathers the files that were run, and those beside them. `checksums` are of these and
    of all the user's other modules, on which the scores may depend.
    """

    task: Task
    folder: Path
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
    checksums: list[str] = field(default_factory=list)
    _modules: dict[str, dict[str, Any]] = field(default_factory=dict)

    def runner(
        self, method: MethodVariant, scenario: Scenario, first: Draw, engine: Engine
    ) -> Runner:
        use, shape = method.use, first.values.shape
        if isinstance(use, str) and ".py" not in use:
            return self._built_in(use.replace("-", "_"), method, scenario, first, engine)
        _check_plain_design(scenario)
        function = self._function(use) if isinstance(use, str) else use
        return own_function(function, method, self.task, shape, engine)

    def _built_in(
        self, use: str, method: MethodVariant, scenario: Scenario, first: Draw, engine: Engine
    ) -> Runner:
        name, kernels = scenario.settings.command, self.task.kernels
        if use == name.replace("-", "_"):
            if method.vmap:
                raise InputError(f"A command cannot be vmapped, but {some(kernels)} can.")
            return command(name, method.keywords, self.task, first, engine)
        if use not in kernels:
            known = some([name, *kernels, "FILE.py:FUNCTION"])
            raise InputError(f"There is no method {use!r}. Set `use` to one of {known}.")
        _check_plain_design(scenario)
        options = kernels[use].options.from_keywords(method.keywords)
        return _batched(kernels[use], options, self.task, first, engine)

    def _function(self, use: str) -> Callable[..., Any]:
        file, _, name = use.rpartition(":")
        path = self.folder / Path(file).expanduser()
        if not file.endswith(".py"):
            raise InputError(f'A function is named as in use = "mine.py:welch", not {use!r}.')
        if not path.is_file():
            raise InputError(f"{path} does not exist. Paths are relative to the config's folder.")
        if file not in self._modules:
            self._modules[file] = _run_as_script(path)
            for source in (path, *_own_modules()):
                self.checksums.append(checksum := hashlib.sha256(source.read_bytes()).hexdigest())
                if source.parent.samefile(path.parent):
                    name_in_config = str(Path(file).with_name(source.name))
                    self.inputs[name_in_config] = {"path": str(source), "sha256": checksum}
        functions = {key: value for key, value in self._modules[file].items() if callable(value)}
        check_known(name, functions, f"function in {path} called")
        return functions[name]


def _run_as_script(path: Path) -> dict[str, Any]:
    """Run a file, which may import the files beside it, and give its globals."""
    sys.path.insert(0, folder := str(path.parent.absolute()))
    try:
        return runpy.run_path(str(path))
    finally:
        sys.path.remove(folder)


def _own_modules() -> list[Path]:
    """The files of the loaded modules, apart from the running program and installed libraries."""
    installed = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    libraries = tuple(folder + os.sep for folder in (*installed, *gxjax.__path__))
    files = (
        inspect.getattr_static(module, "__file__", None)
        for name, module in sorted(sys.modules.items())
        if name not in ("__main__", "__mp_main__")
    )
    own = (Path(file) for file in files if isinstance(file, str) and not file.startswith(libraries))
    return [file for file in own if file.is_file()]


def _check_plain_design(scenario: Scenario) -> None:
    command = scenario.settings.command
    if not isinstance(scenario.settings, SIMULATORS[command]):
        raise InputError(f'A paper\'s design has several tables, so it needs use = "{command}".')
