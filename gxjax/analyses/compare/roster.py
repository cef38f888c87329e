"""Finding the method that each entry of a config names."""

import hashlib
import inspect
import os
import runpy
import site
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gxjax
from gxjax.analyses.compare import contenders
from gxjax.analyses.compare.contenders import Contender
from gxjax.analyses.compare.task import Task
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.declaration import check_known
from gxjax.options.grid import Entrant, Scenario
from gxjax.options.simulators import SIMULATORS
from gxjax.simulate.simulation import Draw


@dataclass(frozen=True)
class Roster:
    """Files are named from `folder`. `inputs` gathers those that were run, and those beside them.

    `checksums` are of these and of all the user's other modules, on which the scores may depend.
    """

    task: Task
    folder: Path
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
    checksums: list[str] = field(default_factory=list)
    _modules: dict[str, dict[str, Any]] = field(default_factory=dict)

    def contender(
        self, entrant: Entrant, scenario: Scenario, first: Draw, engine: Engine
    ) -> Contender:
        use, shape = entrant.use, first.values.shape
        if isinstance(use, str) and ".py" not in use:
            return self._built_in(use.replace("-", "_"), entrant, scenario, first, engine)
        _check_plain_design(scenario)
        function = self._function(use) if isinstance(use, str) else use
        return contenders.own_function(function, entrant, self.task, shape, engine)

    def _built_in(
        self, use: str, entrant: Entrant, scenario: Scenario, first: Draw, engine: Engine
    ) -> Contender:
        command, kernels = scenario.settings.command, self.task.kernels
        if use == command.replace("-", "_"):
            if entrant.vmap:
                raise InputError(f"A command cannot be vmapped, but {some(kernels)} can.")
            return contenders.command(command, entrant.keywords, self.task, first, engine)
        if use not in kernels:
            known = some([command, *kernels, "FILE.py:FUNCTION"])
            raise InputError(f"There is no method {use!r}. Set `use` to one of {known}.")
        _check_plain_design(scenario)
        kernel, shape = kernels[use], first.values.shape
        options = kernel.options.from_keywords(entrant.keywords)
        cells = max(kernel.cells(shape[0], shape[1], options), self.task.cells(shape))
        return contenders.vmapped(lambda studies: kernel.run(studies, options), cells, engine)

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
    """It may import the files beside it."""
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
