"""Saving checkpoints, damaging them, and the library as it was released."""

import importlib.util
import sys

from fleethealth.checkpoints import Reader
from support.releases import RELEASES, extract


def put(writer, step, text=None):
    with writer.writing(step) as file:
        file.write((text or f"step {step}").encode())


def steps_in(store):
    return [each.step for each in Reader(store, "job").checkpoints()]


def steps_with_parts(store):
    """One for each part that is stored, whether or not the index names it."""
    return sorted(int(name.split("-")[1]) for name in Reader(store, "job")._backend.parts())


def index_files(store):
    """Oldest first."""
    return sorted((store / "job/index").glob("[0-9]*"), key=lambda path: int(path.name))


def damage_newest_index(store, offset=30):
    body = bytearray(index_files(store)[-1].read_bytes())
    body[offset] ^= 1
    index_files(store)[-1].write_bytes(body)


def released_library(folder):
    """The package of 0.1.0, from git, under a name of its own."""
    package = "src/fleethealth/checkpoints"
    extract(RELEASES[0], folder, package)
    spec = importlib.util.spec_from_file_location("checkpoints_0_1_0", folder / package / "__init__.py")
    library = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    return library
