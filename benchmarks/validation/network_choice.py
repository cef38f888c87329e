"""How often the default network has edges where there are none, and how good it is elsewhere."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import gxjax
from gxjax import simulate

KINETIC = {"model": "kinetic", "hubs": True}
WITH_EDGES = {
    "linear": {},
    "linear, hubs": {"hubs": True},
    "linear, one series of 101": {"n_series": 1, "n_times": 101},
    "linear, 50 series of 5": {"n_series": 50, "n_times": 5},
    "sigmoid": {"model": "sigmoid"},
    "kinetic": {"model": "kinetic"},
    "kinetic, hubs": KINETIC,
}


def shuffled(courses, random):
    """The times of each series, for all genes together."""
    return np.stack([random.permutation(series, axis=1) for series in courses.swapaxes(0, 1)], 1)


def unlinked(random, memory, noise):
    courses = random.normal(size=(100, 10, 21))
    for time in range(1, 21):
        courses[..., time] += memory * courses[..., time - 1]
    return courses + noise * random.normal(size=courses.shape)


def simulated(seed, **settings):
    return simulate.network(seed, **settings).matrix.to_numpy().reshape(100, 10, 21)


def without_edges(data):
    cases = {
        "linear, shuffled": lambda seed, random: shuffled(simulated(seed), random),
        "kinetic, shuffled": lambda seed, random: shuffled(simulated(seed, **KINETIC), random),
        "unlinked random walks": lambda _, random: unlinked(random, 1, 0),
        "unlinked, smooth and noisy": lambda _, random: unlinked(random, 0.9, 1),
    }
    if data.is_dir():
        files = sorted(data.glob("dream4_size100_*/expression.tsv.gz"))
        dream = [gxjax.read(file).to_numpy().reshape(100, 10, 21) for file in files]
        cases["DREAM4, shuffled"] = lambda seed, random: shuffled(dream[seed % len(dream)], random)
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    layout = simulate.network()
    options = layout.options | {"resamples": 0, "no_report": True, "scale": "log2"}

    for name, draw in without_edges(arguments.data).items():
        counts = []
        for seed in range(arguments.repeats):
            frame = layout.matrix.to_frame()
            frame[:] = draw(seed, np.random.default_rng([seed, 9])).reshape(100, -1)
            edges = gxjax.network(frame, samples=layout.matrix.samples, **options).edges
            counts.append(np.count_nonzero(edges["weight"]))
        print(f"{name}: empty in {counts.count(0)} of {len(counts)}, at most {max(counts)} edges")

    for name, settings in WITH_EDGES.items():
        studies = (simulate.network(s, **settings) for s in range(arguments.repeats // 4))
        scores = pd.DataFrame(s.score(gxjax.network(s.matrix, **options)) for s in studies)
        print(f"{name}: {scores.mean().round(2).to_dict()}", flush=True)


if __name__ == "__main__":
    main()
