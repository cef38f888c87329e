import json

import pandas as pd
import pytest

import gxjax


def test_every_real_file_reads_as_its_manifest_says(cli, public_data):
    folder = public_data / "formats"
    manifest = pd.read_csv(folder / "manifest.tsv", sep="\t", dtype=str, index_col="file")
    assert len(manifest) >= 16
    for name, row in manifest.iterrows():
        if row["n_genes"] == "0":
            assert "table is empty" in cli("info", folder / name, status=2)
            continue
        facts = json.loads(cli("info", folder / name, "--json"))
        exact = row[["n_genes", "n_samples", "first_gene", "first_sample", "n_missing"]].dropna()
        assert {key: str(facts[key]) for key in exact.index} == exact.to_dict(), name
        if "classes" in facts:
            assert str(facts["classes"]) in row["note"]
        if pd.notna(row["sum"]):
            tolerance = 1e-7 if "float32" in row["reader"] else 1e-10
            assert facts["sum"] == pytest.approx(float(row["sum"]), rel=tolerance), name


def test_the_broad_institutes_file_equals_the_clean_one(public_data):
    clean = pd.read_csv(public_data / "golub/expression.tsv.gz", sep="\t", index_col=0)
    for name in ("data_set_ALL_AML_train.txt", "expression.tsv.gz"):
        frame = gxjax.read(public_data / "golub" / name).to_frame()
        pd.testing.assert_frame_equal(
            frame, clean.astype(float), check_names=False, check_like=True
        )
