"""Differential expression."""

from gxjax.analyses.differential.analysis import differential

__all__ = ["differential"]
