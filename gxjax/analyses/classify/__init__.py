"""Gene classification."""

from gxjax.analyses.classify.analysis import classify

__all__ = ["classify"]
