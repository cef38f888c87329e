"""Parsing the command line, and turning failures into one message and an exit status."""

import functools
import gc
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

from gxjax.cli import commands
from gxjax.cli.terminal import say
from gxjax.errors import InputError
from gxjax.options.analyses import ANALYSES
from gxjax.options.common import ExportOptions, ImportOptions, InfoOptions, PredictOptions
from gxjax.options.compare import CompareOptions
from gxjax.options.declaration import Options
from gxjax.options.simulators import SIMULATORS, SimulateOptions
from gxjax.version import __version__

_BAD_INPUT, _INTERRUPTED = 2, 130
MATRIX_COMMANDS: dict[str, tuple[type[Options], Callable[..., None]]] = {
    **{name: (kind, functools.partial(commands.analyse, name)) for name, kind in ANALYSES.items()},
    "predict": (PredictOptions, functools.partial(commands.analyse, "predict")),
    "import": (ImportOptions, commands.import_matrix),
    "export": (ExportOptions, commands.export_matrix),
    "info": (InfoOptions, commands.info),
}


def run() -> None:
    """Run gxjax as a process of its own, and exit."""
    # Importing and tracing make millions of lasting objects, which the collector would rescan.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()  # or leaving Python would take half a second
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default that of `sys.argv`, and give its exit status."""
    try:
        _build_app()(arguments)
    except (InputError, CycloptsError, OSError) as error:
        say(f"gxjax: {_explained(error)}", to_errors=True)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _build_app() -> App:
    app = App(
        name="gxjax",
        help="Find the genes that matter in an expression matrix.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), consume_multiple=True),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    app.command(commands.demo, sort_key=0)
    for place, (name, (options, action)) in enumerate(MATRIX_COMMANDS.items(), start=1):
        inputs = {"result": "The folder that an analysis wrote."} if name == "predict" else {}
        inputs["matrix"] = "Genes × samples: an expression file or a store."
        app.command(_with_flags(action, options, **inputs), name=name, sort_key=place)
    app.command(commands.run)
    app.command(commands.report)
    simulate = App(name="simulate", help="Write a study with known truth, at any size, to a store.")
    for place, (name, settings) in enumerate(SIMULATORS.items()):
        action = functools.partial(commands.simulate, name)
        simulate.command(_with_flags(action, settings, SimulateOptions), name=name, sort_key=place)
    app.command(simulate)
    config = "A TOML file of scenarios and methods. A flag replaces its value."
    compare = functools.partial(commands.analyse, "compare")
    app.command(_with_flags(compare, CompareOptions, config=config), name="compare")
    return app


def _with_flags(
    action: Callable[..., None], options: type[Options], *more: type[Options], **inputs: str
) -> Callable[..., None]:
    """Wrap an action as a function whose signature and docstring declare its flags."""

    def command(*inputs: Path, **keywords: Any) -> None:
        action(*inputs, **keywords)

    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY, annotation=Path)
        for name in inputs
    ] + [parameter for each in (options, *more) for parameter in each.parameters()]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = options.docstring(*more, **inputs)
    return command


def _explained(error: Exception) -> str:
    """An error as one line for the user."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, CycloptsError):
        error.verbose = False
    # A misspelt flag leaves tokens unused, for which cyclopts has a suggestion.
    if isinstance(error, MissingArgumentError) and not error.unused_tokens:
        missing, command = cast(Any, (error.argument, error.app))
        documented = command.assemble_argument_collection(parse_docstring=True)
        return f"{missing.name} is required. {documented[missing.name].parameter.help}"
    return str(error)
