"""From a matrix to a chosen network, its tables and its summary."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gxjax.analyses.network import summary
from gxjax.analyses.network.choice import choose, chooses_by_chance
from gxjax.analyses.network.details import network_details
from gxjax.analyses.network.dynamics import fitted_terms, replay
from gxjax.analyses.network.graphml import to_graphml
from gxjax.analyses.network.larna import LassoFit, fit_lasso
from gxjax.analyses.network.model import Sparse, linear_model, listed_regulators
from gxjax.analyses.network.paths import NetworkPath, values_at
from gxjax.analyses.network.profiles import Profiles, prepare_profiles
from gxjax.analyses.network.reference import read_reference
from gxjax.analyses.network.resampling import chance_edges, stability, subjects_of_points
from gxjax.analyses.network.rivals import fit_rival
from gxjax.analyses.network.scoring import along_path, of_ranking
from gxjax.analyses.network.structure import find_modules, gene_roles, module_links
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.options.network import NetworkOptions

_GRAPH = "network.graphml"
_TABLES = ("edges", "genes", "path", "modules", "samples", "terms", "trajectories", "scores")


@analysis("network", outputs=(*_TABLES, _GRAPH))
def network(matrix: Matrix, options: NetworkOptions, engine: Engine) -> Findings:
    options = replace(options, series=options.series or options.subject)
    profiles = prepare_profiles(matrix, options, engine)
    subjects = subjects_of_points(profiles, options.subject)
    engine = engine.holding(64 * profiles.n_genes * len(profiles.transitions.times))
    regulators, matching = listed_regulators(profiles, options)
    reference = read_reference(profiles, regulators, options) if options.has_reference else None
    fit = None
    if options.method == "lasso":
        fit = fit_lasso(linear_model(profiles, regulators, options), options, engine)
    path = fit.path if fit else fit_rival(profiles, regulators, options, engine)

    levels = pd.DataFrame({path.setting: path.settings, "edges": path.n_edges})
    chance = None
    if fit and chooses_by_chance(options):
        chance = chance_edges(fit, subjects, options.seed, engine)
        levels["chance_edges"] = chance.n_edges
    if reference:
        levels = levels.join(along_path(path, reference))
    level, rule = choose(levels, chance, profiles.n_genes, options)
    levels["chosen"] = levels.index == level

    stable = None
    if fit and options.resamples and path.networks[level].nnz:
        stable = stability(fit, subjects, level, options.resamples, options.seed, engine)
    tables = {"edges": _edge_table(path, level, stable, profiles), "path": levels}
    tables |= _reading(path, level, fit, profiles, len(regulators), options)
    tables |= {"scores": of_ranking(path.score, reference)} if reference else {}
    tables = {name: tables[name] for name in _TABLES if name in tables}

    choice = f"Network ({options.method}): {path.setting} {path.settings[level]:.4g}, {rule}."
    notes = [choice, *summary.fit_notes(fit, path), *profiles.notes, *matching]
    notes += reference.notes if reference else ()
    graph = {_GRAPH: _graph(tables["genes"], tables["edges"], options)}
    headlines = summary.headlines(tables, profiles.n_genes, options)
    details = {} if options.no_report else network_details(path, tables, profiles)
    return Findings(tables, headlines, notes, documents=graph, details=details)


def _edge_table(
    path: NetworkPath, level: int, stable: Sparse | None, profiles: Profiles
) -> pd.DataFrame:
    cells, names = path.score.tocoo(), profiles.source_names
    order = np.lexsort((cells.row, cells.col, -cells.data))
    target, source = cells.row[order], cells.col[order]

    same_as = np.full(len(names) + 1, None)
    if path.model is not None:
        twins = path.model.twins.loc[path.model.twins["has_twin"], "first"]
        same_as[twins.index] = np.array([*names, None])[twins]
    table = {
        "regulator": names[source],
        "target": names[target],
        "weight": values_at(path.networks[level], target, source),
        "score": cells.data[order],
        "stability": np.nan if stable is None else values_at(stable, target, source),
        "same_as": same_as[source],
    }
    return pd.DataFrame(table)


def _reading(
    path: NetworkPath,
    level: int,
    fit: LassoFit | None,
    profiles: Profiles,
    n_regulators: int,
    options: NetworkOptions,
) -> dict[str, pd.DataFrame]:
    """The tables that describe the chosen network's genes, modules and dynamics."""
    chosen, module = path.networks[level], find_modules(profiles.points, options.modules)
    genes = gene_roles(chosen, n_regulators).assign(module=module, filled=profiles.n_filled)
    tables = {
        "modules": module_links(chosen, module, profiles.source_names),
        "samples": profiles.samples,
    }
    fitted = fit.solutions.converged if fit else np.ones(profiles.n_genes, bool)
    if fit:
        factor = dict(zip(fit.model.source, fit.factors, strict=True))
        genes["penalty_factor"] = [
            factor.get(i, np.nan) for i in fit.model.first_twin[: len(genes)]
        ]
        genes["gap"] = fit.solutions.gap
    if path.model is not None and path.weights:
        tables["terms"] = fitted_terms(path.model, path.weights[level], fitted)
        tables["trajectories"], genes["simulation_r2"] = replay(tables["terms"], profiles)

    status = profiles.status.copy()
    status[profiles.rows[~fitted]] = "not_converged"
    genes = genes.set_axis(profiles.rows).reindex(range(len(status)))
    counts = dict.fromkeys(["regulators", "targets", "node", "module", "filled"], int)
    genes = genes.fillna(dict.fromkeys(counts, 0)).astype(counts).assign(hub=genes["hub"].eq(True))
    genes.insert(0, "gene", profiles.study.names)
    return tables | {"genes": genes.assign(status=status)}


def _graph(genes: pd.DataFrame, edges: pd.DataFrame, options: NetworkOptions) -> str:
    edges = edges.loc[edges["weight"] != 0, ["regulator", "target", "weight", "score", "stability"]]
    edges["interaction"] = np.where(edges["weight"] > 0, *reversed(summary.verbs(options)))
    genes = genes.loc[genes["module"] > 0].set_index("gene")
    treatments = pd.Index(edges["regulator"].unique()).difference(genes.index)
    nodes = genes[["module", "node", "hub", "regulators", "targets"]].assign(kind="gene")
    nodes = nodes.convert_dtypes().reindex(genes.index.append(treatments))
    return to_graphml(nodes.fillna({"kind": "treatment"}).reset_index(names="name"), edges)
