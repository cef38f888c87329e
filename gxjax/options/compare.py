"""The options of `compare`, and its config, checked and spelt out as scenarios and methods."""

import contextlib
import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gxjax.errors import InputError
from gxjax.options.common import AnalysisOptions, ComputeOptions
from gxjax.options.declaration import Options, check_known, option, same_as
from gxjax.options.simulators import SIMULATORS, Settings
from gxjax.options.strong_sets import StrongSetsOptions


class CompareOptions(ComputeOptions):
    """Score methods against the truth, over many replicates of simulated studies.

    It takes the analyses' options for the results' folder, devices, memory and processes too.
    """

    replicates: int = option("Studies for each scenario.", default=1000, least=1, most=10**7)
    level: float = option(
        "The family-wise error or FDR at which tests call.", default=0.05, least=1e-12, most=0.999
    )
    seed: int = same_as(AnalysisOptions, "seed")


class SpreadOptions(Options):
    sigma: float = same_as(StrongSetsOptions, "sigma")
    as_published: bool = same_as(AnalysisOptions, "as_published")
    leave_one_out: bool = option("Also give the leave-one-out error.", default=False)


class LassoOptions(Options):
    as_published: bool = same_as(AnalysisOptions, "as_published")


Table = dict[str, Any]

_TABLES = ("study", "scenarios", "methods", "goal")
_MOST_VARIANTS, _MOST_ROWS = 1000, 2 * 10**7


@dataclass(frozen=True)
class Variant:
    """One cell of a named table's grid. `varied` holds the keywords that set it apart."""

    name: str
    varied: Table
    keywords: Table

    @property
    def label(self) -> str:
        parts = (f"{key} = {shown(value)}" for key, value in self.varied.items())
        return ", ".join([self.name, *parts])


@dataclass(frozen=True)
class Scenario(Variant):
    settings: Settings


@dataclass(frozen=True)
class MethodVariant(Variant):
    """A method with one choice of options. `use` is its name, FILE.py:FUNCTION, or a function."""

    use: str | Callable[..., Any]
    vmap: bool


@dataclass(frozen=True)
class Comparison:
    """A whole config: every scenario meets every method. `goal` has metrics' targets."""

    simulator: str
    scenarios: list[Scenario]
    methods: list[MethodVariant]
    goal: dict[str, float]
    options: CompareOptions


def overridden(config: Mapping[str, Any], keywords: Mapping[str, Any]) -> Table:
    """Keywords replace the config's values, and add to its tables."""
    config, keywords = _keyed(config, "The config"), _keyed(keywords, "The keywords")
    for name in set(_TABLES) & set(config) & set(keywords):
        read = _keyed if name in ("study", "goal") else _table
        keywords[name] = read(config[name], name) | read(keywords[name], name)
    return config | keywords


def parse_comparison(config: Table) -> Comparison:
    if "command" in config:
        raise InputError("It describes one analysis, which `gxjax run` runs.")
    for key in config:
        check_known(key, ["simulator", *_TABLES, *CompareOptions.__dataclass_fields__], "key")
    if "simulator" not in config:
        raise InputError('It needs a line such as simulator = "differential", above any [table].')
    simulator = str(config["simulator"]).replace("_", "-")
    check_known(simulator, SIMULATORS, "simulator")
    plain = {key: value for key, value in config.items() if key not in ("simulator", *_TABLES)}
    options = CompareOptions.from_keywords(plain)
    study, scenarios, methods, goal = (_table(config.get(name, {}), name) for name in _TABLES)
    if not methods:
        raise InputError(f"It needs a method, such as [methods.{SIMULATORS[simulator].command}].")
    comparison = Comparison(
        simulator,
        list(_scenarios(simulator, _keyed(study, "study"), scenarios)),
        [each for name, table in methods.items() for each in _methods(name, table)],
        _goal(goal),
        options,
    )
    n_rows = len(comparison.scenarios) * len(comparison.methods) * options.replicates
    if n_rows > _MOST_ROWS:
        raise InputError(
            f"Scenarios × methods × replicates come to {n_rows:,}; the most is {_MOST_ROWS:,}. "
            "Split the comparison."
        )
    return comparison


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " & ".join(map(shown, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


@contextlib.contextmanager
def placed(where: object) -> Iterator[None]:
    """Say where in the config an error arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _scenarios(simulator: str, study: Table, named: Table) -> Iterator[Scenario]:
    """What a scenario sets or varies takes the place of what the study does."""
    common, varied = _split(study, "study")
    for name, table in (named or {simulator: {}}).items():
        where = f"scenarios.{name}" if named else "study"
        own, own_varied = _split(_keyed(table, where), where)
        inherited = {key: values for key, values in varied.items() if key not in own}
        for cell in _cells(inherited | own_varied, where):
            with placed(f"[{where}]"):
                keywords = common | own | cell
                settings = SIMULATORS[simulator].from_keywords(keywords)
            yield Scenario(str(name), cell, keywords, settings)


def _methods(name: str, table: Any) -> Iterator[MethodVariant]:
    where = f"methods.{name}"
    keywords = {"use": table} if callable(table) or isinstance(table, str) else _keyed(table, where)
    use, vmap = keywords.pop("use", name), keywords.pop("vmap", False)
    if not (callable(use) or isinstance(use, str)) or not isinstance(vmap, bool):
        raise InputError(f"[{where}]: `use` must name a method, and `vmap` be true or false.")
    keywords, varied = _split(keywords, where)
    for cell in _cells(varied, where):
        yield MethodVariant(str(name), cell, keywords | cell, use, vmap)


def _split(table: Table, where: str) -> tuple[Table, Table]:
    fixed = {key: value for key, value in table.items() if key != "vary"}
    varied = _keyed(table.get("vary", {}), f"{where}.vary")
    if both := sorted(fixed.keys() & varied.keys()):
        raise InputError(f"[{where}] both sets and varies {both[0]!r}. Keep one.")
    return fixed, varied


def _cells(varied: Table, where: str) -> list[Table]:
    """Every combination of the listed values."""
    lists = {}
    for key, given in varied.items():
        listed = given.tolist() if hasattr(given, "tolist") else given
        if not isinstance(listed, list | tuple | range) or not listed:
            raise InputError(f"[{where}]: vary.{key} must be a list of values, not {given!r}.")
        lists[key] = listed
    if (count := math.prod(map(len, lists.values()))) > _MOST_VARIANTS:
        raise InputError(f"[{where}] has {count:,} combinations; the most is {_MOST_VARIANTS:,}.")
    for key, listed in lists.items():
        if any(value in listed[:place] for place, value in enumerate(listed)):
            raise InputError(f"[{where}]: vary.{key} lists a value twice.")
    return [dict(zip(lists, cell, strict=True)) for cell in itertools.product(*lists.values())]


def _goal(table: Table) -> dict[str, float]:
    for metric, value in table.items():
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise InputError(f"goal.{metric} must be a number, not {value!r}.")
    return {metric: float(value) for metric, value in _keyed(table, "goal").items()}


def _table(value: Any, where: str) -> Table:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be a table of keys and values, not {value!r}.")
    return dict(value)


def _keyed(value: Any, where: str) -> Table:
    return {str(key).replace("-", "_"): each for key, each in _table(value, where).items()}
