"""Signatures of both signs on real studies, with their outcomes and with shuffled ones.

A signature is chosen on half of the patients, as the 25 genes that rise most with the hazard and
the 25 that fall most, and is tested on the other half.
"""

import numpy as np
import pandas as pd

import gxjax
from benchmarks.validation.cluster_calibration import DATA, log_rank_p, report

STUDIES = {"nki295": "time_years", "crc_gse24550": "time_days", "crc_gse16125": "time_days"}
N_SPLITS, N_EACH_WAY, N_SHUFFLES = 20, 25, 50


def hazard_scores(values, time, event):
    """Each gene's correlation with the martingale residuals of a model with no terms."""
    at_risk = (time[:, None] >= time).sum(0)
    residuals = event - (time[:, None] >= time) @ (event / at_risk)
    return values.corrwith(pd.Series(residuals, values.columns), axis=1)


def main():
    for name, time in STUDIES.items():
        sheet = pd.read_csv(DATA / name / "samples.tsv", sep="\t", index_col=0)
        sheet = sheet[[time, "event"]].dropna().set_axis(["time", "event"], axis=1)
        values = gxjax.read(DATA / name / "expression.tsv.gz").to_frame()[sheet.index]
        values -= values.median()
        random, rows, shuffled = np.random.default_rng(0), [], []
        for _ in range(N_SPLITS):
            first, second = np.array_split(random.permutation(sheet.index), 2)
            scores = hazard_scores(values[first], *sheet.loc[first].to_numpy().T)
            weights = pd.concat([scores.nlargest(N_EACH_WAY), scores.nsmallest(N_EACH_WAY)])
            for way, options in {
                "plain mean": {"signature": list(weights.index), "weights": "equal"},
                "weights": {"signature": weights.rename("weight")},
                "bare list": {"signature": list(weights.index)},
            }.items():
                found = gxjax.survival(
                    values[second], samples=sheet, time="time", event="event", **options
                )
                ratio, p = found.hazards["hazard_ratio"].iloc[0], found.tests["p"].iloc[0]
                rows.append(
                    {"way": way, "ratio": ratio, "either way": max(ratio, 1 / ratio), "p": p}
                )
                if way == "bare list":
                    high = found.scores.set_index("sample")["group"] == "high"
                    outcomes = sheet.loc[second].astype({"event": bool})
                    shuffled += log_rank_p(outcomes, high, N_SHUFFLES)
        ways = pd.DataFrame(rows).groupby("way", sort=False)
        table = ways.median().assign(significant=ways["p"].agg(lambda p: (p <= 0.05).sum()))
        print(f"{name}, medians of {N_SPLITS} splits\n{table.to_string(float_format='%.2g')}")
        report("bare list, outcomes shuffled", shuffled)


if __name__ == "__main__":
    main()
