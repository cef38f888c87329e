"""Runs kernels over blocks of rows. No other part of gxjax pads blocks or sets up JAX."""

from gxjax.engine.blocks import Blocks
from gxjax.engine.checkpoints import Checkpoints
from gxjax.engine.engine import Engine, start_engine
from gxjax.engine.processes import joined_group

__all__ = ["Blocks", "Checkpoints", "Engine", "joined_group", "start_engine"]
