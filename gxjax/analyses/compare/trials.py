"""One scenario's replicates, drawn and scored in blocks on the engine."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.compare.contenders import Contender, Refusal
from gxjax.analyses.compare.task import Replicate, Task, Truth
from gxjax.engine import Engine
from gxjax.engine.workers import stop_if_abandoned
from gxjax.options.compare import CompareOptions
from gxjax.options.grid import placed
from gxjax.options.simulators import Settings
from gxjax.simulate import Simulator
from gxjax.simulate.simulation import Draw

STATUSES = ("ok", "incomplete", "not_converged", "refused", "no_answer")
OK, INCOMPLETE, NOT_CONVERGED, REFUSED, NO_ANSWER = range(5)

_BYTES_PER_CELL = 64
# Blocks are the steps of progress and of checkpoints, so slow methods get small ones.
_FEWEST_IN_BLOCK, _COMMANDS_IN_BLOCK = 16, 2


class Outcome(NamedTuple):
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
    """No two comparisons share one. Nor is any a replicate's number, which seeds its methods."""
    return ((seed + 1) << 31) + numbers


@dataclass(frozen=True)
class Trials:
    simulator: Simulator
    settings: Settings
    task: Task
    options: CompareOptions

    def draws(self, numbers: NDArray[np.int64]) -> list[Draw]:
        seeds = study_seeds(self.options.seed, numbers).tolist()
        return [self.simulator.draw(seed, self.settings) for seed in seeds]

    def run(self, contenders: list[Contender], engine: Engine, label: str) -> list[Outcome]:
        """All get the same studies, which are drawn once.

        The engine's rows are whole widths, since a study's place in a call affects its rounding.
        """
        widest, count = max(contender.width for contender in contenders), self.options.replicates
        working = max(contender.width * contender.cells for contender in contenders)
        fewest = _COMMANDS_IN_BLOCK if contenders[0].is_command else _FEWEST_IN_BLOCK
        blocks = engine.blocks(
            np.arange(0, count, widest),
            work_per_row=_BYTES_PER_CELL * working,
            most_rows=max(fewest // widest, 1),
            on_host=True,
        )

        def kernel(firsts: NDArray[np.int64]) -> list[tuple[Outcome, ...]]:
            return [self._block(contenders, np.arange(firsts[0], min(firsts[-1] + widest, count)))]

        parts = engine.fold(kernel, operator.iadd, blocks, label=label)
        return list(map(_joined, zip(*parts, strict=True)))

    def refusal(self, contender: Contender, number: int) -> str:
        """Why a replicate was refused. Blocks carry only numbers, so it is run again."""
        numbers = np.array([number])
        try:
            contender.find(*self.studies(numbers))
        except Refusal as error:
            return str(error)
        return "It was not refused when run again."

    def _block(
        self, contenders: list[Contender], numbers: NDArray[np.int64]
    ) -> tuple[Outcome, ...]:
        draws, studies = self.studies(numbers)

        def outcome(contender: Contender, start: int) -> Outcome:
            stop_if_abandoned()
            part = slice(start, start + contender.width)
            some = Replicate._make(whole[part] for whole in studies)
            try:
                with placed(contender.where):
                    return self._scored(contender, draws[part], some)
            except Refusal:
                return self._blank(len(draws[part]), REFUSED)
            except Exception as error:
                seed = study_seeds(self.options.seed, numbers)[start]
                error.add_note(f"In {contender.where}, from the study with seed {seed}.")
                raise

        return tuple(
            _joined(outcome(contender, start) for start in range(0, len(draws), contender.width))
            for contender in contenders
        )

    def studies(self, numbers: NDArray[np.int64]) -> tuple[list[Draw], Replicate]:
        draws = self.draws(numbers)
        values, labels = [draw.values[:] for draw in draws], [draw.labels for draw in draws]
        return draws, Replicate(np.array(values), np.array(labels), numbers)

    def _scored(self, contender: Contender, draws: list[Draw], studies: Replicate) -> Outcome:
        count, outcome = len(draws), self._blank(len(draws), OK)
        # Copies of the last study fill the width, since studies of zeros might never converge.
        filled = np.arange(contender.width).clip(max=count - 1)
        found = contender.find(draws, Replicate(*(part[filled] for part in studies)))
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

    def _blank(self, count: int, status: int) -> Outcome:
        scores = np.full((count, len(self.task.metrics)), np.nan)
        return Outcome(scores, np.full(count, status, np.int8), np.zeros(count))


def _joined(parts: Iterable[Outcome]) -> Outcome:
    return Outcome._make(map(np.concatenate, zip(*parts, strict=True)))
