"""Which group_vars and host_vars count: those beside an inventory, and no others.

Ansible also reads those beside whichever playbook is running, and ours are inside the collection. So the ones in the
working folder, or beside a playbook that imports ours, look as if they count. They are never dropped in silence.
"""

import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from fleethealth import PREFIX
from fleethealth.errors import InputError

VARS_FOLDERS = ("group_vars", "host_vars")
_SETTING_LINE = re.compile(rf"(?m)^[^#\n]*{PREFIX}".encode())
_RULE = "only the group_vars and host_vars beside the inventory count"

# Each host's settings, without their prefix.
Settings = Mapping[str, Mapping[str, Any]]


def inventory_folders(sources: Iterable[str]) -> set[str]:
    existing = filter(os.path.exists, sources)
    return {os.path.realpath(path if os.path.isdir(path) else os.path.dirname(path)) for path in existing}


def modified_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def variable_files(loader: Any, folder: str, groups: Mapping[str, Collection[str]]) -> list[str]:
    """The files in `folder` that Ansible would read for these groups, and for the hosts of the group `all`."""
    return [
        file
        for kind, names in zip(VARS_FOLDERS, (groups, groups["all"]), strict=True)
        if os.path.isdir(os.path.join(folder, kind))
        for name in names
        for file in loader.find_vars_files(os.path.join(folder, kind), name)
    ]


def check_none_is_passed_over(loader: Any, folder: str, groups: Mapping[str, Collection[str]]) -> None:
    """Ansible reads one of `all/`, `all.yml` and `all.yaml`, and none of `All.yml`, `all.YML` and `all.yml.txt`."""
    read = set(variable_files(loader, folder, groups))
    for kind, names in zip(VARS_FOLDERS, (groups, groups["all"]), strict=True):
        exact = {name.lower(): name for name in names}
        for file in sorted(Path(folder, kind).glob("*")):
            name = exact.get(re.sub(r"(\.ya?ml|\.json)?(\.txt)?$", "", file.name.lower()))
            if name and str(file) not in read and file.is_file() and _SETTING_LINE.search(file.read_bytes()):
                raise InputError(
                    f"Ansible does not read {file}, so its settings would be lost; "
                    f"keep them in the one file or folder of {name}, named {name}.yml or {name}"
                )


def differences(counted: Settings, other: Settings) -> list[str]:
    unset = object()
    return sorted(
        {
            PREFIX + name
            for host, given in other.items()
            for name in {*given, *counted[host]}
            if given.get(name, unset) != counted[host].get(name, unset)
        }
    )


def stable_differences(
    counted: Settings, other: Settings, count_again: Callable[[], Settings], named: Collection[str] = ()
) -> list[str]:
    """A setting that differs at each reading, such as a new token, is left out unless it is one of `named`."""
    changed = differences(counted, other)
    changes_anyway = set(differences(counted, count_again()) if changed else ()).difference(named)
    return [name for name in changed if name not in changes_anyway]


class StrayVariables:
    """The variable files of a folder that is not an inventory's."""

    def __init__(self, loader: Any, folder: str, sources: Iterable[str], groups: Mapping[str, Collection[str]]) -> None:
        is_an_inventory = os.path.realpath(folder) in inventory_folders(sources)
        self._variables: dict[str, Collection[str]] = {}
        for file in () if is_an_inventory else variable_files(loader, folder, groups):
            try:
                loaded = loader.load_from_file(file, unsafe=True, trusted_as_template=True)
            except Exception:  # Ansible's errors for files and vaults have no public common class
                fix = "correct it, give its vault password, or run from another folder"
                raise InputError(f"{file} cannot be read, to see whether it holds settings; {fix}") from None
            self._variables[file] = list(map(str, loaded)) if isinstance(loaded, Mapping) else []

    def _files_with(self, names: Collection[str]) -> str:
        files = [file for file, own in self._variables.items() if not set(names).isdisjoint(own)] or [*self._variables]
        return files[0] + (f" and {len(files) - 1} more" if len(files) > 1 else "")

    def check(self, without: Callable[[], Settings], including: Callable[[], Settings]) -> None:
        """Refuses files that would change a setting, directly or through a template."""
        if not self._variables:
            return
        try:
            counted = without()
        except InputError as error:
            including()  # raises if they are not the cause
            raise InputError(f"{error}; {_RULE}, so move there what it needs from {self._files_with(())}") from None
        changed = stable_differences(counted, including(), without, {*itertools.chain(*self._variables.values())})
        if changed:
            raise InputError(
                f"{self._files_with(changed)} would change {', '.join(changed)}, but {_RULE}, so nothing was done; "
                "move the variables there, or run from another folder"
            )

    def warning(self) -> str | None:
        """Connection variables there never reached our playbooks, so they stop nothing."""
        names = sorted({name for own in self._variables.values() for name in own if name.startswith("ansible_")})
        return f"{', '.join(names)} in {self._files_with(names)} will not be used: {_RULE}" if names else None
