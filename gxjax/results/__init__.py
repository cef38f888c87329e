"""What an analysis returns, and the folder that it is saved in."""

from gxjax.results.result import Result, load

__all__ = ["Result", "load"]
