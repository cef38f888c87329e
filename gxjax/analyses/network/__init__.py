"""The `network` workflow."""

from gxjax.analyses.network.analysis import network
from gxjax.analyses.network.dynamics import forecast

__all__ = ["forecast", "network"]
