# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The burn-in: runs the worker against a deadline, and judges what it says and what the log says meanwhile."""

from __future__ import annotations

import inspect
import json
import sys
from typing import Any, Mapping, Sequence

from . import cuda_worker
from .errors import HostError
from .host import Completed, Host
from .kernel_log import LogOptions, end_of_log, read_kernel_faults
from .ledger import Result, Session
from .log_lines import HARDWARE_KINDS
from .platforms import read_gpu_facts

BURN_IN_SECONDS = 60
# For starting CUDA, compiling the kernel and checking the answer, on top of the load itself.
GRACE_SECONDS = 180


def _reports(stdout: str) -> list[dict[str, Any]]:
    reports = []
    for line in stdout.splitlines():
        try:
            reports.append(json.loads(line))
        except ValueError:
            continue
    return [report for report in reports if isinstance(report, dict)]


def _has_mig(host: Host) -> bool:
    return host.which("nvidia-smi") is not None and "MIG " in host.run(["nvidia-smi", "-L"], 30).stdout


def _judge(host: Host, ended: Completed, facts: Mapping[str, Any]) -> Result:
    reports = _reports(ended.stdout)
    if ended.status is None and reports:
        return Result("failed", "the GPU hung under the burn-in")
    verdict = reports[-1] if reports else {}
    result, reason = verdict.get("result"), str(verdict.get("reason"))
    if result == "no_gpu" and not facts["driver_loaded"]:
        raise HostError(f"the module {facts['driver']} is not loaded; install or rebuild the driver")
    if result in ("fail", "no_gpu"):
        return Result("failed", reason)
    if result == "inconclusive":
        raise HostError(reason)
    if result != "pass" or ended.status != 0:
        raise HostError(f"no verdict: {ended.describe('the burn-in worker')}")
    tested = verdict.get("gpus")
    if not (isinstance(tested, list) and tested and all(isinstance(gpu, dict) and gpu.get("rounds") for gpu in tested)):
        raise HostError("the burn-in worker said that it passed, but showed no work")
    if len(tested) < len(facts["gpus"]):
        if _has_mig(host):
            raise HostError("CUDA shows one MIG instance at a time, so not every GPU was tested; turn MIG off")
        return Result("failed", f"CUDA found {len(tested)} of the {len(facts['gpus'])} GPUs")
    rounds = sum(gpu["rounds"] for gpu in tested)
    return Result("done", f"every product gave the known answer ({rounds} checked)", details={"gpus": tested})


def _start(host: Host, treated: Mapping[str, Any] | None) -> dict[str, Any]:
    """Faults count from the end of the rung, so that none slips in before the burn-in begins."""
    if treated and treated.get("boot_id") == host.boot_id() and treated.get("log_time") is not None:
        return {"boot_id": host.boot_id(), "microseconds": round(treated["log_time"] * 1e6) + 1}
    return end_of_log(host)


def burn_in(
    session: Session,
    options: LogOptions,
    ptx: str,
    seconds: float,
    command: Sequence[str] = (),
    expected_gpus: int = 0,
    grace_seconds: float = GRACE_SECONDS,
) -> Result:
    host = session.host
    session.require_empty()
    if session.check_mode:
        return Result("skipped", f"would load each GPU for {seconds:g} s")
    facts = read_gpu_facts(host)
    if len(facts["gpus"]) < expected_gpus:
        return Result("failed", f"the machine has {len(facts['gpus'])} of its {expected_gpus} GPUs")
    if not facts["gpus"]:
        raise HostError("the machine has no NVIDIA GPU to test")
    start = _start(host, session.step.treated)
    argv = command or [sys.executable, "-I", "-c", inspect.getsource(cuda_worker)]
    ended = host.run(argv, seconds + grace_seconds, json.dumps({"seconds": seconds, "ptx": ptx}))
    signals = read_kernel_faults(host, start, options)["signals"]
    for signal in signals:
        if signal["kind"] in HARDWARE_KINDS:
            return Result("failed", f"a new fault was logged: {signal['lines'][0]}")
    # An application fault of the worker's own reaches it as a CUDA error. Any other was another program's.
    result = _judge(host, ended, facts)
    if result.outcome == "failed" and ended.status is None:
        session.require_empty()  # a GPU that is shared is slow, not hung
    return result
