# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What to ask a cluster's scheduler about a survey's faults, and what to do with its answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils.schedulers.checkpoint_signal import CLUSTERS

# Each can cost the scheduler a question or two.
MOST_UNNAMED = 50


def unnamed_faults(survey: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The faults whose job a cluster's scheduler may know better than the machine did."""
    gpus, found = [gpu["address"] for gpu in survey["gpu"]["gpus"]], []
    for signal in (each for each in survey["signals"] if each["kind"] == "app_fault"):
        job, (scheduler, _colon, job_id) = signal.get("job"), (signal.get("job_reference") or "").partition(":")
        is_inferred = job and job.startswith("kubernetes:") and signal["job_source"] != "sole_holder"
        if is_inferred or (not job and scheduler in ("", *CLUSTERS)):
            at, gpu = survey["received_at"] - signal["last_age"], signal.get("gpu")
            found.append(
                {"id": signal["id"], "at": at, "job_id": job_id, "gpu": gpus.index(gpu) if gpu in gpus else None}
            )
    return found[-MOST_UNNAMED:]


def with_names(survey: Mapping[str, Any], answer: Mapping[str, Any]) -> dict[str, Any]:
    jobs = answer.get("jobs", {})
    result = dict(survey, signals=[{**signal, **jobs.get(signal["id"], {})} for signal in survey["signals"]])
    if "jobs" not in answer:
        trouble = f"the jobs of its faults could not be asked for: {answer.get('msg')}"
        result["problems"] = [*survey["problems"], trouble]
    return result
