from pathlib import Path

import pytest

MATRIX = "gene\ta\tb\tc\td\n=1+1\t1.5\t2\t2\t3\n@y\t4\t5\t7\t9\n-z\t0\t0.5\t5\t5.5\n"
SHEET = "sample\tclass\na\t+/+\nb\t+/+\nc\t-/-\nd\t-/-\n"


@pytest.fixture
def analyse(cli):
    """Runs `differential` on m.tsv and s.tsv. other.tsv is another study of the same samples."""
    Path("m.tsv").write_text(MATRIX)
    Path("other.tsv").write_text(MATRIX.replace("1.5", "1.6"))
    Path("s.tsv").write_text(SHEET)

    def run(*flags, matrix="m.tsv", samples="s.tsv", status=0):
        flags = "--samples", samples, "--test", "class", "--inference", "asymptotic", *flags
        return cli("differential", matrix, *flags, status=status)

    return run
