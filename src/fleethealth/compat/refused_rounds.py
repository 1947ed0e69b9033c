"""What the playbooks of 0.1.0's collection get as `control.rounds`. They would take an ImportError for no package."""

from fleethealth.compat.release_check import collection_mismatch
from fleethealth.errors import InputError


def _refuse(*_arguments: object) -> None:
    raise InputError(collection_mismatch())


configuration_of = Play = _refuse
