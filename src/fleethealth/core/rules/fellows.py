"""Counts the versions that the machines of each model have, without loading them."""

from collections.abc import Mapping

from fleethealth.core.model import Census, Fleet, Machine, Sample

# The count begins afresh this often, and with each new inventory, so machines that have gone drop out of it.
RECOUNT_SECONDS = 86400


def _add(fleet: Fleet, census: Census, step: int) -> None:
    things = fleet.evidence.versions.setdefault(census.model, {})
    for thing, version in census.versions.items():
        counts = things.setdefault(thing, {})
        counts[version] = counts.get(version, 0) + step
        if counts[version] <= 0:
            del counts[version]


def count_versions(fleet: Fleet, machine: Machine, sample: Sample, now: float) -> None:
    evidence, count = fleet.evidence, f"{fleet.inventory_digest[:8]} {now // RECOUNT_SECONDS:.0f}"
    if evidence.versions_count != count:
        evidence.versions, evidence.versions_count = {}, count
    model = str(sample.parts.get("", {}).get("model", ""))
    versions = {thing: str(values["version"]) for thing, values in sample.parts.items() if "version" in values}
    census = Census(count, model, versions)
    if census != machine.census:
        if machine.census and machine.census.count == count:
            _add(fleet, machine.census, -1)
        _add(fleet, census, 1)
        machine.census = census


def versions_of_fellows(fleet: Fleet, machine: Machine) -> Mapping[str, Mapping[str, int]]:
    return fleet.evidence.versions.get(machine.census.model, {}) if machine.census else {}
