"""Timing, and the record of one comparison."""

import importlib.util
import time
from dataclasses import dataclass, field

import jax

ON_GPU = jax.default_backend() == "gpu"


@dataclass
class Peer:
    """`seconds` is for the whole job. It is None for a peer that is not installed."""

    name: str
    seconds: float | None = None
    agrees: bool = True
    evidence: str = "not installed"


@dataclass
class Comparison:
    job: str
    target: float | None
    first_call: float
    seconds: float
    peers: list[Peer] = field(default_factory=list)
    through_engine: float | None = None

    @property
    def ratio(self):
        """Against the fastest peer."""
        times = [peer.seconds for peer in self.peers if peer.seconds is not None]
        return min(times) / self.seconds if times else None


def once(run):
    start = time.perf_counter()
    result = jax.block_until_ready(run())
    return time.perf_counter() - start, result


def fastest(run, budget=3.0):
    """The least time of at least two runs, or more while the budget lasts, and the result."""
    runs = [once(run)]
    while len(runs) < 2 or (sum(seconds for seconds, _ in runs) < budget and len(runs) < 20):
        runs = [(seconds, None) for seconds, _ in runs] + [once(run)]
    return min(seconds for seconds, _ in runs), runs[-1][1]


def time_gxjax(job, target, run):
    first_call, _ = once(run)
    seconds, result = fastest(run)
    return Comparison(job, target, first_call, seconds), jax.device_get(result)


def installed(*modules):
    return all(importlib.util.find_spec(module) for module in modules)
