"""All network methods side by side: on the paper's design, on DREAM4, and on their own models."""

import argparse
import typing
from pathlib import Path

import pandas as pd

import gxjax
from gxjax import simulate
from gxjax.options.network import Method

METHODS = {"lasso, as published": {"as_published": True}} | {
    method: {"method": method} for method in typing.get_args(Method)
}
OWN_MODELS = {
    "ddbn": "discrete",
    "sga": "sigmoid",
    "slap": "sigmoid",
    "cmc": "pathway",
    "coexpression": "modules",
}


def paper_studies(_):
    """Scored by co-citation. The baselines get the values as the paper gave them."""
    for study in map(simulate.osteoblasts, range(5)):
        yield lambda name, s=study: (s.matrix, s.options | {"as_published": name != "lasso"})


def dream_studies(data):
    for folder in sorted(data.glob("dream4_size100_*")):
        sheets = {"samples": folder / "samples.tsv", "known_edges": folder / "edges.tsv"}
        given = (folder / "expression.tsv.gz", sheets | {"time": "time", "series": "series"})
        yield lambda _, given=given: given


def own_studies(_):
    def study(name):
        drawn = simulate.network(n_genes=50, n_series=5, model=OWN_MODELS.get(name, "linear"))
        return drawn.matrix, drawn.options | {"known_edges": drawn.truth}

    yield study


def compare(studies):
    """Each method's mean scores, and its paths."""
    scores, paths = [], []
    for number, study in enumerate(studies):
        for name, method in METHODS.items():
            matrix, options = study(name)
            result = gxjax.network(matrix, **options | method, resamples=0)
            path = result.path.assign(method=name, study=number)
            reached = path.loc[path["sensitivity"] >= 0.06, "precision"].max()
            scores.append(result.scores.iloc[:, :3].assign(method=name, precision_at_6=reached))
            paths.append(path)
    return pd.concat(scores).groupby("method", sort=False).mean(), pd.concat(paths)


def draw(axes, paths, title):
    """The paper's Figure 4, for the first study."""
    for name, path in paths.query("study == 0").groupby("method", sort=False):
        colour = {"lasso": "black", "random": "silver"}.get(name)
        axes.plot(path["sensitivity"], path["precision"], ".-", label=name, color=colour)
    axes.axhline(paths["random_precision"].iloc[0], color="grey", linestyle=":")
    axes.set(xlim=(0, 0.5), xlabel="sensitivity", ylabel="precision", title=title)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--plot", type=Path, help="draw precision against sensitivity here")
    arguments = parser.parse_args()
    curves = {}
    designs = {"The paper's design": paper_studies, "DREAM4": dream_studies, "Own": own_studies}
    for title, studies in designs.items():
        if found := list(studies(arguments.data)):
            scores, curves[title] = compare(found)
            print(f"\n{title}\n{scores.round(3).to_string()}", flush=True)
    if arguments.plot:
        from matplotlib.figure import Figure

        figure = Figure((12, 5), layout="constrained")
        for axes, title in zip(figure.subplots(1, 2), list(curves)[:-1], strict=False):
            draw(axes, curves[title], title)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
        figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
