"""Runs kernels over blocks of rows. No other part of gxjax pads blocks or sets up JAX."""

from gxjax.engine.blocks import Blocks
from gxjax.engine.engine import Engine, start_engine

__all__ = ["Blocks", "Engine", "start_engine"]
