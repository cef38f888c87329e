"""A signature's link to clinical outcome."""

from gxjax.analyses.survival.analysis import survival

__all__ = ["survival"]
