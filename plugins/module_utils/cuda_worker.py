# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Multiplies matrices on every GPU through libcuda, and checks the answer on the CPU.

It runs as a process of its own, from its source text, so it imports nothing of the collection. It reads
{"seconds", "ptx"} on standard input and prints JSON lines, of which the last is the verdict.

The matrices hold small whole numbers, so every sum is exact in single precision whatever its order.
"""

from __future__ import annotations

import ctypes
import json
import operator
import os
import random
import sys
import time
from array import array
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Sequence

SIZE = 1024
TILE = 16
_NOT_A_NUMBER = 0x7FC00000

SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemsetD32_v2": [c_uint64, c_uint, c_size_t],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}
_NO_DEVICE, _INVALID_DEVICE, _OUT_OF_MEMORY = 100, 101, 2
# An uncorrectable error in memory or on NVLink, a launch that timed out, a launch that failed.
_GPU_ERRORS = (214, 220, 702, 719)


class Verdict(Exception):
    def __init__(self, result: str, reason: str) -> None:
        super().__init__(reason)
        self.result = result


class Driver:
    def __init__(self) -> None:
        try:
            library = ctypes.CDLL("libcuda.so.1")
            self._functions = {name: getattr(library, name) for name in SIGNATURES}
        except (OSError, AttributeError) as error:
            raise Verdict("inconclusive", f"{error}; install the NVIDIA driver's libcuda") from error
        for name, function in self._functions.items():
            function.argtypes, function.restype = SIGNATURES[name], c_int
        # Until the GPU has work, an error is more likely the installation's than the GPU's.
        self.under_load = False

    def __call__(self, name: str, *arguments: Any) -> None:
        status = self._functions[name](*arguments)
        if status == 0:
            return
        text = c_char_p()
        self._functions["cuGetErrorName"](status, byref(text))
        reason = f"{name} gave {(text.value or b'error').decode()} ({status})"
        if status in (_NO_DEVICE, _INVALID_DEVICE):
            raise Verdict("no_gpu", f"the GPU does not start: {reason}")
        blames_gpu = status in _GPU_ERRORS or (self.under_load and status != _OUT_OF_MEMORY)
        raise Verdict("fail" if blames_gpu else "inconclusive", reason)


def _times(matrix: Sequence[int], vector: Sequence[int]) -> list[int]:
    size = len(vector)
    return [sum(map(operator.mul, matrix[row : row + size], vector)) for row in range(0, len(matrix), size)]


class Problem:
    """A seeded product. Freivalds' test checks an answer in n^2 steps, which plain Python can afford."""

    def __init__(self, size: int) -> None:
        generator = random.Random(size)
        self.size = size
        left, right = (generator.choices(range(-8, 9), k=size * size) for _matrix in range(2))
        self.inputs = (array("f", left).tobytes(), array("f", right).tobytes())
        self._weights = [generator.getrandbits(40) + 1 for _column in range(size)]
        self._expected = _times(left, _times(right, self._weights))
        self._known: bytes | None = None

    def is_answer(self, product: bytes) -> bool:
        if product != self._known:
            values = array("f", product)
            if not all(map(float.is_integer, values)):  # also catches NaN and infinity
                return False
            if _times(list(map(int, values)), self._weights) != self._expected:
                return False
            self._known = product
        return True


class Gpu:
    def __init__(self, cuda: Driver, index: int, ptx: str, problem: Problem) -> None:
        self._cuda, self._problem, self.index, self.rounds = cuda, problem, index, 0
        device, module, name = c_int(), c_void_p(), ctypes.create_string_buffer(128)
        self._context, self._kernel = c_void_p(), c_void_p()
        cuda("cuDeviceGet", byref(device), index)
        cuda("cuDeviceGetName", name, len(name), device)
        self.name = name.value.decode("utf-8", "replace")
        cuda("cuDevicePrimaryCtxRetain", byref(self._context), device)
        cuda("cuCtxSetCurrent", self._context)
        cuda("cuModuleLoadData", byref(module), ptx.encode())
        cuda("cuModuleGetFunction", byref(self._kernel), module, b"multiply")
        self._answer = ctypes.create_string_buffer(len(problem.inputs[0]))
        self._matrices = [c_uint64() for _matrix in range(3)]
        for matrix in self._matrices:
            cuda("cuMemAlloc_v2", byref(matrix), len(self._answer))
        for matrix, values in zip(self._matrices, problem.inputs):
            cuda("cuMemcpyHtoD_v2", matrix, values, len(values))

    def launch(self) -> None:
        size = c_int(self._problem.size)
        parameters = (c_void_p * 4)(*map(ctypes.addressof, (*self._matrices, size)))
        tiles = size.value // TILE
        self._cuda("cuCtxSetCurrent", self._context)
        # The last round's answer is wiped, so a kernel that does nothing cannot pass.
        self._cuda("cuMemsetD32_v2", self._matrices[2], _NOT_A_NUMBER, size.value**2)
        self._cuda("cuLaunchKernel", self._kernel, tiles, tiles, 1, TILE, TILE, 1, 0, None, parameters, None)

    def check(self) -> None:
        self._cuda("cuCtxSetCurrent", self._context)
        self._cuda("cuCtxSynchronize")
        self._cuda("cuMemcpyDtoH_v2", self._answer, self._matrices[2], len(self._answer))
        self.rounds += 1
        if not self._problem.is_answer(self._answer.raw):
            raise Verdict("fail", f"GPU {self.index} ({self.name}) gave a wrong answer in round {self.rounds}")


def _report(**fields: Any) -> None:
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def _test(ptx: str, seconds: float, size: int) -> list[Gpu]:
    problem = Problem(size)
    cuda = Driver()
    _report(started=True)
    cuda("cuInit", 0)
    count = c_int()
    cuda("cuDeviceGetCount", byref(count))
    if not count.value:
        raise Verdict("no_gpu", "the GPU does not start: CUDA finds no device")
    gpus = [Gpu(cuda, index, ptx, problem) for index in range(count.value)]
    cuda.under_load = True
    deadline = time.monotonic() + seconds
    while True:
        for gpu in gpus:
            gpu.launch()
        for gpu in gpus:
            gpu.check()
        if time.monotonic() >= deadline:
            return gpus


def main() -> None:
    request = json.load(sys.stdin)
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    try:
        gpus = _test(request["ptx"], request["seconds"], request.get("size", SIZE))
    except Verdict as verdict:
        _report(result=verdict.result, reason=str(verdict))
    else:
        _report(result="pass", gpus=[{"name": gpu.name, "rounds": gpu.rounds} for gpu in gpus])


if __name__ == "__main__":
    main()
