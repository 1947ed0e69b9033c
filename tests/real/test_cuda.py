"""As near to a GPU as a machine without one can get: NVIDIA's assembler, and the worker's real ctypes path."""

import inspect
import json
import os
import sys
from pathlib import Path

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils import cuda_worker
from support.commands import PROJECT, execute
from support.needs import cuda_toolkit, need_programs

KERNELS = PROJECT / "roles" / "burn_in" / "files"


@pytest.mark.parametrize("architecture", ["sm_87", "sm_90", "sm_110", "sm_121"])
def test_the_ptx_assembles(architecture, tmp_path):
    execute(cuda_toolkit() / "bin/ptxas", f"-arch={architecture}", KERNELS / "multiply.ptx", "-o", tmp_path / "cubin")
    assert b"multiply" in (tmp_path / "cubin").read_bytes()
    assert ".version 7.0\n" in (KERNELS / "multiply.ptx").read_text()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    need_programs("g++")
    folder, source = tmp_path_factory.mktemp("cuda"), Path(__file__).with_name("stand_in_cuda.cpp")
    includes = [f"-I{KERNELS}", f"-I{cuda_toolkit() / 'include'}"]
    execute("g++", "-O2", "-fno-strict-aliasing", "-shared", "-fPIC", *includes, source, "-o", folder / "libcuda.so.1")
    return folder


def verdict(library, fault="", seconds=1.0):
    request = {"seconds": seconds, "size": 64, "ptx": (KERNELS / "multiply.ptx").read_text()}
    environment = dict(os.environ, LD_LIBRARY_PATH=str(library), FAULT=fault)
    worker = execute(
        sys.executable, "-I", "-c", inspect.getsource(cuda_worker), input=json.dumps(request), env=environment
    )
    return json.loads(worker.stdout.splitlines()[-1])


def test_the_kernel_gives_the_known_answer_on_every_gpu(library):
    passed = verdict(library)
    assert (passed["result"], [gpu["rounds"] > 1 for gpu in passed["gpus"]]) == ("pass", [True, True])


@pytest.mark.parametrize(
    ("fault", "result"),
    [
        *((fault, "fail") for fault in ("lowest bit", "off by one", "nan", "idle kernel", "launch error")),
        ("no device", "no_gpu"),
        *((fault, "inconclusive") for fault in ("mismatch", "no compiler", "no memory")),
    ],
)
def test_no_planted_fault_passes(library, fault, result):
    assert verdict(library, fault, seconds=30)["result"] == result


def test_a_broken_library_is_inconclusive(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    assert verdict(tmp_path)["result"] == "inconclusive"
