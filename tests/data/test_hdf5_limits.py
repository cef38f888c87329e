import h5py
import numpy as np
import pytest

import gxjax
from gxjax.data.store import write_store

COUNTS = np.ones((6, 4), np.float32)


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_a_file_cannot_have_another_read(made, tmp_path, way):
    other, path = made({"x": COUNTS}), tmp_path / "store.h5"
    write_store(gxjax.read(COUNTS), path)
    with h5py.File(path, "r+") as file:
        del file["values"]
        if way == "link":
            file["values"] = h5py.ExternalLink(str(other), "x")
        elif way == "storage":
            file.create_dataset("values", (6, 4), "f4", external=[(str(other), 0, 96)])
        else:
            layout = h5py.VirtualLayout((6, 4), "f4")
            layout[:] = h5py.VirtualSource(str(other), "x", (6, 4))
            file.create_virtual_dataset("values", layout)
    for opener in (gxjax.read, gxjax.load):
        with pytest.raises(gxjax.InputError, match="'values' refers to another file"):
            opener(path)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((10**6, 10**6), {}, "claims the shape"),
        ((10**10, 2), {}, "from 1 to 33,554,432 genes"),
        ((6, 4), {"compression": 32001, "allow_unknown_filter": True}, "Save it with gzip"),
    ],
)
def test_claims_and_filters_are_checked_before_reading(tmp_path, shape, settings, message):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.create_dataset("x", shape, "f8", chunks=(2, 2), **settings)
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.read(tmp_path / "m.h5")
