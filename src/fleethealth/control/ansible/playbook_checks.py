"""Holds our playbooks to the commands' rules for where settings come from. It runs in an Ansible worker."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from fleethealth import PREFIX
from fleethealth.control.ansible.inventory_checks import check_yaml_limits
from fleethealth.control.ansible.stray_variables import (
    StrayVariables,
    check_none_is_passed_over,
    inventory_folders,
    stable_differences,
    variable_files,
)
from fleethealth.control.ansible.variables import collect, plain
from fleethealth.errors import InputError


def check_variable_files(task_vars: Mapping[str, Any], loader: Any, folders: Iterable[str]) -> list[str]:
    """Holds a playbook to the commands' limits, and to their rule for stray files in `folders`. Returns warnings."""
    sources, groups = plain(task_vars["ansible_inventory_sources"]), task_vars["groups"]
    for folder in inventory_folders(sources):
        check_none_is_passed_over(loader, folder, groups)
        for file in variable_files(loader, folder, groups):
            check_yaml_limits(plain(file), plain(loader.get_text_file_contents(file)))

    def settings_beside(folder: str) -> Any:
        loader.set_basedir(folder)
        try:
            return collect(task_vars["hostvars"], groups["all"])["settings"]
        finally:
            loader.set_basedir(ours)

    ours, warnings = loader.get_basedir(), []
    for folder in dict.fromkeys(map(os.path.realpath, folders)):
        strays = StrayVariables(loader, folder, sources, groups)
        strays.check(partial(settings_beside, ours), partial(settings_beside, folder))
        warnings.append(strays.warning())
    return list(filter(None, warnings))


def check_play_variables(task_vars: Mapping[str, Any], names: Collection[str], template: Callable[[Any], Any]) -> None:
    """The roles would see the play's variables, `names`, and the controller sees only the hosts' own."""
    host = task_vars["inventory_hostname"]
    changed = [name for name in names if name.startswith(PREFIX)]

    def count() -> Any:
        return collect(task_vars["hostvars"], [host])["settings"]

    if names and not changed:  # a setting's template may use one
        counted = count()
        in_play = {name: plain(template(task_vars[PREFIX + name])) for name in counted[host]}
        changed = stable_differences(counted, {host: in_play}, count)
    if changed:
        raise InputError(
            f"the playbook's own vars would change {', '.join(changed)}, where the controller cannot see them, "
            "so nothing was done; move them to the inventory, or give them with -e"
        )
