"""How far different seeds give the same modules on real data, and keep the ribosome together."""

import itertools

import gxjax
from benchmarks.validation.cluster_calibration import DATA
from gxjax.simulate.scores import adjusted_rand_index

SEEDS = {"eisen_brown": 5, "nki295": 5, "crc_gse24550": 4}


def main():
    for name, n_seeds in SEEDS.items():
        matrix = gxjax.read(DATA / name / "expression.tsv.gz")
        results = [gxjax.cluster(matrix, seed=seed, resamples=0) for seed in range(n_seeds)]
        labels = [result.genes["cluster"] for result in results]
        least = min(itertools.starmap(adjusted_rand_index, itertools.combinations(labels, 2)))
        sizes = sorted({len(result.clusters) for result in results})
        print(f"{name}: {n_seeds} seeds choose {sizes}; least adjusted Rand index {least:.3f}")
        if name == "eisen_brown":
            known = gxjax.read(matrix, genes=DATA / name / "genes.tsv").genes["mips_class"]
            ribosomal = (known == "Ribo").to_numpy()
            together = [int(found[ribosomal].value_counts().max()) for found in labels]
            print(f"  of {ribosomal.sum()} ribosomal genes, in one cluster: {together}")


if __name__ == "__main__":
    main()
