"""From a matrix to the profiles that every method sees, by the paper's steps."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.network.design import TimeDesign, read_design
from gxjax.analyses.study import Study, distinct_names, prepare_study
from gxjax.data.gene_lists import read_gene_list
from gxjax.data.matrix import Matrix
from gxjax.data.reading import read_matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.facts.common import ScaleStep
from gxjax.options.common import InputOptions
from gxjax.options.network import NetworkOptions
from gxjax.preparation.courses import Courses
from gxjax.preparation.outlier_arrays import OUTLYING, departures
from gxjax.preparation.scale import LOG_BASES, Block
from gxjax.preparation.scale_rules import scale_by_range
from gxjax.preparation.survey import CONSTANT, HAS_GAPS, OK, survey
from gxjax.preparation.transitions import Transitions, find_transitions
from gxjax.preparation.two_channel import balanced_ratios, baseline, intensities

_MOST_GAPS = 1 / 3


@dataclass(frozen=True)
class Profiles:
    """The analysed genes, which are the matrix's `rows`, at the measured points.

    A source is anything that can be an input: the genes, then the treatments, then the bias.
    """

    study: Study
    rows: NDArray[np.intp]
    status: NDArray[np.object_]
    n_filled: NDArray[np.intp]
    points: Block
    treatment: pd.DataFrame
    courses: Courses
    transitions: Transitions
    series_names: list[str]
    samples: pd.DataFrame
    notes: list[str]

    @property
    def n_genes(self) -> int:
        return len(self.rows)

    @property
    def ids(self) -> pd.Index:
        return self.study.matrix.genes.index[self.rows]

    @functools.cached_property
    def source_names(self) -> NDArray[np.object_]:
        """Of all but the bias."""
        genes = self.study.names[self.rows]
        treatments = [f"{name} (treatment)" if name in genes else name for name in self.treatment]
        return np.array([*genes, *treatments], object)

    @functools.cached_property
    def shared(self) -> Block:
        """The treatments and the bias at the grid points."""
        left = self.transitions.left
        return np.vstack([self.treatment.to_numpy().T[:, left], np.ones(len(left))])

    def sources(self, order: NDArray[np.intp] | slice = slice(None)) -> Block:
        """Sources × grid points, with the genes' measured points taken in this order."""
        return np.vstack([self.transitions.on_grid(self.points[:, order]), self.shared])


def prepare_profiles(matrix: Matrix, options: NetworkOptions, engine: Engine) -> Profiles:
    design = read_design(matrix.samples, options)
    two_channel = options.control_channel is not None
    take_logs = not (options.as_published or two_channel)
    study = prepare_study(matrix, engine, take_logs=take_logs, gaps_allowed=True)
    rows = study.in_name_order(study.usable)
    engine = engine.holding(40 * len(rows) * matrix.shape[1])
    values, notes = engine.gather(study.values, rows)[:], [study.notes[0]]

    if two_channel:
        signal, control = intensities(values, study.scale), _control(study, rows, options)
        samples = _judge_samples(np.log2(signal / control), matrix, design, options)
        kept = (samples["status"] == OK).to_numpy()
        values = balanced_ratios(signal[:, kept], control[:, kept], _start(design, kept))
        notes = [notes[0].replace(study.step, "taken as log2 ratios to the control and time zero")]
    else:
        samples = _judge_samples(values, matrix, design, options)
        kept = (samples["status"] == OK).to_numpy()
        values = values[:, kept]

    courses = design.courses(kept)
    transitions = find_transitions(courses, options.step)
    points = courses.means(values)
    gaps, points = np.isnan(points).sum(1), courses.filled(points)
    status = study.status.copy()
    if options.housekeeping is not None:
        sheet = read_gene_list(options.housekeeping, matrix.genes, "housekeeping")
        housekeeping = sheet.lists(matrix.genes.index)[rows]
        quiet, threshold = _quiet_genes(values, _start(design, kept), housekeeping, options)
        notes += sheet.notes
        status[rows[quiet]] = "below_threshold"
        notes.append(f"Threshold from the housekeeping genes: a change of {threshold:.4g}.")
    status[rows[np.ptp(points, axis=1) <= 1e-14 * np.abs(points).max(1)]] = CONSTANT
    status[rows[np.isnan(points).any(1) | (gaps > _MOST_GAPS * points.shape[1])]] = HAS_GAPS
    used = status[rows] == OK

    notes += (
        design.notes
        + _layout_notes(samples, courses, transitions)
        + _gene_notes(status, gaps[used])
    )
    treatment = _treatment_at_points(design.treatment.loc[kept], courses)
    parts = (points[used], treatment, courses, transitions, design.series_names, samples, notes)
    return Profiles(study, rows[used], status, gaps[used], *parts)


def _control(study: Study, rows: NDArray[np.intp], options: NetworkOptions) -> Block:
    """The control channel's intensities, joined to the main matrix by gene and sample ids."""
    if study.step == ScaleStep.NEGATED:
        raise InputError("--control-channel is for two-channel arrays, not for --scale ct.")
    reading = InputOptions(transpose=options.transpose, missing=options.missing)
    control = read_matrix(options.control_channel, reading)
    places = []
    for axis, wanted, present in (
        ("gene", pd.Index(study.names[rows]), pd.Index(distinct_names(control.genes.index))),
        ("sample", study.matrix.samples.index, control.samples.index),
    ):
        places.append(present.get_indexer(wanted))
        if len(absent := wanted[places[-1] < 0]):
            raise InputError(
                f"--control-channel has no {axis} {some(absent)}. Give both channels the same ids."
            )
    values = np.asarray(control.values[:], np.float64)[np.ix_(*places)]
    kind = scale_by_range(survey(values))
    if kind in ("linear", "counts") and study.scale in LOG_BASES:
        raise InputError(
            "--control-channel holds intensities, but the main matrix holds logarithms. "
            "Put both on one scale."
        )
    if kind == "log2" and scale_by_range(study.raw) == "linear":
        raise InputError(
            "--control-channel holds logarithms, but the main matrix holds intensities. "
            "Put both on one scale."
        )
    return intensities(values, study.scale)


def _judge_samples(
    values: Block, matrix: Matrix, design: TimeDesign, options: NetworkOptions
) -> pd.DataFrame:
    measured = (~np.isnan(values)).sum(0) > 0
    departure = np.full(len(measured), np.nan)
    departure[measured] = departures(values[:, measured], design.courses(measured))
    outlier = (departure > OUTLYING) & (not options.keep_outliers)
    table = {
        "sample": matrix.samples.index,
        "series": np.array([name or None for name in (*design.series_names, "")])[design.series],
        "time": design.times,
        "departure": departure,
        "status": np.select([~measured, outlier], ["all_missing", "outlier"], OK).astype(object),
    }
    return pd.DataFrame(table)


def _start(design: TimeDesign, kept: NDArray[np.bool_]) -> NDArray[np.intp]:
    if not design.start[kept].any():
        raise InputError("No usable untreated sample has the earliest time, to measure from.")
    return np.flatnonzero(design.start[kept])


def _quiet_genes(
    values: Block,
    start: NDArray[np.intp],
    housekeeping: NDArray[np.bool_],
    options: NetworkOptions,
) -> tuple[NDArray[np.bool_], float]:
    """Those that no array shows further from time zero than any housekeeping gene, and how far."""
    origin = baseline(values, start) if options.control_channel is None else 0
    change = np.fmax.reduce(np.abs(values - origin), axis=1)
    threshold = float(np.fmax.reduce(change[housekeeping], initial=0))
    return ~(change > threshold), threshold


def _treatment_at_points(treatment: pd.DataFrame, courses: Courses) -> pd.DataFrame:
    """A series is under its own treatment from the moment it leaves a borrowed start."""
    at_points = courses.means(treatment.to_numpy(np.float64).T).T
    own = np.arange(len(at_points)) + courses.borrowed
    return pd.DataFrame(at_points[own], columns=treatment.columns)


def _layout_notes(samples: pd.DataFrame, courses: Courses, grid: Transitions) -> list[str]:
    facts = [f"{len(np.unique(courses.series)):,} series, {grid.n_measured:,} measured intervals"]
    if (most := np.diff(courses.members.indptr).max()) > 1:
        facts.append(f"up to {most:,} replicates averaged")
    if courses.borrowed.any():
        facts.append(f"{courses.borrowed.sum():,} starting from shared samples")
    if grid.share.any() or len(grid.before) != grid.n_measured:
        facts.append(f"interpolated to {len(grid.before):,} steps of {grid.step:g}")
    notes = [f"Time courses: {', '.join(facts)}."]
    if len(unused := np.unique(np.delete(courses.times, grid.points_used))):
        times = some([f"{time:g}" for time in unused])
        notes.append(
            f"Times that the steps pass over, unused: {times}. A shorter --step uses them."
        )
    if len(outliers := samples.loc[samples["status"] == "outlier", "sample"]):
        notes.append(f"Arrays left out as aberrant: {some(outliers)}. See --keep-outliers.")
    return notes


def _gene_notes(status: NDArray[np.object_], gaps: NDArray[np.intp]) -> list[str]:
    counts = pd.Series(status[status != OK]).value_counts().sort_index()
    left_out = ", ".join(f"{count:,} {why}" for why, count in counts.items())
    if len(gaps) < 2:
        raise InputError(
            f"A network needs two genes that change, but there are {len(gaps)}. "
            f"Left out: {left_out or 'none'}."
        )
    notes = [f"Genes left out: {left_out}."] if left_out else []
    if gaps.any():
        notes.append(f"Gaps filled along time: {gaps.sum():,} in {(gaps > 0).sum():,} genes.")
    return notes
