# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A copy of this collection can outrank the one in a wheel of another release, whose code it does not fit."""

from __future__ import annotations

import os
import sys


def package_mismatch() -> str | None:
    """What is wrong with the Python package fleethealth, which this process has imported, if anything."""
    folder = os.path.normpath(os.path.join(__file__, "../../../.."))
    with open(os.path.join(folder, "plugins/plugin_utils/release.txt"), encoding="utf-8") as file:
        release = file.read().strip()
    package_release = getattr(sys.modules["fleethealth"], "RELEASE", "0.1.0")
    if package_release == release:
        return None
    return (
        f"the Python package fleethealth is {package_release}, but the collection in {folder} is {release}; "
        "remove that copy, since the package brings its own, or install the same release of both"
    )


def stop_unchecked_command() -> None:
    """The command of 0.1.0 makes no check of its own."""
    if "fleethealth.cli.main" in sys.modules and not hasattr(sys.modules["fleethealth"], "RELEASE"):
        sys.stderr.write(f"fleethealth: {package_mismatch()}\n")
        raise SystemExit(2)
