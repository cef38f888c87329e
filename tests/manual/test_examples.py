"""Every example in the README and the manual, run in order in a folder for each page."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import inputs

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
INSTALLS = re.compile(r"\bpip install\b")  # .ci/run does these itself
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
INPUTS = {
    "README": [inputs.two_groups],
    "files": [inputs.two_groups, inputs.cells],
    "differential": [inputs.two_groups],
    "reports": [inputs.two_groups],
    "counts": [inputs.cells],
    "subjects": [inputs.duplicates],
    "engine": [inputs.panel],
    "strong-sets": [inputs.panel],
    "classify": [inputs.marked_genes],
    "network": [inputs.courses],
    "cluster": [inputs.tumours],
    "survival": [inputs.tumours, inputs.signatures],
}


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(kind, code) for kind, code in blocks if kind != "text" and not INSTALLS.search(code)]


def run_shell(code):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        code = code.replace("127.0.0.1:9000", f"127.0.0.1:{probe.getsockname()[1]}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    waited = f'{code}\nif [ -n "$!" ]; then wait $!; fi'
    subprocess.run(["bash", "-ec", waited], check=True, env=os.environ | {"PATH": path})


@pytest.fixture
def no_reports():
    """Examples run as they would for a user."""


@pytest.mark.manual
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GSE42872_series_matrix.txt.gz", "GDS507.soft.gz"):
        shutil.copy(public_data / "formats" / name, name)
    shutil.copytree(ROOT / "configs", "configs")
    for write in INPUTS.get(page.stem, []):
        write()
    names = {}
    for kind, code in examples(page):
        if kind == "toml":
            Path(re.match(r"# (\S+\.toml)", code)[1]).write_text(code, "utf-8")
        elif kind == "python":
            exec(code, names)
        else:
            assert kind == "sh", "mark each block as sh, python, toml or text"
            run_shell(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], name
