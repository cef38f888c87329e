"""The `strong-sets` workflow."""

from gxjax.analyses.strong_sets.analysis import strong_sets

__all__ = ["strong_sets"]
