# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: signals
type: aggregate
short_description: Gather survey results and sum up the fleet
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Collects the result of every M(fleethealth.gpu.survey) task in a playbook run, and sums them up at its end.
  - It hands the results to C(fleethealth run) through a file. It never writes the store.
requirements:
  - Enabled by C(callbacks_enabled = fleethealth.gpu.signals).
options:
  results_file:
    description: A file to which each result is added, as a JSON line with C(machine) and C(result).
    type: path
    env:
      - name: FLEETHEALTH_RESULTS_FILE
    ini:
      - section: callback_fleethealth
        key: results_file
"""

import json
from typing import Any

from ansible.plugins.callback import CallbackBase

from ..module_utils.common.values import printable

FINDINGS_SHOWN = 3


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "fleethealth.gpu.signals"
    CALLBACK_NEEDS_ENABLED = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._results: dict[str, dict[str, Any]] = {}

    def _gather(self, task_result: Any, **flags: bool) -> None:
        if task_result.task.resolved_action != "fleethealth.gpu.survey":
            return
        machine = task_result.host.get_name()
        result = {key: value for key, value in task_result.result.items() if key not in ("invocation", "exception")}
        self._results[machine] = dict(result, **flags)
        if self.get_option("results_file"):
            with open(self.get_option("results_file"), "a", encoding="utf-8") as file:
                file.write(json.dumps({"machine": machine, "result": self._results[machine]}, default=str) + "\n")

    def v2_runner_on_ok(self, result: Any) -> None:
        self._gather(result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._gather(result, failed=True)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._gather(result, unreachable=True)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        if not self._results:
            return
        self._display.banner("FLEET SUMMARY")
        quiet = unseen = 0
        for machine, result in sorted(self._results.items()):
            findings = result.get("findings")
            if findings is None:
                unseen += 1
                self._say(machine, f"NOT SURVEYED: {' '.join(str(result.get('msg', 'no result')).split())}")
            elif findings:
                earlier = f" (and {len(findings) - FINDINGS_SHOWN} earlier)" if len(findings) > FINDINGS_SHOWN else ""
                self._say(machine, "; ".join(findings[-FINDINGS_SHOWN:]) + earlier)
            else:
                quiet += 1
        found = len(self._results) - quiet - unseen
        self._display.display(f"{quiet} quiet, {found} with findings, {unseen} not surveyed")

    def _say(self, machine: str, text: str) -> None:
        self._display.display(printable(f"{machine}: {text}"))
