"""Spares Ansible work whose result it throws away or has already, which on a large inventory is most of its work.

Only for the Ansible processes that the controller starts. tests/unit/control/test_shortcuts.py compares the results
with those of an untouched Ansible.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

_MAY_NAME_PLUGIN = re.compile(rb"\bplugin['\"]?\s*:|\A\$ANSIBLE_VAULT")


def _parse_yaml_sources_once() -> None:
    """The plugin `auto` parses a whole file to look for the key `plugin`, and then leaves it to `yaml`."""
    from ansible.plugins.inventory import BaseInventoryPlugin

    verify_file = BaseInventoryPlugin.verify_file

    def verify(plugin: Any, path: str) -> Any:
        if getattr(plugin, "NAME", None) == "auto" and Path(path).is_file():
            with contextlib.suppress(OSError):
                if not _MAY_NAME_PLUGIN.search(Path(path).read_bytes()):
                    return False
        return verify_file(plugin, path)

    BaseInventoryPlugin.verify_file = verify


def _copy_only_cached_files() -> None:
    """The deep copy of a file's content is there to protect the cache."""
    from ansible.parsing.dataloader import DataLoader

    load_from_file = DataLoader.load_from_file

    def load(loader: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("cache") == "none":
            options["unsafe"] = True
        return load_from_file(loader, *arguments, **options)

    DataLoader.load_from_file = load


def _clean_only_facts_that_exist() -> None:
    """Cleaning a host's facts lists the connection plugins on disk, even if it has none."""
    from ansible.vars import manager

    if clean_facts := getattr(manager, "clean_facts", None):
        manager.clean_facts = lambda facts: clean_facts(facts) if facts else {}


def take_shortcuts() -> None:
    _parse_yaml_sources_once()
    _copy_only_cached_files()
    _clean_only_facts_that_exist()


def read_group_vars_once() -> None:
    """Ansible asks its vars plugins about a host's groups again for each host. For an inventory that stays as it is."""
    from ansible.inventory.group import Group
    from ansible.vars import manager

    ask, known = manager.get_vars_from_inventory_sources, {}

    def ask_once(loader: Any, sources: Any, entities: list[Any], stage: str) -> Any:
        if not all(isinstance(entity, Group) for entity in entities):
            return ask(loader, sources, entities, stage)
        key = stage, *(group.name for group in entities)
        if key not in known:
            known[key] = ask(loader, sources, entities, stage)
        return known[key]

    manager.get_vars_from_inventory_sources = ask_once
