import h5py
import pytest

import gxjax


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes, and returns the file's path."""

    def save(content, name="m.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    return lambda content, **options: gxjax.read(saved(content), **options)


@pytest.fixture
def made(tmp_path):
    """Writes datasets by path, and returns the file's path."""

    def make(datasets, **attributes):
        with h5py.File(tmp_path / "m.h5", "w") as file:
            for name, content in datasets.items():
                file[name] = content
            for name, values in attributes.items():
                file[name].attrs.update(values)
        return tmp_path / "m.h5"

    return make
