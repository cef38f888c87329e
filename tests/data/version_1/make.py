"""Writes studies/ and results/ from simulations. Run it here, with gxjax at commit 7cbc444."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd

import gxjax
from gxjax.cli import main

STUDIES = {
    "differential": "differential --n-genes 60 --group-sizes 6 6 --changed 0.2 --compress",
    "classify": "classify --n-genes 100 --n-classes 2 --class-size 25 --n-markers 12",
    "strong-sets": "strong-sets --n-genes 20 --n-samples 24 --shift 4",
    "network": "network --n-genes 8 --n-series 4 --n-times 15",
    "cluster": "cluster --cluster-sizes 40 30 20 --n-samples 30",
}
FEW_SETS = "--label tissue --top 5 --permutations 19 --folds 3"
FEW_FITS = "--max-components 3 --resamples 3 --permutations 99"
RESULTS = {
    "differential": "run studies/differential.toml",
    "classify": "run studies/classify.toml",
    "network": "run studies/network.toml",
    "strong-sets": f"strong-sets studies/strong-sets.h5 {FEW_SETS}",
    "strong-sets-counts": f"strong-sets studies/counts.h5 {FEW_SETS} --size 2",
    "cluster": f"cluster studies/cluster.h5 {FEW_FITS} --clinical tissue --ward",
    "cluster-published": f"cluster studies/ratios.h5 {FEW_FITS} --as-published",
    "cluster-samples": f"cluster studies/counts.h5 {FEW_FITS} --axis samples --factors 2",
    "survival": "survival studies/cluster.h5 --signature results/cluster/signatures.tsv "
    "--cluster 1 --time years --event died --keep tissue=tumour",
    "compare": "compare studies/compare.toml",
}
PREDICTED = {
    "strong-sets": "strong-sets-new",
    "strong-sets-counts": "counts-new",
    "cluster": "cluster-new",
    "cluster-published": "ratios-new",
    "cluster-samples": "counts-new",
}


def run(command):
    assert main(shlex.split(command)) == 0


def store(name, frame, samples, scale):
    frame.to_csv("scratch.tsv", sep="\t")
    samples.to_csv("scratch.samples.tsv", sep="\t")
    run(f"import scratch.tsv --samples scratch.samples.tsv {scale} --out studies/{name}.h5")


random = np.random.default_rng(0)
for name, settings in STUDIES.items():
    run(f"simulate {settings} --out studies/{name}.h5")
sets, tumours = gxjax.read("studies/strong-sets.h5"), gxjax.read("studies/cluster.h5")
for suffix in ("", "-new"):
    logs, ratios = (m.to_frame() + random.normal(0, 0.2, m.shape) for m in (sets, tumours))
    counts = pd.DataFrame(random.poisson(2 ** (logs + 8)), logs.index, logs.columns)
    store(f"counts{suffix}", counts, sets.samples, "")
    store(f"ratios{suffix}", 2**ratios, tumours.samples, "--scale ratio")
store("strong-sets-new", logs, sets.samples, "--scale log2")
store("cluster-new", ratios, tumours.samples, "")
Path("studies/compare.toml").write_text(
    'simulator = "differential"\nreplicates = 5\n[study]\nn-genes = 50\n'
    '[methods.published]\nuse = "robust_z"\n'
)

for name, command in RESULTS.items():
    run(f"{command} --out results/{name}")
for name, new in PREDICTED.items():
    run(f"predict results/{name} studies/{new}.h5 --out results/predict-{name}")
for pattern in ("scratch.*", "studies/*.t*", "results/*/*.svg", "results/*/report.html"):
    for path in Path().glob(pattern):
        path.unlink()
