"""How Ansible would reach each host, as its own configuration says. Only the inventory's reader calls this."""

import shlex
from collections.abc import Mapping
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.variable_values import failure_of, plain

_SSH = ("ssh", "ansible.builtin.ssh")
_LOCAL = ("local", "ansible.builtin.local")
_SUDO = ("sudo", "ansible.builtin.sudo")


def _options(kind: str, plugin: str, variables: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    from ansible import constants

    config = constants.config
    given = {name: plain(variables[name]) for name in config.get_plugin_vars(kind, plugin) if name in variables}
    keys = {name: value for name, value in keywords.items() if value is not None}
    found: dict[str, Any] = plain(config.get_plugin_options(kind, plugin, keys=keys, variables=given))
    return found


def _ssh_command(ssh: Mapping[str, Any]) -> list[str]:
    """In Ansible's order, since ssh keeps the first value of each option."""
    own = {
        "StrictHostKeyChecking": None if ssh["host_key_checking"] else "no",
        "Port": ssh["port"],
        "IdentityFile": ssh["private_key_file"] and f'"{ssh["private_key_file"]}"',
        "User": ssh["remote_user"] and f'"{ssh["remote_user"]}"',
        "ConnectTimeout": ssh["timeout"],
    }
    return [
        ssh["ssh_executable"],
        *shlex.split(ssh["ssh_args"] or ""),
        *(f"-o{name}={value}" for name, value in own.items() if value),
        *shlex.split(ssh["ssh_common_args"] or ""),
        *shlex.split(ssh["ssh_extra_args"] or ""),
    ]


def _access(variables: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    from ansible import constants
    from ansible.module_utils.parsing.convert_bool import boolean

    def setting(name: str) -> Any:
        return plain(variables.get(f"ansible_{name}", flags.get(name)))

    ssh = _options("connection", "ssh", variables, {key: flags[key] for key in ("remote_user", "timeout")})
    if setting("connection") not in (*_SSH, *_LOCAL):
        return {"problem": f"its connection is {setting('connection')}, not ssh"}
    if ssh.get("private_key"):
        return {"problem": "its key is in ansible_private_key, which only Ansible loads"}
    python = setting("python_interpreter") or constants.config.get_config_value("INTERPRETER_PYTHON")
    pythons = (
        constants.config.get_config_value("INTERPRETER_PYTHON_FALLBACK") if python.startswith("auto") else [python]
    )
    access = {"pythons": plain(pythons)}
    if setting("connection") in _SSH:
        access |= {"ssh": _ssh_command(ssh), "host": ssh["host"], "password": ssh["password"] or flags["password"]}
    if boolean(setting("become") or False):
        if setting("become_method") not in _SUDO:
            return {"problem": f"it becomes root by {setting('become_method')}, not sudo"}
        sudo = _options("become", "sudo", variables, {"become_user": flags["become_user"]})
        access |= {
            "sudo": [*shlex.split(sudo["become_exe"]), *shlex.split(sudo["become_flags"] or "")],
            "become_user": sudo["become_user"] or "root",
            "become_password": sudo["become_pass"] or flags["become_password"],
        }
    return access


def collect_access(hostvars: Mapping[str, Any], hosts: list[str], flags: Mapping[str, Any]) -> dict[str, Any]:
    """`flags` are the command line's options, with its `password` and `become_password`."""
    from ansible.plugins.loader import become_loader, connection_loader

    # Loading a plugin is what makes its options known.
    connection_loader.get("ssh", class_only=True)
    become_loader.get("sudo", class_only=True)
    found = {}
    for host in hosts:
        try:
            found[host] = _access(hostvars[host], flags)
        except Exception as error:  # Ansible's errors for templates and vaults have no public common class
            failure = failure_of(error, is_secret=True)
            found[host] = {"problem": f"its connection variables cannot be worked out: {failure}"}
    return found
