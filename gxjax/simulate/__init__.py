"""Seeded studies with known truth, one for each analysis and two of the papers' designs."""

from gxjax.simulate.classify import classify, osteogenesis
from gxjax.simulate.cluster import cluster
from gxjax.simulate.differential import differential
from gxjax.simulate.network import network, osteoblasts
from gxjax.simulate.simulation import Simulation, Simulator
from gxjax.simulate.strong_sets import strong_sets

__all__ = [
    "Simulation",
    "Simulator",
    "classify",
    "cluster",
    "differential",
    "network",
    "osteoblasts",
    "osteogenesis",
    "strong_sets",
]


def simulator_named(name: str) -> Simulator:
    """The simulator that has this name on the command line."""
    return globals()[name.replace("-", "_")]
