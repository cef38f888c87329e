"""From a matrix and its classes to the best gene sets, their guards and their classifiers."""

import numpy as np
import pandas as pd

from gxjax.analyses.cohorts import Cohort
from gxjax.analyses.pseudobulk import merge_replicates
from gxjax.analyses.strong_sets import budget, summary, tables
from gxjax.analyses.strong_sets.appraisal import appraised
from gxjax.analyses.strong_sets.candidates import (
    Candidates,
    check_measured,
    choose_rows,
    levelled_study,
    standardised,
)
from gxjax.analyses.strong_sets.classes import Target, choose_targets
from gxjax.analyses.strong_sets.details import null_details, sample_details
from gxjax.analyses.strong_sets.guards import Guards, Null, p_search
from gxjax.analyses.strong_sets.searching import list_sets
from gxjax.analyses.strong_sets.workload import Workload, announce, check_search
from gxjax.analyses.study import prepare_study
from gxjax.analyses.subjects import codes_of, find_subjects, named_in_errors
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.columns import classes_of
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.options.strong_sets import StrongSetsOptions

_GUARD_WORK = 2e11
# The genes are held as read, as standardised and as summarised.
_BYTES_PER_VALUE = 32


@analysis(
    "strong-sets", outputs=("sets", "strong", "validation", "spreads", "classifiers", "genes")
)
def strong_sets(matrix: Matrix, options: StrongSetsOptions, engine: Engine) -> Findings:
    subjects, n_read = find_subjects(matrix, [options.label], options, engine), len(matrix.notes)
    matrix = merge_replicates(matrix, subjects, engine, [options.label])
    # In the order of their ids, samples get the same shuffles and folds from any file.
    columns = matrix.samples.index.argsort()
    classes = classes_of(matrix.samples, options.label).iloc[columns]
    owners = codes_of(matrix.samples[subjects.column].iloc[columns]) if subjects else None
    n_subjects = len(columns) if owners is None else int(owners.max()) + 1
    with named_in_errors(subjects):
        targets, class_notes = choose_targets(
            classes, owners if n_subjects < len(columns) else None, options
        )
    study = prepare_study(matrix, engine, take_logs=not options.as_published, gaps_allowed=True)
    study = levelled_study(study, options, engine)
    rows, donors, gene_notes = choose_rows(study, options)
    load = Workload(len(rows), len(columns), len(options.include), options.size)
    check_search(load, len(targets), options.most_sets, engine)

    held = _BYTES_PER_VALUE * (len(rows) + len(donors)) * len(columns)
    engine.holding(held + load.worker_bytes)  # refuse now, not after the search
    engine = engine.holding(held)
    pool = engine.gather(study.values, np.concatenate([rows, donors]))[:][:, columns]
    candidates = Candidates(study.names[rows], np.asarray(pool, np.float64, order="C"))
    check_measured(candidates, matrix.samples.index[columns])
    everyone = np.ones(len(columns), bool)
    values = candidates.filled(everyone, engine)
    x = values if options.as_published else standardised(values, everyone)

    lists = [
        appraised(list_sets(x, target, load, options, engine), values, target, options, engine)
        for target in targets
    ]
    sets, validation, nulls, guard_notes = _guarded(
        targets, lists, Guards(candidates, x, n_subjects, load, options, engine)
    )
    found = tables.set_tables(sets, candidates.names, options.size)
    found["validation"] = validation
    found["genes"] = tables.gene_table(sets, candidates.names, values, engine.memory)

    caution = (
        f"These are the best of {len(targets) * load.total_sets:,} sets, so error and loo_error "
        "understate the error on new samples, which cv_error in validation.tsv estimates."
    )
    notes = [caution, *matrix.notes[n_read:], *guard_notes, *summary.few_strong(sets, options)]
    notes += class_notes
    if len(found["genes"]) < len(rows):
        notes += [
            f"The tree has {len(found['genes']):,} genes: the listed, then the most variable."
        ]
    sides = pd.DataFrame(
        [{"label": options.label, "target": t.name, "rest": t.rest} for t in targets]
    )
    listed = tables.listed_values(sets, candidates.names, values)
    model = {"classifiers": found["classifiers"], "targets": sides} | study.recipe
    model["levels"] = tables.level_table(listed)
    if not options.as_published:
        model |= Cohort.of(listed, classes).to_tables()
    leading = summary.leading_sets(validation)
    headlines = summary.headlines(leading, found["sets"], targets)
    details = {}
    if not options.no_report:
        details = sample_details(leading, sets, targets, values, options) | null_details(nulls)
    return Findings(found, headlines, [*notes, *study.notes, *gene_notes], model, details=details)


def _guarded(
    targets: list[Target], lists: list[pd.DataFrame], guards: Guards
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Null], list[str]]:
    """All the sets with their `p_search`, the validation table, the shuffles' errors, and notes."""
    pairs = list(zip(targets, lists, strict=True))
    jobs = [job for target, sets in pairs for job in guards.jobs(target, sets)]
    _grant(jobs, len(targets), guards)
    announce("Repeating the search as a guard", sum(job.spent for job in jobs), guards.engine)
    listed, validation, nulls = [], [], {}
    for target, sets in pairs:
        nulls[target.name] = guards.shuffled(target, jobs)
        p = p_search(sets, nulls[target.name])
        listed.append(sets.assign(target=target.name, sigma=guards.options.sigma, p_search=p))
        held_out = guards.cross_validate(target, jobs)
        validation.append(tables.validation_table(target, listed[-1], held_out, guards))
    notes = budget.shortfall(jobs, guards.engine)
    return (
        pd.concat(listed, ignore_index=True),
        pd.concat(validation, ignore_index=True),
        nulls,
        notes,
    )


def _grant(jobs: list[budget.Job], n_targets: int, guards: Guards) -> None:
    """A guard whose count was asked for is limited only as the search itself is."""
    options, load = guards.options, guards.load
    if options.guard_work is not None:
        budget.grant(jobs, options.guard_work)
        return
    counts = {budget.SHUFFLES: options.permutations, budget.FOLDS: options.folds}
    usual = max(_GUARD_WORK, n_targets * load.total_work)
    budget.grant([job for job in jobs if counts[job.guard] is None], usual)
    asked = [job for job in jobs if counts[job.guard] is not None]
    budget.grant(asked, max(usual, options.most_sets * load.n_samples))
