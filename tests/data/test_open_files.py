"""A file that gxjax has open, beside anndata and other programs."""

import fcntl
import json
import os
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data.export import export
from gxjax.data.store import write_store

FRAME = pd.DataFrame([[1.0, 0, 3], [0, 5, 6]], ["g", "h"], ["a", "b", "c"])


def cells(store=np.asarray):
    obs, var = (pd.DataFrame(index=ids.astype(object)) for ids in (FRAME.columns, FRAME.index))
    return anndata.AnnData(store(FRAME.T.to_numpy()), obs, var)


WRITERS = {
    "dense.h5ad": lambda path: cells().write_h5ad(path),
    "sparse.h5ad": lambda path: cells(scipy.sparse.csr_matrix).write_h5ad(path),
    "store.h5": lambda path: write_store(gxjax.read(FRAME), path),
    "m.parquet": FRAME.to_parquet,
}


@pytest.fixture
def path(tmp_path):
    cells().write_h5ad(tmp_path / "m.h5ad")
    return tmp_path / "m.h5ad"


def test_anndata_opens_a_file_that_gxjax_has_open(path):
    with gxjax.read(path) as matrix:
        assert_array_equal(anndata.read_h5ad(path).X, FRAME.T)
        anndata.read_h5ad(path, backed="r").file.close()
        assert_array_equal(matrix.to_numpy(), FRAME)
    cells().write_h5ad(path)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_gxjax_reads_a_file_that_anndata_has_open_and_leaves_it_so(path, mode):
    backed = anndata.read_h5ad(path, backed=mode)
    for source in (path, backed):
        with gxjax.read(source) as matrix:
            assert_array_equal(matrix.to_numpy(), FRAME)
    assert_array_equal(backed.X[:], FRAME.T)


@pytest.mark.parametrize("name", WRITERS)
def test_a_closed_or_rewritten_file_is_named_as_such(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    with gxjax.read(path) as matrix:
        pass
    matrix.close()
    with pytest.raises(gxjax.InputError, match="has been closed"):
        matrix.to_numpy()
    matrix = gxjax.read(path)
    os.utime(path, (0, 0))
    with pytest.raises(gxjax.InputError, match="has changed"):
        matrix.to_numpy()


def test_a_file_that_another_has_replaced_is_still_read(path):
    matrix = gxjax.read(path)
    export(gxjax.read(2 * FRAME), path)
    assert_array_equal(matrix.to_numpy(), FRAME)


def test_no_lock_is_kept(path):
    with gxjax.read(path) as matrix, path.open("rb") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert_array_equal(matrix.to_numpy(), FRAME)


def test_a_file_system_may_lack_locks(path, monkeypatch):
    class Unlockable(h5py.File):
        def __init__(self, name, *arguments, **settings):
            if name == path and settings.get("locking") is not False:
                raise OSError(37, "unable to lock file: No locks available")
            super().__init__(name, *arguments, **settings)

    monkeypatch.setattr(h5py, "File", Unlockable)
    assert_array_equal(gxjax.read(path).to_numpy(), FRAME)


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
def test_a_deleted_zarr_store_does_not_read_as_zeros(tmp_path):
    cells().write_zarr(store := tmp_path / "m.zarr")
    matrix = gxjax.read(store)
    assert matrix.path == store
    shutil.rmtree(store)
    with pytest.raises(gxjax.InputError, match="has changed"):
        matrix.to_numpy()


def test_nothing_in_a_zarr_store_is_unpickled(tmp_path):
    root = zarr.open_group(store := tmp_path / "m.zarr", mode="w", zarr_format=2)
    for name in ("X", "obs/_index", "var/_index"):
        root.create_array(name, shape=(2,), dtype=str)
    about = store / "obs/_index/.zarray"
    settings = json.loads(about.read_text())
    about.write_text(json.dumps(settings | {"compressor": {"id": "pickle"}}))
    with pytest.raises(gxjax.InputError, match="'obs/_index' is pickled"):
        gxjax.read(store)


def test_an_exported_h5ad_keeps_booleans(tmp_path):
    sheet = {"treated": [True, False, True], "known": [True, None, False], "word": list("TFT")}
    matrix = gxjax.read(FRAME, samples=pd.DataFrame(sheet, FRAME.columns))
    export(matrix, tmp_path / "m.h5ad")
    obs = anndata.read_h5ad(tmp_path / "m.h5ad").obs
    assert list(map(str, obs.dtypes)) == ["bool", "boolean", "category"]
    assert obs["known"].tolist() == [True, pd.NA, False]
    pd.testing.assert_frame_equal(gxjax.read(tmp_path / "m.h5ad").samples, matrix.samples)
