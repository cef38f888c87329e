"""How much work a search is, and how long that takes. Work is sets screened × samples."""

import math
import sys
from dataclasses import dataclass

from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.strong_sets.beam import BEAM_WIDTH
from gxjax.methods.strong_sets.search import is_exhaustive, is_swept

_WORK_PER_SECOND = {"cpu": 7e9, "gpu": 6e11}  # for one worker
# Solving for a classifier costs as much as screening this many samples.
_SOLVING = 10
# How many times dearer than a screened triple each of these is.
_PAIR, _EXACT_SCORE = 2, 150
_LONG_SECONDS = 10


@dataclass(frozen=True)
class Workload:
    """Of one class against the rest."""

    n_genes: int
    n_samples: int
    forced: int
    largest: int

    @property
    def sizes(self) -> range:
        return range(max(self.forced, 1), min(self.largest, self.n_genes) + 1)

    def n_sets(self, size: int) -> int:
        """At most, for a beam search."""
        every = math.comb(self.n_genes - self.forced, size - self.forced)
        return every if is_exhaustive(size, self.forced) else min(every, BEAM_WIDTH * self.n_genes)

    def work(self, size: int) -> float:
        price = _EXACT_SCORE if not is_swept(size, self.forced) else 1 if size == 3 else _PAIR
        return float(price * self.n_sets(size) * (self.n_samples + _SOLVING))

    @property
    def preparing(self) -> float:
        return 3.0 * _EXACT_SCORE * self.n_genes * self.n_samples

    @property
    def worker_bytes(self) -> int:
        """For the copies of the genes that each running search makes."""
        return 32 * self.n_genes * self.n_samples

    @property
    def total_sets(self) -> int:
        return sum(map(self.n_sets, self.sizes))

    @property
    def total_work(self) -> float:
        return sum(map(self.work, self.sizes))


def check_search(load: Workload, n_targets: int, most_sets: float, engine: Engine) -> None:
    n_sets, work = n_targets * load.total_sets, n_targets * load.total_work
    if n_sets > most_sets:
        raise InputError(
            f"This search has {n_sets:.2g} sets and would take {duration(work, engine)}, past "
            f"--most-sets {most_sets:.2g}. Narrow it with --size 2, --target or --candidates, "
            "or raise that limit."
        )
    announce(f"Searching {n_sets:,} sets", work, engine)


def announce(task: str, work: float, engine: Engine) -> None:
    if _seconds(work, engine) >= _LONG_SECONDS:
        print(f"{task}: {duration(work, engine)} ({engine.description}).", file=sys.stderr)


def duration(work: float, engine: Engine) -> str:
    seconds = _seconds(work, engine)
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    unit, length = next(((u, n) for u, n in units.items() if seconds >= 2 * n), ("s", 1))
    return f"about {math.ceil(seconds / length):,} {unit}"


def _seconds(work: float, engine: Engine) -> float:
    return work / (engine.workers * _WORK_PER_SECOND["gpu" if engine.on_gpu else "cpu"])
