"""The design with the subject as its unit, tested within subjects or between them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from gxjax.analyses.pseudobulk import merge_replicates
from gxjax.analyses.subjects import (
    FEWEST_EVIDENT,
    Subjects,
    codes_of,
    find_subjects,
    named_in_errors,
    named_subjects,
)
from gxjax.data.columns import classes_of, column_of, levels_of
from gxjax.data.design import AT_BASELINE, Design, build_design, tested_columns
from gxjax.data.formula import contrast_weights
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.differential import DifferentialOptions
from gxjax.preparation.scale import Block
from gxjax.preparation.subjects import Codes

# Comparisons within subjects are the more precise, so they are used even where they are the fewer.
_ENOUGH_WITHIN = 1 / 3
_MIXED = (
    "Some of the tested groups differ within subjects and others between them, so they cannot be "
    "tested together. Give a --contrast of one kind."
)


def independent_units(
    matrix: Matrix, options: DifferentialOptions, engine: Engine
) -> tuple[Matrix, Design]:
    """The matrix with each subject's replicates merged, and the design of what is left."""
    tested, blocks = tested_columns(matrix.samples, options.test), options.blocks
    subjects = named_subjects(matrix.samples, options.subject or _nested_blocks(matrix, options))
    blocks = None if subjects and subjects.column == blocks else blocks
    design = _design_of(matrix, options, blocks)
    subjects = subjects or find_subjects(matrix, tested, options, engine, design.matrix, blocks)
    if subjects is None:
        return matrix, design
    if subjects.column in tested:
        raise InputError(f"--subject and --test both name {subjects.column!r}.")

    with named_in_errors(subjects):
        if not (wanted := _in_contrasts(matrix, subjects, options)).all():
            matrix, subjects = _only(wanted, matrix, subjects, "are in no contrast")
            design = _design_of(matrix, options, blocks)
        units = subjects.units(matrix.samples, tested)
        of_units, owner = _averaged(design, units), _of_units(subjects.codes, units)
        compared = np.bincount(owner)[owner] > 1
        within = _is_within(of_units, owner)
        if within:
            design = _within_subjects(of_units, compared, codes_of(owner[compared]))
        else:
            if compared.any() and design.groups.any():
                wanted = _rarest_of_each(of_units.groups, owner)[units]
                matrix, subjects = _only(
                    wanted, matrix, subjects, "share a subject with another group"
                )
                design = _design_of(matrix, options, blocks)
            design = _averaged(design, subjects.units(matrix.samples))
            design = design.with_others(design.others)
    apart, formula = tested if within else (), options.design or ""
    matrix = merge_replicates(matrix, subjects, engine, apart, modelled=formula)
    if within and not compared.all():
        alone = some(matrix.samples.index[~compared])
        matrix = matrix.with_note(f"Left out, as their subjects have no other sample: {alone}.")
        matrix = matrix.select(samples=compared)
    return matrix, design


def _design_of(matrix: Matrix, options: DifferentialOptions, blocks: str | None) -> Design:
    # A contrast needs no reference, whose group may have been left out.
    reference = options.reference if options.subject is None or not options.contrast else None
    return build_design(
        matrix.samples, options.design, options.test, reference, options.contrast, blocks
    )


def _only(
    wanted: NDArray[np.bool_], matrix: Matrix, subjects: Subjects, reason: str
) -> tuple[Matrix, Subjects]:
    note = f"Left out, as they {reason}: {some(matrix.samples.index[~wanted])}."
    subjects = replace(subjects, codes=codes_of(subjects.codes[wanted]))
    return matrix.select(samples=wanted).with_note(note), subjects


def _in_contrasts(
    matrix: Matrix, subjects: Subjects, options: DifferentialOptions
) -> NDArray[np.bool_]:
    """Where subjects span groups, those that no contrast names would blur how it is tested."""
    column = column_of(matrix.samples, tested_columns(matrix.samples, options.test)[0])
    if not options.contrast or codes_of(subjects.codes, column).max() == subjects.codes.max():
        return np.ones(len(column), bool)
    levels = tuple(levels_of(column))
    named = np.abs(contrast_weights(options.contrast, levels)).sum(0) > 0
    return column.isin(list(np.array(levels)[named])).to_numpy()


def _rarest_of_each(groups: Codes, owner: Codes) -> NDArray[np.bool_]:
    """One unit of each subject: that of the smallest group."""
    order = np.lexsort((groups, np.bincount(groups)[groups]))
    kept = np.isin(np.arange(len(owner)), order[np.unique(owner[order], return_index=True)[1]])
    if len({*groups[kept]}) < len({*groups}):
        raise InputError(_MIXED)
    return kept


def _nested_blocks(matrix: Matrix, options: DifferentialOptions) -> str | None:
    """Many blocks that each lie within one tested group can only be its subjects."""
    if options.blocks is None:
        return None
    blocks = codes_of(classes_of(matrix.samples, options.blocks))
    tested = [column_of(matrix.samples, n) for n in tested_columns(matrix.samples, options.test)]
    nested = codes_of(*tested).max() < blocks.max() == codes_of(blocks, *tested).max()
    return options.blocks if nested and blocks.max() + 1 >= FEWEST_EVIDENT else None


def _is_within(design: Design, owner: Codes) -> bool:
    """Whether enough subjects have several samples, and enough of the tested term lies in them."""
    n_compared = (np.bincount(owner) > 1).sum()
    if n_compared < min(FEWEST_EVIDENT, (owner.max() + 1) / 2):
        return False
    basis = linalg.orth(design.others[:, ~design.interacts])
    own = design.tested - basis @ (basis.T @ design.tested)
    within = own - _means(own, owner)[owner]
    return bool(np.square(within).sum() >= _ENOUGH_WITHIN * np.square(own).sum())


def _within_subjects(design: Design, compared: NDArray[np.bool_], owner: Codes) -> Design:
    """Subjects become blocks, and the error is how the tested effect varies between them.

    So whatever else a subject's samples differ in is fitted too. A trend or a contrast is then
    tested as each subject's own estimate of it would be.
    """
    design = replace(design, matrix=design.matrix[compared], groups=design.groups[compared])
    blocks = np.eye(owner.max() + 1)[owner]
    if np.linalg.matrix_rank(design.tested - _means(design.tested, owner)[owner]) < len(
        design.effects
    ):
        raise InputError(_MIXED)
    basis = linalg.orth(np.hstack([blocks, design.others]))
    own, rest = design.tested - basis @ (basis.T @ design.tested), []
    own[np.abs(own) < 1e-9 * np.abs(design.tested).max(0)] = 0
    for members in blocks.T.astype(bool):
        untested = linalg.null_space(own[members].T, rcond=1e-8)
        rest.append(np.zeros((len(owner), untested.shape[1])))
        rest[-1][members] = untested
    design = replace(design, groups=codes_of(design.groups), strata=owner, subjects=owner)
    others = np.hstack([*rest, design.others])
    return design.with_others(others, "Samples are compared within subjects.")


def _averaged(design: Design, units: Codes) -> Design:
    """A row for each unit. An interaction with what varies in a unit is averaged over."""
    matrix = _means(design.matrix, units)
    varies = ~np.isclose(matrix[units], design.matrix)[:, : len(design.interacts)].all(0)
    dropped = design.interacts & varies
    notes = [note for note in design.notes if not (dropped.any() and note.startswith(AT_BASELINE))]
    notes += ["The effect is a mean over each subject's conditions."] * bool(dropped.any())

    def kept(codes: Codes) -> Codes:
        of_units = _of_units(codes, units)
        return of_units if (of_units[units] == codes).all() else np.zeros_like(of_units)

    return replace(
        design,
        matrix=np.delete(matrix, np.flatnonzero(dropped), axis=1),
        interacts=design.interacts[~dropped],
        groups=kept(design.groups),
        strata=kept(design.strata),
        notes=tuple(notes),
    )


def _means(rows: Block, units: Codes) -> Block:
    return pd.DataFrame(rows).groupby(units).mean().to_numpy()


def _of_units(codes: Codes, units: Codes) -> Codes:
    return codes[np.unique(units, return_index=True)[1]]
