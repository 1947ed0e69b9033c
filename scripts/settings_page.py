"""Prints docs/settings.md from the settings' own definitions."""

import json

from pydantic import BaseModel

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.setting_readers import OLD_NAMES
from fleethealth import PREFIX
from fleethealth.control.ansible import inventory_checks as limits
from fleethealth.core.settings import SECRET_SETTINGS, FleetSettings, HostSettings

INTRODUCTION = f"""\
# Settings

<!-- Written by `make docs` from src/fleethealth/core/settings. -->

Settings are inventory variables, and there is no other configuration. `fleethealth` and the playbook `remediate` check
them all before touching a machine, and refuse a name that they do not know.

A command is a list, or a line that is split as a shell would split it. No shell runs it: for a pipe, use
`[sh, -c, "..."]`. A list of names can be one line, parted by commas or spaces. Choices are read in any case.

A setting marked * can hold a secret, and fleethealth's messages do not show its value. Tag a password that holds \
`{{{{` or
`{{%` with `!unsafe`. Under `ansible-playbook`, Ansible itself quotes a file that it cannot parse, and a broken template
when it validates a role's arguments; `rolespec_validate: false` stops the latter, and the role still checks each value.

## Which files count

The inventory, the `group_vars` and `host_vars` beside it, and `-e`. The rule is the same for every command and for the
collection's playbooks.

| Where else | What happens |
|---|---|
| `group_vars` or `host_vars` in the working folder, or beside a playbook that imports ours | If they would change a \
setting, nothing is done, and the error names the file. Move them beside the inventory. Their `ansible_*` variables \
are not used, with a warning. Without the Python package, the one-step playbooks cannot check this |
| A file of settings that Ansible passes over, like `all.YML`, or `all.yaml` beside `all.yml` | Refused likewise |
| `vars` on the import of `remediate`, `status` or a decision | Refused if they would change a setting |
| Your own play that uses a role | The role obeys all that Ansible gives the play, and reads each value as the \
controller does. So does `lookup('fleethealth.gpu.setting', NAME)` |

`run` and `watch` hand each role the values that they checked. An edit counts from the next pass, or when
[`watch`](watch.md) reloads. A relative path in a template's `lookup` starts at the working folder under a command, \
and at
the playbook's under Ansible, so write it from `inventory_dir`.

## Limits

Files are UTF-8, and an INI file has no byte-order mark. A file past a limit is refused, with its name and line.

| | At most |
|---|---|
| A file | {limits.MAX_FILE_BYTES >> 20} MiB |
| Nesting of YAML or JSON, through aliases too | {limits.MAX_DEPTH} levels |
| Keys and values that one alias stands for | {limits.MAX_ALIAS_VALUES:,} |
| Keys and values in a file, with its aliases written out | {limits.MAX_FILE_VALUES:,}, as for 10,000 hosts with 400 \
shared variables each |
| Hosts in a range such as `node[1:64]` | {limits.MAX_RANGE_HOSTS:,} |

Under `ansible-playbook`, Ansible reads the inventory before fleethealth can. The limits on nesting and aliases then \
hold for
`group_vars` and `host_vars`.
"""


def table(title: str, model: type[BaseModel]) -> str:
    rows = ["", f"## {title}", "", str(model.__doc__), "", "| Variable | Default | Meaning |", "|---|---|---|"]
    for name, field in model.model_fields.items():
        is_empty = field.default in ((), {}) or isinstance(field.default, BaseModel)
        default = "none" if is_empty else f"`{json.dumps(field.default).replace(chr(34), '')}`"
        default = "unset" if field.default is None else default.replace("|", r"\|")
        meaning = f"{field.description} Also `{PREFIX}{OLD_NAMES[name]}`." if name in OLD_NAMES else field.description
        rows.append(f"| `{PREFIX}{name}`{' *' * (name in SECRET_SETTINGS)} | {default} | {meaning} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(INTRODUCTION + table("Fleet", FleetSettings) + "\n" + table("Host", HostSettings))
