import functools
import hashlib
import http.server
import shutil
import threading

import pytest

import gxjax
from gxjax import datasets

FILES = {
    "all_aml_train.gct": b"#1.2\n1\t2\nName\tDescription\ta\tb\ng\tna\t100\t-20\n",
    "all_aml_train.cls": b"2 2 1\n# ALL AML\n0 1\n",
}


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """A folder on a loopback server, which stands in for the real address in every test."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(datasets, "_GENEPATTERN", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


@pytest.fixture
def small_files(served, monkeypatch):
    for name, content in FILES.items():
        (served / name).write_bytes(content)
        monkeypatch.setitem(datasets._SHA256, name, hashlib.sha256(content).hexdigest())


def test_files_are_fetched_once_and_again_if_the_cache_is_damaged(small_files, served, tmp_path):
    assert datasets.golub().samples["class"].to_dict() == {"a": "ALL", "b": "AML"}
    (served / "all_aml_train.cls").unlink()
    (tmp_path / "cache/gxjax/datasets/all_aml_train.gct").write_text("damaged")
    assert datasets.golub().to_numpy().tolist() == [[100, -20]]


def test_a_file_with_another_checksum_is_not_kept(served, tmp_path):
    (served / "all_aml_train.gct").write_bytes(FILES["all_aml_train.gct"])
    with pytest.raises(gxjax.InputError, match="wrong checksum"):
        datasets.golub()
    assert not (tmp_path / "cache").exists()


def test_a_failed_download_says_where_to_put_the_file(tmp_path):
    with pytest.raises(gxjax.InputError, match=r"404.*save it as .*mine/all_aml_train\.gct"):
        datasets.golub(tmp_path / "mine")


def test_the_pinned_files_are_the_leukaemia_study(public_data, tmp_path):
    for name in FILES:
        shutil.copy(public_data / "golub" / name, tmp_path)
    matrix = datasets.golub(tmp_path)
    assert (matrix.shape, matrix.scale) == ((7129, 38), "linear")
    assert matrix.samples["class"].value_counts().to_dict() == {"ALL": 27, "AML": 11}
