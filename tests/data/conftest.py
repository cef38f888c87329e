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
