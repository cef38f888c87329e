"""The `cluster` workflow."""

from gxjax.analyses.cluster.analysis import cluster

__all__ = ["cluster"]
