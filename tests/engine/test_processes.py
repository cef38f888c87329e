"""Several devices, and several processes on loopback with cluster detection off."""

import os
import socket
import subprocess
import sys

import pytest

import gxjax
from tests.analyses.test_invariance import CASES, assert_same

EVERY_ANALYSIS = """
import sys, gxjax
from tests.analyses.test_invariance import CASES
from gxjax.engine import Engine

computed, devices = Engine._computed, set()

def watched(self, kernel, *arguments):
    def on_device(block, *rest):
        devices.add(str(getattr(block, "device", "cpu")))
        return kernel(block, *rest)
    return computed(self, on_device, *arguments)

Engine._computed = watched
out, options = sys.argv[1], eval(sys.argv[2])
for name, (simulate, memory, *_) in CASES.items():
    study = simulate()
    own = {"out": f"{out}/{name}", "memory": memory}
    getattr(gxjax, name)(study.matrix, **study.options, **options, **own)
print(len(devices - {"cpu"}))
"""
ONE_PASS = """
import os, sys, numpy as np
from gxjax import InputError
from gxjax.engine import joined_group, start_engine, processes

processes._HEARTBEAT_SECONDS = 4
address, rank, fate = sys.argv[1], int(sys.argv[2]), sys.argv[3]
seen = []

def kernel(block):
    seen.append(int(block[0, 0]))
    if rank == 1 and fate == "killed":
        os.kill(os.getpid(), 9)
    if rank == 1 and fate == "error":
        raise InputError("a damaged chunk")
    return block

cluster = (True, None, None, None) if fate == "slurm" else (False, address, 2, rank)
with joined_group(*cluster) as joined, start_engine("cpu", 10**8, joined) as engine:
    values = np.arange(5.0)[:, None]
    found = engine.map(kernel, engine.blocks(values, most_rows=1, on_host=True), label="")
print(sorted(seen), found.ravel().tolist())
"""


def start(script, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        cwd=os.path.commonpath([__file__, gxjax.__file__]),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(processes):
    try:
        return [(*process.communicate(timeout=500), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture
def address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.slow
def test_four_devices_give_the_answer_of_one(tmp_path):
    ((printed, errors, _),) = finish([start(EVERY_ANALYSIS, tmp_path, {}, JAX_NUM_CPU_DEVICES="4")])
    assert printed == "4\n", errors
    for name in CASES:
        assert_same(name, gxjax.load(tmp_path / name))


@pytest.mark.slow
def test_two_processes_give_the_answer_of_one_and_the_first_writes(tmp_path, address):
    options = [{"coordinator": address, "processes": 2, "process": rank} for rank in range(2)]
    started = [start(EVERY_ANALYSIS, tmp_path / str(i), own) for i, own in enumerate(options)]
    for _, errors, status in finish(started):
        assert status == 0, errors
    assert not (tmp_path / "1").exists()
    for name in CASES:
        result = gxjax.load(tmp_path / "0" / name)
        assert result.run["device"].startswith("2 processes")
        assert_same(name, result)


def test_slurm_tasks_each_compute_their_own_blocks(address):
    step = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_LOCALID": "0",
        "JAX_COORDINATOR_ADDRESS": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
    }
    ended = finish([start(ONE_PASS, "", i, "slurm", SLURM_PROCID=str(i), **step) for i in range(2)])
    whole = "[0.0, 1.0, 2.0, 3.0, 4.0]\n"
    assert [printed for printed, *_ in ended] == [f"[0, 2, 4] {whole}", f"[1, 3] {whole}"], ended


@pytest.mark.parametrize("fate", ["error", "killed"])
def test_a_lost_process_ends_the_other(address, fate):
    (printed, errors, status), _ = finish([start(ONE_PASS, address, i, fate) for i in range(2)])
    assert (printed, status != 0) == ("", True)
    assert ("Process 1 stopped: a damaged chunk" in errors) == (fate == "error")
