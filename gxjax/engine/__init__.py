"""Runs kernels over blocks of rows: the only part of gxjax that loops over a matrix or sets up JAX."""

from gxjax.engine.blocks import Blocks
from gxjax.engine.engine import Engine, start_engine

__all__ = ["Blocks", "Engine", "start_engine"]
