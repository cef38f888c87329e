"""Which of the guards' searches fit the budget. Work, not time, decides, so runs are repeatable."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.strong_sets.workload import Workload, duration
from gxjax.engine import Engine
from gxjax.errors import some
from gxjax.methods.strong_sets.search import is_exhaustive, is_swept

SHUFFLES, FOLDS = "p_search", "cv_error"
_FORECAST_ERROR = 1e-3

Vector = NDArray[np.float64]


@dataclass
class Job:
    """One guard, for one class and one size or all of the beam's.

    It can cover the sets with errors up to each of its rising `caps`, at each of its `costs`.
    `level` is the one granted, or −1. `forecast` gives the share of the work that each cap needs.
    """

    guard: str
    target: str
    sizes: list[int]
    caps: Vector
    fixed: float
    dense: float
    forecast: Callable[[], Vector] | None
    level: int = -1
    costs: Vector = field(init=False)

    def __post_init__(self) -> None:
        self.costs = np.full(len(self.caps), self.fixed + self.dense)

    @property
    def cap(self) -> float:
        return float(self.caps[self.level]) if self.level >= 0 else -1.0

    @property
    def spent(self) -> float:
        return float(self.costs[self.level]) if self.level >= 0 else 0.0


def jobs_for(
    guard: str,
    target: str,
    repeats: int,
    load: Workload,
    caps: dict[int, Vector],
    forecast: Callable[[int], Vector],
) -> list[Job]:
    """The first job pays for preparing each search, and the others need it."""
    jobs = []
    for size in load.sizes:
        if is_exhaustive(size, load.forced):
            swept = is_swept(size, load.forced)
            fixed = 0.0 if jobs else repeats * load.preparing
            prunes = (lambda size=size: forecast(size)) if swept and not load.forced else None
            levels = caps[size] if swept else np.array([np.inf])
            jobs.append(
                Job(guard, target, [size], levels, fixed, repeats * load.work(size), prunes)
            )
    if beam := [size for size in load.sizes if not is_exhaustive(size, load.forced)]:
        work = repeats * sum(map(load.work, [beam[0] - 1, *beam]))
        jobs.append(Job(guard, target, beam, np.array([np.inf]), 0.0, work, None))
    return jobs


def grant(jobs: list[Job], budget: float) -> None:
    """First as many jobs as fit, then higher caps with what is left; small sets before large."""
    if sum(job.costs[-1] for job in jobs) > budget:
        for job in jobs:
            if job.forecast is not None:
                job.costs = job.fixed + job.dense * np.minimum(job.forecast() + _FORECAST_ERROR, 1)
    steps = [(job, level) for job in jobs for level in range(len(job.caps))]
    steps.sort(key=lambda step: (step[1] > 0, step[0].sizes[0], step[1], step[0].costs[step[1]]))
    unprepared = set()
    for job, level in steps:
        extra, search = job.costs[level] - job.spent, (job.guard, job.target)
        if extra <= budget and job.level == level - 1 and search not in unprepared:
            job.level, budget = level, budget - extra
        elif job.fixed and job.level < 0:
            unprepared.add(search)


def shortfall(jobs: list[Job], engine: Engine) -> list[str]:
    """What was left out, and what it would take."""
    short = [job for job in jobs if job.level < len(job.caps) - 1]
    if not short:
        return []
    targets: dict[str, list[str]] = {}
    for job in short:
        sizes = " to ".join(map(str, sorted({job.sizes[0], job.sizes[-1]})))
        which = f"size {sizes}" if job.level < 0 else f"the weaker sets of size {sizes}"
        targets.setdefault(f"{job.guard} for {which}", []).append(job.target)
    left_out = "; ".join(f"{what} ({some(names)})" for what, names in targets.items())
    more = duration(sum(job.costs[-1] - job.spent for job in short), engine)
    enough = 1.06 * sum(job.costs[-1] for job in jobs)  # survives rounding to two digits
    return [
        f"Left out to fit the guards' budget: {left_out}. "
        f"That would take {more} more, with --guard-work {enough:.1e}."
    ]
