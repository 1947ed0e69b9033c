"""How Ansible would reach each host, as its own configuration says. Only the inventory's reader calls this."""

import functools
import shlex
from collections.abc import Mapping
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.variable_values import failure_of, plain

_SSH = ("ssh", "ansible.builtin.ssh")
_LOCAL = ("local", "ansible.builtin.local")
_SUDO = ("sudo", "ansible.builtin.sudo")

_words = functools.cache(shlex.split)


@functools.cache
def _configured(name: str) -> Any:
    from ansible import constants

    return plain(constants.config.get_config_value(name))


class _Plugin:
    """A plugin's options. Each is worked out once for the hosts that agree on its variables."""

    def __init__(self, kind: str, name: str, keywords: Mapping[str, Any]) -> None:
        from ansible import constants

        self._config, self._plugin = constants.config, {"plugin_type": kind, "plugin_name": name}
        self._keywords = {key: value for key, value in keywords.items() if value is not None}
        definitions = self._config.get_configuration_definitions(kind, name)
        self._variables = {
            option: [each["name"] for each in definition.get("vars") or ()]
            for option, definition in definitions.items()
        }
        self._names = list(dict.fromkeys(name for names in self._variables.values() for name in names))
        self._known: dict[tuple[str, str], Any] = {}

    def options(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: plain(variables[name]) for name in self._names if name in variables}
        found = {}
        for option, names in self._variables.items():
            own = {name: given[name] for name in names if name in given}
            key = option, repr(own)
            if key not in self._known:
                value = self._config.get_config_value(option, keys=self._keywords, variables=own, **self._plugin)
                self._known[key] = plain(value)
            found[option] = self._known[key]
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
        *_words(ssh["ssh_args"] or ""),
        *(f"-o{name}={value}" for name, value in own.items() if value),
        *_words(ssh["ssh_common_args"] or ""),
        *_words(ssh["ssh_extra_args"] or ""),
    ]


def _access(variables: Mapping[str, Any], flags: Mapping[str, Any], plugins: Mapping[str, _Plugin]) -> dict[str, Any]:
    from ansible.module_utils.parsing.convert_bool import boolean

    def setting(name: str) -> Any:
        return plain(variables.get(f"ansible_{name}", flags.get(name)))

    ssh = plugins["ssh"].options(variables)
    if setting("connection") not in (*_SSH, *_LOCAL):
        return {"problem": f"its connection is {setting('connection')}, not ssh"}
    if ssh.get("private_key"):
        return {"problem": "its key is in ansible_private_key, which only Ansible loads"}
    python = setting("python_interpreter") or _configured("INTERPRETER_PYTHON")
    pythons = _configured("INTERPRETER_PYTHON_FALLBACK") if python.startswith("auto") else [python]
    access = {"pythons": pythons}
    if setting("connection") in _SSH:
        access |= {"ssh": _ssh_command(ssh), "host": ssh["host"], "password": ssh["password"] or flags["password"]}
    if boolean(setting("become") or False):
        if setting("become_method") not in _SUDO:
            return {"problem": f"it becomes root by {setting('become_method')}, not sudo"}
        sudo = plugins["sudo"].options(variables)
        access |= {
            "sudo": [*_words(sudo["become_exe"]), *_words(sudo["become_flags"] or "")],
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
    plugins = {
        "ssh": _Plugin("connection", "ssh", {key: flags[key] for key in ("remote_user", "timeout")}),
        "sudo": _Plugin("become", "sudo", {"become_user": flags["become_user"]}),
    }
    found = {}
    for host in hosts:
        try:
            found[host] = _access(hostvars[host], flags, plugins)
        except Exception as error:  # Ansible's errors for templates and vaults have no public common class
            failure = failure_of(error, is_secret=True)
            found[host] = {"problem": f"its connection variables cannot be worked out: {failure}"}
    return found
