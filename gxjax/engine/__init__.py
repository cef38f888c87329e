"""Runs kernels over blocks of rows. No other part of gxjax pads blocks or sets up JAX."""

from gxjax.engine.blocks import Blocks
from gxjax.engine.checkpoints import Checkpoints
from gxjax.engine.engine import Engine, start_engine
from gxjax.engine.team import joined_team

__all__ = ["Blocks", "Checkpoints", "Engine", "joined_team", "start_engine"]
