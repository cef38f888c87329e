"""Transitions as a regression problem, with what is unpenalised removed and the rest scaled."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from gxjax.preparation.scale import Block


class Scaled(NamedTuple):
    """Rows × transitions, and what each row was divided by."""

    rows: Block
    scale: Block


class Adjustment(NamedTuple):
    """`basis` is orthonormal and spans the unpenalised inputs that all targets share.

    `root_counts` are the square roots of how often each transition counts.
    """

    basis: Block
    root_counts: Block

    @staticmethod
    def of(shared: Block, counts: Block) -> "Adjustment":
        """`shared` is inputs × transitions, and includes a constant."""
        root = np.sqrt(counts / counts.mean())
        return Adjustment(scipy.linalg.orth(standardised(shared * root).rows.T), root)

    def removed_from(self, rows: Block) -> Block:
        # The basis spans constants, so this shift changes nothing but keeps large levels accurate.
        rows = rows - rows[:, self.root_counts.argmax(), None]
        rows *= self.root_counts
        whole = _squares(rows)
        rows -= np.dot(rows @ self.basis, self.basis.T)  # `@` is slow for a single column
        return _cleaned(rows, whole)


def standardised(rows: Block) -> Scaled:
    """To a mean square of 1. Rows of zeros stay."""
    scale = np.sqrt(_squares(rows) / rows.shape[1])
    scale[scale == 0] = 1
    return Scaled(rows / scale[:, None], scale)


def unexplained(rows: Block, own: Block) -> Block:
    """Each row's residual on its own standardised input."""
    return _cleaned(rows - own * (own * rows).mean(1, keepdims=True), _squares(rows))


def _squares(rows: Block) -> Block:
    return np.einsum("ij,ij->i", rows, rows)


def _cleaned(residuals: Block, whole: Block) -> Block:
    """Zero the residuals that are only rounding error, which scaling would blow up."""
    residuals[_squares(residuals) <= 1e-20 * whole] = 0
    return residuals
