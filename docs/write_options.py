"""Write options.md from the declared options: python docs/write_options.py"""

import dataclasses
import inspect
import typing
from pathlib import Path

from gxjax.cli.program import MATRIX_COMMANDS
from gxjax.options.common import AnalysisOptions, InputOptions, RunOptions
from gxjax.options.compare import CompareOptions
from gxjax.options.declaration import flag, plain_type
from gxjax.options.simulators import SIMULATORS, SimulateOptions

INTRODUCTION = """# Options

An option has one name: `--drop-genes` on the command line, `drop_genes=` in Python, and
`drop-genes` or `drop_genes` in a config. This page is written by `docs/write_options.py`.
"""


def row(field):
    kind, text = plain_type(field), field.metadata["help"]
    if typing.get_origin(kind) is typing.Literal:
        text += f" One of {', '.join(f'`{choice}`' for choice in typing.get_args(kind))}."
    default = "required" if field.default is dataclasses.MISSING else field.default
    shown = "" if default is None or default is False or default == () else default
    shown = " ".join(map(str, shown)) if isinstance(shown, tuple) else shown
    return (
        f"| `{flag(field.name)}` | {f'{shown:g}' if kind is float and shown else shown} | {text} |"
    )


def section(title, options, shared):
    inherited = {field.name for field in dataclasses.fields(shared)} if shared else set()
    rows = [row(field) for field in options.own_fields_first() if field.name not in inherited]
    lead = f"{inspect.getdoc(options)}\n\n" if title.startswith("`") else ""
    return "\n".join(
        [f"\n## {title}\n\n{lead}| option | default | meaning |", "| --- | --- | --- |", *rows, ""]
    )


def page():
    parts = [
        section("Every command that reads a matrix", InputOptions, None),
        section("Every analysis, and predict", RunOptions, InputOptions),
        section("Every analysis", AnalysisOptions, RunOptions),
    ]
    for name, (options, _) in MATRIX_COMMANDS.items():
        if len(dataclasses.fields(options)) > len(dataclasses.fields(options.__base__)):
            parts.append(section(f"`{name}`", options, options.__base__))
    parts.append(section("`compare`", CompareOptions, RunOptions))
    parts.append(section("`simulate`", SimulateOptions, None))
    parts += [section(f"`simulate {name}`", kind, None) for name, kind in SIMULATORS.items()]
    return INTRODUCTION + "".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(page(), "utf-8")
