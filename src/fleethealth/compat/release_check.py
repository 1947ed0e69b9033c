"""A copy of the collection from Galaxy outranks the wheel's, and one of another release does not fit this package."""

import importlib
import os

from fleethealth import RELEASE


def collection_mismatch() -> str | None:
    """What is wrong with the copy that this process would import, if anything."""
    folder = next(iter(importlib.import_module("ansible_collections.fleethealth.gpu").__path__))
    try:
        with open(os.path.join(folder, "plugins/plugin_utils/release.txt"), encoding="utf-8") as file:
            release = file.read().strip()
    except FileNotFoundError:
        release = "0.1.0"
    if release == RELEASE:
        return None
    return (
        f"the Python package fleethealth is {RELEASE}, but the collection in {folder} is {release}; "
        "remove that copy, since the package brings its own, or install the same release of both"
    )
