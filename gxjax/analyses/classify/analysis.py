"""The `classify` workflow."""

from dataclasses import replace

from gxjax.analyses.classify import summary
from gxjax.analyses.classify.assessment import Assessment
from gxjax.analyses.classify.changes import Changes, measure_changes
from gxjax.analyses.classify.classifier import Classifier, Setting
from gxjax.analyses.classify.concentration import second_study, validation_table
from gxjax.analyses.classify.details import profile_table
from gxjax.analyses.classify.filtering import check_reachable, correlation_filter
from gxjax.analyses.classify.markers import Markers, read_markers
from gxjax.analyses.classify.pool import gather_pool
from gxjax.analyses.classify.tables import gene_tables, projection_tables
from gxjax.analyses.classify.tuning import grid_for
from gxjax.analyses.pseudobulk import merge_replicates
from gxjax.analyses.subjects import named_subjects
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.methods.classify.vote import NO_CLASS
from gxjax.options.classify import ClassifyOptions

_TABLES = ("genes", "classes", "neighbours", "projection", "tuning", "validation")
# Log ratios, profiles and a set of decoys, with their temporary copies.
_COPIES_OF_POOL = 6


@analysis("classify", outputs=_TABLES)
def classify(matrix: Matrix, options: ClassifyOptions, engine: Engine) -> Findings:
    matrix = _by_subject(matrix, options, engine)
    markers = read_markers(matrix, options)
    changes = measure_changes(matrix, options, engine)
    check_reachable(len(changes.layout.points), options)
    second = None if options.validate is None else second_study(changes, options, engine)
    classifier = _classifier(changes, markers, options, engine)
    assessment = Assessment(classifier, markers, classifier.run())

    tables, setting, optimism, extras = {}, Setting(0, 0, 0), (0.0, 0.0), []
    if options.tune is not None:
        setting, optimism, tables["tuning"] = assessment.tuned(options.tune)
        extras.append(summary.tuning_line(tables["tuning"], options))
    tables["classes"] = assessment.classes(setting, optimism)
    tables |= gene_tables(classifier, markers, assessment.outcome, setting)
    tables["projection"], model = projection_tables(classifier, tables["genes"])
    if second is not None:
        rows = classifier.pool.rows
        in_pool, genes = tables["genes"].iloc[rows], markers.genes[rows]
        tables["validation"] = validation_table(second, in_pool, genes, markers.classes)
        extras += summary.validation_lines(tables["validation"], options.controls)

    n_blanks = classifier.pool.blanks(setting.level).sum()
    headlines = summary.headlines(tables["classes"], n_blanks, as_published=options.as_published)
    notes = [*summary.method_notes(classifier, setting, tables), *markers.notes]
    notes += [*changes.study.notes, *matrix.notes]
    if second is not None:
        notes.append(f"Second matrix: {second.description}. {second.study.notes[0]}")
    tables = {name: tables[name] for name in _TABLES if name in tables}
    details = {} if options.no_report else {"profiles": profile_table(classifier, tables)}
    return Findings(tables, headlines + extras, notes, model, details=details)


def _by_subject(matrix: Matrix, options: ClassifyOptions, engine: Engine) -> Matrix:
    """A subject counts once in each point of a profile, however many replicates it has there."""
    if options.subject is not None and options.noise is not None:
        raise InputError("--noise has a value for each sample, so --subject cannot merge them.")
    apart = [name for name in (options.series, options.treatment, options.time) if name]
    subjects = named_subjects(matrix.samples, options.subject)
    return merge_replicates(matrix, subjects, engine, apart, [options.background_sd or ""])


def _classifier(
    changes: Changes, markers: Markers, options: ClassifyOptions, engine: Engine
) -> Classifier:
    length = len(changes.layout.points)
    grid = grid_for(options, len(changes.order), length)
    engine = engine.holding(8 * _COPIES_OF_POOL * grid.levels[-1] * length)
    pool = gather_pool(changes, markers, grid.levels, not options.as_published, engine)
    if len(pool.rows) == 0:
        raise InputError(
            f"Every profile is level, when taken as {changes.description}. "
            "Check that the samples compared have values."
        )
    needed = 1 if options.vote == "weighted" else grid.sizes[0]
    if pool.ends[-1] < needed or not pool.is_blank.any():
        unusable = changes.study.status[(markers.codes != NO_CLASS) & ~changes.study.usable]
        why = f" Other markers are {some(sorted(set(unusable)))}." if len(unusable) else ""
        raise InputError(
            f"The {grid.levels[-1]:,} most variable genes hold {pool.ends[-1]:,} markers. The vote "
            f"needs {needed}, and other genes too: see --markers and --most-variable.{why}"
        )
    # A level with no marker, or nothing else, is no candidate for tuning.
    levels = [n for i, n in enumerate(grid.levels) if pool.ends[i] and pool.blanks(i).any()]
    pool, grid = replace(pool, levels=tuple(levels)), grid._replace(levels=tuple(levels))
    shuffling = correlation_filter(pool, options, engine)
    return Classifier(changes, pool, grid, shuffling, options, engine)
