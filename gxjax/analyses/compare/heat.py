"""One scenario with all the methods that meet in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gxjax.analyses.compare.contenders import Contender
from gxjax.analyses.compare.roster import Roster
from gxjax.analyses.compare.trials import (
    INCOMPLETE,
    NO_ANSWER,
    NOT_CONVERGED,
    REFUSED,
    Outcome,
    Trials,
)
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.options.grid import Entrant, Grid, Scenario, placed
from gxjax.simulate import simulator_named


@dataclass(frozen=True)
class Heat:
    scenario: Scenario
    entrants: list[Entrant]
    contenders: list[Contender]
    trials: Trials

    @classmethod
    def of(cls, scenario: Scenario, grid: Grid, roster: Roster, engine: Engine) -> Self:
        trials = Trials(
            simulator_named(grid.simulator), scenario.settings, roster.task, grid.options
        )
        (first,), contenders = trials.draws(np.arange(1)), []
        for entrant in grid.entrants:
            with placed(where := f"[methods.{entrant.name}]"):
                contender = roster.contender(entrant, scenario, first, engine)
            contenders.append(replace(contender, where=f"{where} on {scenario.label}"))
        return cls(scenario, grid.entrants, contenders, trials)

    def run(self, engine: Engine) -> list[Outcome]:
        """Commands are the slowest, so they come last, in a pass with small blocks."""
        outcomes: dict[int, Outcome] = {}
        for commands in (False, True):
            group = {i: c for i, c in enumerate(self.contenders) if c.is_command == commands}
            if group:
                label = f"{self.scenario.label}{' (commands)' * commands}"
                found = self.trials.run(list(group.values()), engine, label)
                outcomes.update(zip(group, found, strict=True))
            for place in group:
                self._check(place, outcomes[place])
        return [outcomes[place] for place in sorted(outcomes)]

    def notes(self, outcomes: list[Outcome]) -> Iterator[str]:
        for place, outcome in enumerate(outcomes):
            scores, status, unanswered = outcome
            where = f"{self.scenario.label}; {self.entrants[place].label}"
            if count := np.count_nonzero(status == NOT_CONVERGED):
                yield f"{where}: {count:,} of {len(status):,} did not converge, and are left out."
            if len(refused := np.flatnonzero(status == REFUSED)):
                why = self.trials.refusal(self.contenders[place], refused[0])
                share = f"{len(refused):,} of {len(status):,}"
                yield f"{where}: {share} were refused, and are left out. {why}"
            if count := np.count_nonzero(status == NO_ANSWER):
                yield f"{where}: {count:,} of {len(status):,} gave no answer, and are left out."
            if len(shares := unanswered[status == INCOMPLETE]):
                yield (
                    f"{where}: {len(shares):,} of {len(status):,} are incomplete, with "
                    f"{100 * shares.mean():.3g}% of the answer NaN, which is scored as no find."
                )
            missing = np.isnan(scores[outcome.counted])
            for metric, count in zip(self.trials.task.metrics, missing.sum(0), strict=True):
                if 0 < count < len(missing):
                    yield f"{where}: {count:,} of {len(status):,} have no {metric} to average."

    def _check(self, place: int, outcome: Outcome) -> None:
        where = self.contenders[place].where
        if (outcome.status == REFUSED).all():
            raise InputError(f"{where}: {self.trials.refusal(self.contenders[place], 0)}")
        if (outcome.status == NO_ANSWER).all():
            raise InputError(f"{where}: every replicate has NaN in place of an answer.")
        if np.isnan(outcome.scores).all():
            raise InputError(f"{where}: no metric follows from what the method gave.")
