"""Variational Bayes clustering."""

from gxjax.analyses.cluster.analysis import cluster

__all__ = ["cluster"]
