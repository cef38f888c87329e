"""Profiles of change, for gene classification."""

import numpy as np

from gxjax.preparation.scale import Block
from gxjax.preparation.survey import Survey


def holds_log_ratios(logs: Survey) -> bool:
    """Log ratios straddle zero; log intensities lie to one side of it."""
    return 0.1 < logs.n_negative / logs.n_values < 0.9


def log_ratios(logs: Block, *, from_gene_mean: bool) -> Block:
    """A gap counts as no change."""
    present = ~np.isnan(logs)
    if from_gene_mean:
        logs = logs - np.fmin.reduce(logs, axis=1, keepdims=True)
        logs = logs - (logs.sum(1, where=present) / present.sum(1).clip(1))[:, None]
    return np.where(present, logs, 0)


def symmetric_fold(log_ratio: Block, base: float) -> Block:
    """The paper's Sym: R − 1 for a ratio R of at least 1, and otherwise 1 − 1/R."""
    return np.sign(log_ratio) * np.expm1(np.abs(log_ratio) * np.log(base))
