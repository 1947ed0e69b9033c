"""Resolves the inventory with Ansible's Python API. `ansible-inventory` would leave templates raw.

It runs as a process of its own, because importing Ansible takes over the import system, the locale and the terminal.
The request comes as JSON on standard input, and the answer goes to standard output.
"""

import gc
import importlib
import json
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from fleethealth.control.ansible.access import collect_access
from fleethealth.control.ansible.inventory_checks import Refusal
from fleethealth.control.ansible.reader_process import PARSED
from fleethealth.control.ansible.shortcuts import read_group_vars_once, take_shortcuts
from fleethealth.control.ansible.stray_variables import (
    VARS_FOLDERS,
    StrayVariables,
    check_none_is_passed_over,
    inventory_folders,
    modified_at,
)
from fleethealth.control.ansible.variables import collect, plain
from fleethealth.errors import InputError


def _resolve(request: dict[str, Any], answers: TextIO) -> dict[str, Any]:
    from ansible import constants, context
    from ansible.cli.playbook import PlaybookCLI
    from ansible.parsing.vault import VaultSecret, VaultSecretsContext
    from ansible.plugins.loader import init_plugin_loader
    from ansible.vars.hostvars import HostVars
    from ansible.vars.manager import VariableManager

    from fleethealth.control.ansible.host_variables import HostVariables
    from fleethealth.control.ansible.inventory_files import CheckingLoader

    cli = PlaybookCLI(["ansible-playbook", *request["arguments"], "unused.yml"])
    cli.parse()
    init_plugin_loader()
    take_shortcuts()
    read_group_vars_once()
    options, loader = context.CLIARGS, CheckingLoader()
    stored = [name for name in (*constants.DEFAULT_VAULT_IDENTITY_LIST, *options["vault_ids"]) if not _is_prompt(name)]
    secrets = cli.setup_vault_secrets(
        loader, stored, list(options["vault_password_files"]), auto_prompt=False, initialize_context=False
    )
    secrets += [(name, VaultSecret(password.encode())) for name, password in request["vault_passwords"].items()]
    loader.set_vault_secrets(secrets)
    VaultSecretsContext.initialize(VaultSecretsContext(secrets))

    inventory = loader.read_inventory(options["inventory"])
    paths = {
        "collections_paths": list(constants.COLLECTIONS_PATHS),
        "callbacks": list(constants.CALLBACKS_ENABLED or ()),
        "callback_paths": list(constants.DEFAULT_CALLBACK_PLUGIN_PATH),
    }
    print(PARSED + json.dumps(paths), file=answers, flush=True)
    manager = VariableManager(loader, inventory, cli.version_info(gitinfo=False))
    hostvars = HostVariables(HostVars(inventory, manager, loader), loader)
    hosts = [host.name for host in inventory.get_hosts("all")]

    def collected(with_working_folder: bool) -> dict[str, Any]:
        manager.safe_basedir = with_working_folder  # Ansible's own switch for the group_vars and host_vars there
        try:
            return collect(hostvars, hosts, request["public_settings"])
        finally:
            manager.safe_basedir = False

    for folder in inventory_folders(options["inventory"]):
        check_none_is_passed_over(loader, folder, inventory.get_groups_dict())
    strays = StrayVariables(loader, os.getcwd(), options["inventory"], inventory.get_groups_dict())
    strays.check(lambda: collected(False)["settings"], lambda: collected(True)["settings"])
    answer = {**collected(False), "warning": strays.warning()}
    answer["modified"] = loader.modified | loader.sources_modified | _folders_modified(options["inventory"])
    inventory.subset(request["limit"])
    answer["selected"] = [host.name for host in inventory.get_hosts("all")]
    if request["passwords"]:
        files = options["connection_password_file"], options["become_password_file"]
        password, become_password = (
            typed or (file and plain(cli.get_password_from_file(file)))
            for typed, file in zip(request["passwords"], files, strict=True)
        )
        flags = {**options, "password": password, "become_password": become_password}
        answer["access"] = collect_access(hostvars, answer["selected"], flags)
    return answer | paths


def _folders_modified(sources: Iterable[str]) -> dict[str, int | None]:
    """A file that is added changes its folder."""
    tops = [os.path.join(folder, kind) for folder in inventory_folders(sources) for kind in VARS_FOLDERS]
    return {folder: modified_at(folder) for top in tops for folder in (top, *(each for each, *_ in os.walk(top)))}


def _is_prompt(vault_id: str) -> bool:
    return vault_id.rpartition("@")[2] == "prompt"


def main() -> None:
    gc.set_threshold(2_000_000)  # it is short-lived, and collecting takes a fifth of its time
    # Whatever Ansible or an inventory plugin prints is a warning.
    answers = open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115
    os.dup2(2, 1)
    # Our imports found the collections as Python does. Ansible must find them its own way, or it misses the user's.
    for name in [name for name in sys.modules if name.partition(".")[0] == "ansible_collections"]:
        del sys.modules[name]
    try:
        importlib.import_module("ansible.cli.playbook")  # first, since the request may be some time in coming
        answer = _resolve(json.load(sys.stdin), answers)
    except (InputError, Refusal) as error:
        answer = {"error": str(error)}
    except Exception as error:  # whatever Ansible or an inventory plugin raises is about the user's files
        first_line = str(error).partition("\n")[0]  # the rest can quote the files
        answer = {"error": f"the inventory cannot be read: {first_line}"}
    gc.freeze()  # or all of it is walked once more on the way out
    with answers:
        answers.write(json.dumps(answer))  # `dump` would not use the encoder in C


if __name__ == "__main__":
    main()
