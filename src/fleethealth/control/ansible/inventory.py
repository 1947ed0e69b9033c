"""The user's Ansible options, and the fleet that they name."""

import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from fleethealth.control.ansible.reader_process import PARSED, ask_reader
from fleethealth.control.ansible.reader_process import ansible_environment as ansible_environment
from fleethealth.control.ansible.stray_variables import modified_at
from fleethealth.control.configuration import Configuration, configure
from fleethealth.core.settings import PUBLIC_SETTINGS
from fleethealth.errors import InputError

# Under a warning Ansible quotes the lines of the file, which can hold passwords.
_QUOTED_SOURCE = re.compile(r"(?m)^(Origin: .*)\n(?:(?!\[[A-Z ]+\]: ).*\n?)*")


@dataclass(frozen=True)
class AnsibleOptions:
    # Passed to Ansible as they are.
    arguments: tuple[str, ...] = ()
    limit: str | None = None
    # Typed once, and given to each Ansible process at its prompt.
    connection_password: str | None = field(default=None, repr=False)
    become_password: str | None = field(default=None, repr=False)
    vault_passwords: dict[str, str] = field(default_factory=dict, repr=False)
    # From --slice: which, of how many.
    part: tuple[int, int] | None = None


@dataclass(frozen=True)
class Access:
    """How Ansible would reach a host."""

    # Why only Ansible can, if so.
    problem: str | None = None
    # The command, less the host. None for the controller itself.
    ssh: list[str] | None = None
    host: str = ""
    password: str | None = field(default=None, repr=False)
    pythons: list[str] = field(default_factory=list)
    sudo: list[str] | None = None
    become_user: str = "root"
    become_password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class SearchPaths:
    """As in `Inventory`."""

    collections_paths: list[str]
    callbacks: list[str]
    callback_paths: list[str]


@dataclass(frozen=True)
class Inventory:
    configuration: Configuration
    # The machines within --limit and --slice.
    selected: list[str]
    # From ansible.cfg. The runner adds to these, and must not replace them.
    collections_paths: list[str]
    callbacks: list[str]
    callback_paths: list[str]
    warnings: str
    # Of the selected machines, where it was asked for.
    access: dict[str, Access] = field(default_factory=dict)
    # Each file and folder that it was read from, and when that had last been changed.
    modified: dict[str, int | None] = field(default_factory=dict, repr=False)
    # Of all that Ansible answered, to tell whether a later reading differs.
    digest: str = field(default="", repr=False)

    def edited_files(self) -> dict[str, int | None]:
        """Those that have changed since, and when. That reaches no role until the inventory is loaded again."""
        return {path: now for path, at in self.modified.items() if (now := modified_at(path)) != at}


def configured_sources() -> list[str]:
    """The inventories that ansible.cfg or ANSIBLE_INVENTORY names."""
    dump = subprocess.run(
        [sys.executable, "-P", "-Wignore", "-m", "ansible", "config", "dump", "--only-changed", "--format=json"],
        stdin=subprocess.DEVNULL,
        env=ansible_environment(),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if dump.returncode:
        raise InputError("Ansible cannot read its configuration; `ansible-config dump` says why")
    named = (each["value"] for each in json.loads(dump.stdout) if each.get("name") == "DEFAULT_HOST_LIST")
    return list(next(named, ()))


def load_inventory(
    options: AnsibleOptions,
    state: str | None = None,
    with_access: bool = False,
    on_parsed: Callable[[SearchPaths], None] | None = None,
) -> Inventory:
    """`on_parsed` is called when Ansible has parsed the sources, and has yet to work out the hosts' variables."""

    def on_line(line: str) -> None:
        if on_parsed and line.startswith(PARSED):
            on_parsed(SearchPaths(**json.loads(line.removeprefix(PARSED))))

    request = {
        "arguments": options.arguments,
        "limit": options.limit,
        "public_settings": list(PUBLIC_SETTINGS),
        "vault_passwords": options.vault_passwords,
        "passwords": [options.connection_password, options.become_password] if with_access else None,
    }
    reader = ask_reader(json.dumps(request), on_line)
    # Never shown, since it can hold passwords. A reader that was killed may have left half of it.
    last_line = reader.stdout if reader.returncode == 0 else ""
    answer = json.loads(last_line or '{"error": "Ansible could not start"}')
    warnings = _QUOTED_SOURCE.sub(r"\1\n", reader.stderr).strip()
    if "error" in answer:
        raise InputError(f"{answer['error']}\n{warnings}".strip())
    warnings = "\n".join(filter(None, [warnings, answer["warning"]]))
    configuration = configure(answer, state)
    selected = [name for name in answer["selected"] if name in configuration.policy.hosts]
    if not selected:
        raise InputError(f"--limit {options.limit} matches no machine of the fleet; check the pattern")
    if options.part:
        # As AWX slices: by name, before the limit, so that every controller agrees.
        number, count = options.part
        selected = list(filter(set(sorted(configuration.policy.hosts)[number - 1 :: count]).__contains__, selected))
        if not selected:
            warnings = f"{warnings}\nslice {number}/{count} has no machine".strip()
    access = {name: Access(**answer["access"][name]) for name in selected if with_access}
    paths = answer["collections_paths"], answer["callbacks"], answer["callback_paths"]
    digest = hashlib.sha256(last_line.encode()).hexdigest()
    return Inventory(configuration, selected, *paths, warnings, access, answer["modified"], digest)
