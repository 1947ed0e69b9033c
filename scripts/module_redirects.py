"""Writes meta/runtime.yml, by which Ansible packs a moved module for somebody's module that imports its old path."""

from pathlib import Path

import yaml

from ansible_collections.fleethealth.gpu.plugins.module_utils.compat.aliases import MOVED, RENAMED

FILE = Path(__file__).parents[1] / "meta" / "runtime.yml"


def text() -> str:
    targets = dict(MOVED)
    for old in sorted(MOVED.keys() & RENAMED):
        targets[old], targets[f"compat.old_names.{old}"] = f"compat.old_names.{old}", MOVED[old]
    redirects = {old: {"redirect": f"fleethealth.gpu.{new}"} for old, new in targets.items()}
    runtime = {**yaml.safe_load(FILE.read_text()), "plugin_routing": {"module_utils": redirects}}
    return "---\n# `make docs` writes plugin_routing.\n" + yaml.safe_dump(runtime, sort_keys=False)


if __name__ == "__main__":
    FILE.write_text(text())
