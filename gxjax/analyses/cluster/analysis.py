"""The `cluster` workflow."""

import numpy as np
import pandas as pd

from gxjax.analyses.centring import centre_on_reference
from gxjax.analyses.clinical import ClinicalVariable, read_variables
from gxjax.analyses.cluster.clinical import relate, sorted_ratios
from gxjax.analyses.cluster.details import signature_values
from gxjax.analyses.cluster.factors import find_factors
from gxjax.analyses.cluster.partition import Partition, partition
from gxjax.analyses.cluster.placements import in_file_order, memberships, placements
from gxjax.analyses.cluster.prediction import saved_model
from gxjax.analyses.cluster.profiles import Profiles, gene_profiles, sample_profiles
from gxjax.analyses.cluster.signatures import (
    choose_signatures,
    correlations_within,
    extend_signatures,
)
from gxjax.analyses.cluster.ward import cross_check, ward_profiles
from gxjax.analyses.study import prepare_study
from gxjax.analyses.subjects import Subjects, find_subjects, named_subjects
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.columns import declared_column
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.options.cluster import ClusterOptions

_OUTPUTS = (
    *("genes", "samples", "models", "clusters", "memberships", "factors", "imputation"),
    *("signatures", "associations", "ratios", "ward", "extended"),
)
_LEVEL = 0.05


@analysis("cluster", outputs=_OUTPUTS)
def cluster(matrix: Matrix, options: ClusterOptions, engine: Engine) -> Findings:
    variables = read_variables(matrix.samples, options.clinical)
    named = named_subjects(matrix.samples, options.subject)
    subjects = _subjects_by_variable(matrix, variables, options, engine)
    study = prepare_study(matrix, engine, take_logs=not options.as_published, gaps_allowed=True)
    of_genes = options.axis == "genes"
    if not of_genes and study.scaling.depends_on_units:
        study = centre_on_reference(
            study, engine
        )  # after such a step, other units are no longer a shift
    profiles = (gene_profiles if of_genes else sample_profiles)(study, options, engine)
    kind, names, rows = profiles.kind, profiles.names, profiles.rows
    for_ward, ward_notes = ward_profiles(study, profiles, options, engine)
    factors = find_factors(profiles, options, engine)
    of_points = named.codes[rows] if named and not of_genes else None
    found = partition(factors.scores, of_points, options, engine)

    placed = placements(found.probabilities, factors.scores, rows)
    placed.insert(2, "stability", found.stability)
    tables = {
        "models": found.models,
        "clusters": found.clusters,
        "memberships": memberships(found.probabilities, rows, kind, names),
        "factors": factors.table,
        **profiles.tables,
    }
    if of_genes:
        placed.insert(3, "correlation", correlations_within(profiles.values, found.labels, engine))
        with_ids = placed.assign(gene=names[rows])
        tables["signatures"] = choose_signatures(with_ids, options.signature_size)
    main = in_file_order(placed, kind, names, profiles.status)
    headlines, notes = [found.headline], [*found.notes, factors.note]

    if variables:
        by_id = {name: pd.Series(s.codes, matrix.samples.index) for name, s in subjects.items()}
        tables |= _associations(profiles, found, variables, by_id, options, engine)
        headlines += _links(tables["associations"])
        notes.append(f"Clinical variables: {', '.join(v.facts.description for v in variables)}.")
    if for_ward is not None:
        points, in_tree = for_ward
        clusters = main["cluster"].fillna(0).to_numpy(int)[in_tree] - 1
        of_values = named.codes if named and of_genes else None
        labels, tables["ward"], line = cross_check(points, clusters, of_values, options, engine)
        main["ward_cluster"] = pd.Series(labels + 1, in_tree, dtype="Int64")
        headlines.append(line)
        if of_genes:
            by_gene = pd.Series(labels, names[in_tree])
            tables["extended"] = extend_signatures(tables["signatures"], by_gene)

    notes += [each.note for each in (named, *subjects.values()) if each]
    notes += [*ward_notes, *study.notes, *profiles.notes]
    model = study.recipe | saved_model(profiles, factors, found)
    details = {"outlines": found.model.outlines()}
    if of_genes:
        details |= signature_values(profiles, tables["signatures"], variables)
    return Findings({options.axis: main} | tables, headlines, notes, model, details=details)


def _subjects_by_variable(
    matrix: Matrix, variables: list[ClinicalVariable], options: ClusterOptions, engine: Engine
) -> dict[str, Subjects]:
    """The samples stay as they are, but a variable with subjects is shuffled by them."""
    found = {}
    for variable in variables:
        column = declared_column(matrix.samples, variable.name)[0]
        if subjects := find_subjects(matrix, [column], options, engine):
            found[variable.name] = subjects
    return found


def _associations(
    profiles: Profiles,
    found: Partition,
    variables: list[ClinicalVariable],
    subjects: dict[str, pd.Series],
    options: ClusterOptions,
    engine: Engine,
) -> dict[str, pd.DataFrame]:
    names = profiles.names[profiles.rows]
    test = variables, subjects, options.permutations, options.seed
    if profiles.kind == "sample":
        # A cluster of samples is tested as one gene would be that is 1 inside it and 0 outside.
        filled = np.arange(found.labels.max() + 1)
        inside = (found.labels == filled[:, None]).astype(float)
        return {"associations": relate(inside, filled, names, *test, engine)[0]}
    table, ratios = relate(profiles.values, found.labels, profiles.features, *test, engine)
    curves = {
        variable.name: sorted_ratios(of_genes, found.labels, names)
        for variable, of_genes in zip(variables, ratios, strict=True)
    }
    return {"associations": table, "ratios": pd.concat(curves, names=["variable"]).reset_index(0)}


def _links(associations: pd.DataFrame) -> list[str]:
    lines = []
    for variable, tests in associations.groupby("variable", sort=False):
        linked = tests.loc[tests["p_adjusted"] <= _LEVEL].sort_values("z", ascending=False)
        listed = ", ".join(map(str, linked["cluster"])) or "none"
        least = tests["p_adjusted"].min()
        lines.append(
            f"Clusters related to {variable} at an adjusted p of {_LEVEL}, strongest first: "
            f"{listed} (least p {least:.2g})."
        )
    return lines
