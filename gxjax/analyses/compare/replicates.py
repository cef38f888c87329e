"""Running one scenario: its replicates are drawn, given to each method and scored, in blocks."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.compare.registry import Refusal, Registry, Runner
from gxjax.analyses.compare.tasks import Replicate, Task, Truth
from gxjax.engine import Engine
from gxjax.engine.workers import stop_if_abandoned
from gxjax.errors import InputError
from gxjax.facts.compare import Omissions
from gxjax.options.compare import CompareOptions, Comparison, MethodVariant, Scenario, placed
from gxjax.options.simulators import Settings
from gxjax.simulate import Simulator, simulator_named
from gxjax.simulate.simulation import Draw

STATUSES = ("ok", "incomplete", "not_converged", "refused", "no_answer")
OK, INCOMPLETE, NOT_CONVERGED, REFUSED, NO_ANSWER = range(5)

_BYTES_PER_CELL = 64
# Blocks are the steps of progress and of checkpoints, so slow methods get small ones.
_FEWEST_IN_BLOCK, _COMMANDS_IN_BLOCK = 16, 2


class MethodScores(NamedTuple):
    """One method's scores, replicates × metrics, and the place of each status in STATUSES.

    `unanswered` is the share of each replicate's answer that is missing.
    """

    scores: NDArray[np.float64]
    status: NDArray[np.int8]
    unanswered: NDArray[np.float64]

    @property
    def counted(self) -> NDArray[np.bool_]:
        """The replicates that the means are over."""
        return np.isin(self.status, (OK, INCOMPLETE))


def study_seeds(seed: int, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """The simulator's seeds, which differ between comparisons and from the methods' seeds."""
    return ((seed + 1) << 31) + numbers


@dataclass(frozen=True)
class Replicates:
    """The simulated studies of one scenario."""

    simulator: Simulator
    settings: Settings
    task: Task
    options: CompareOptions

    def draws(self, numbers: NDArray[np.int64]) -> list[Draw]:
        seeds = study_seeds(self.options.seed, numbers).tolist()
        return [self.simulator.draw(seed, self.settings) for seed in seeds]

    def run(self, runners: list[Runner], engine: Engine, label: str) -> list[MethodScores]:
        """Score every method on the same studies, which are drawn once.

        The engine's rows are whole widths, since a study's place in a call affects its rounding.
        """
        widest, count = max(runner.width for runner in runners), self.options.replicates
        working = max(runner.width * runner.cells for runner in runners)
        fewest = _COMMANDS_IN_BLOCK if runners[0].is_command else _FEWEST_IN_BLOCK
        blocks = engine.blocks(
            np.arange(0, count, widest),
            work_per_row=_BYTES_PER_CELL * working,
            most_rows=max(fewest // widest, 1),
            on_host=True,
        )

        def kernel(firsts: NDArray[np.int64]) -> list[tuple[MethodScores, ...]]:
            return [self._block(runners, np.arange(firsts[0], min(firsts[-1] + widest, count)))]

        parts = engine.fold(kernel, operator.iadd, blocks, label=label)
        return list(map(_joined, zip(*parts, strict=True)))

    def refusal(self, runner: Runner, number: int) -> str:
        """Why a replicate was refused. Blocks carry only numbers, so it is run again."""
        numbers = np.array([number])
        try:
            runner.find(*self.studies(numbers))
        except Refusal as error:
            return str(error)
        return "It was not refused when run again."

    def _block(self, runners: list[Runner], numbers: NDArray[np.int64]) -> tuple[MethodScores, ...]:
        draws, studies = self.studies(numbers)

        def outcome(runner: Runner, start: int) -> MethodScores:
            stop_if_abandoned()
            part = slice(start, start + runner.width)
            some = Replicate._make(whole[part] for whole in studies)
            try:
                with placed(runner.where):
                    return self._scored(runner, draws[part], some)
            except Refusal:
                return self._blank(len(draws[part]), REFUSED)
            except Exception as error:
                seed = study_seeds(self.options.seed, numbers)[start]
                error.add_note(f"In {runner.where}, from the study with seed {seed}.")
                raise

        return tuple(
            _joined(outcome(runner, start) for start in range(0, len(draws), runner.width))
            for runner in runners
        )

    def studies(self, numbers: NDArray[np.int64]) -> tuple[list[Draw], Replicate]:
        draws = self.draws(numbers)
        values, labels = [draw.values[:] for draw in draws], [draw.labels for draw in draws]
        return draws, Replicate(np.array(values), np.array(labels), numbers)

    def _scored(self, runner: Runner, draws: list[Draw], studies: Replicate) -> MethodScores:
        count, outcome = len(draws), self._blank(len(draws), OK)
        # Copies of the last study fill the width, since studies of zeros might never converge.
        filled = np.arange(runner.width).clip(max=count - 1)
        found = runner.find(draws, Replicate(*(part[filled] for part in studies)))
        found = {name: values[:count] for name, values in found.items()}
        converged = np.nan_to_num(found.pop("converged", True))
        truth = Truth([d.truth for d in draws], studies.labels, self.settings, self.options.level)
        for metric, values in self.task.score(found, truth).items():
            outcome.scores[:, self.task.metrics.index(metric)] = values
        outcome.unanswered[:] = self.task.unanswered(found, truth)
        outcome.scores[outcome.unanswered == 1] = np.nan
        outcome.status[outcome.unanswered > 0] = INCOMPLETE
        outcome.status[outcome.unanswered == 1] = NO_ANSWER
        outcome.status[np.logical_not(converged)] = NOT_CONVERGED
        return outcome

    def _blank(self, count: int, status: int) -> MethodScores:
        scores = np.full((count, len(self.task.metrics)), np.nan)
        return MethodScores(scores, np.full(count, status, np.int8), np.zeros(count))


def _joined(parts: Iterable[MethodScores]) -> MethodScores:
    return MethodScores._make(map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class ScenarioRun:
    """One scenario with all the methods that meet in it."""

    scenario: Scenario
    methods: list[MethodVariant]
    runners: list[Runner]
    replicates: Replicates

    @classmethod
    def of(
        cls, scenario: Scenario, comparison: Comparison, registry: Registry, engine: Engine
    ) -> Self:
        replicates = Replicates(
            simulator_named(comparison.simulator),
            scenario.settings,
            registry.task,
            comparison.options,
        )
        (first,), runners = replicates.draws(np.arange(1)), []
        for method in comparison.methods:
            with placed(where := f"[methods.{method.name}]"):
                runner = registry.runner(method, scenario, first, engine)
            runners.append(replace(runner, where=f"{where} on {scenario.label}"))
        return cls(scenario, comparison.methods, runners, replicates)

    def run(self, engine: Engine) -> list[MethodScores]:
        """Score every method. Commands are the slowest, so they come last, in small blocks."""
        outcomes: dict[int, MethodScores] = {}
        for commands in (False, True):
            group = {i: c for i, c in enumerate(self.runners) if c.is_command == commands}
            if group:
                label = f"{self.scenario.label}{' (commands)' * commands}"
                found = self.replicates.run(list(group.values()), engine, label)
                outcomes.update(zip(group, found, strict=True))
            for place in group:
                self._check(place, outcomes[place])
        return [outcomes[place] for place in sorted(outcomes)]

    def omissions(self, outcomes: list[MethodScores]) -> Iterator[Omissions]:
        """For each method whose means leave something out, what that is."""
        for place, outcome in enumerate(outcomes):
            scores, status, unanswered = outcome
            missing = np.isnan(scores[outcome.counted])
            counts = zip(self.replicates.task.metrics, missing.sum(0).tolist(), strict=True)
            undefined = {metric: count for metric, count in counts if 0 < count < len(missing)}
            if (status == OK).all() and not undefined:
                continue
            refused, shares = np.flatnonzero(status == REFUSED), unanswered[status == INCOMPLETE]
            runner = self.runners[place]
            yield Omissions(
                scenario=self.scenario.label,
                method=self.methods[place].label,
                n_not_converged=int((status == NOT_CONVERGED).sum()),
                n_refused=len(refused),
                refusal=self.replicates.refusal(runner, refused[0]) if len(refused) else "",
                n_no_answer=int((status == NO_ANSWER).sum()),
                n_incomplete=len(shares),
                unanswered_share=float(shares.mean()) if len(shares) else 0.0,
                n_undefined=undefined,
            )

    def _check(self, place: int, outcome: MethodScores) -> None:
        where = self.runners[place].where
        if (outcome.status == REFUSED).all():
            raise InputError(f"{where}: {self.replicates.refusal(self.runners[place], 0)}")
        if (outcome.status == NO_ANSWER).all():
            raise InputError(f"{where}: every replicate has NaN in place of an answer.")
        if np.isnan(outcome.scores).all():
            raise InputError(f"{where}: no metric follows from what the method gave.")
