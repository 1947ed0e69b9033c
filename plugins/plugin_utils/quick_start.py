# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Shortens a module's start on the machine, which is most of what a quiet survey costs."""

from __future__ import annotations

import dataclasses
from typing import Any

_MAIN = b'\nif __name__ == "__main__":\n'
# Ansible sends a module as a zip of sources, and zipimport compiles each twice: the first time only for its file name.
_PRELUDE = b"""
import functools, gc, zipimport
gc.set_threshold(50000)
if hasattr(zipimport, "_compile_source"):
    zipimport._compile_source = functools.lru_cache(16)(zipimport._compile_source)
"""


def with_quick_start(built: Any) -> Any:
    """`built` is what Ansible has made of a module. One of another shape is left as it is."""
    before, main, after = getattr(built, "b_module_data", b"").partition(_MAIN)
    return dataclasses.replace(built, b_module_data=before + _PRELUDE + main + after) if main else built
