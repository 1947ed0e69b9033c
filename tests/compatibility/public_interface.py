"""Prints, as JSON, the public interface of whichever fleethealth Python finds.

With no argument it finds the names by itself. Given the file of an earlier description, it asks for the names in that
one, by importing them as a program would, so a name that lives on as an alias counts.

A description maps each name to its arguments, and each argument to `required`, `position` and `choices`.
"""

import ast
import contextlib
import functools
import importlib
import inspect
import json
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import click

COLLECTION = "ansible_collections.fleethealth.gpu"
# Scripts, which run when they are imported.
SCRIPTS = (".__main__", ".migrations.env")


def folder_of(package):
    return Path(next(iter(importlib.import_module(package).__path__)))


def is_public(name):
    return not name.startswith("_")


def defined_names(statements):
    """Not those that are only imported."""
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = (each for target in getattr(node, "targets", None) or [node.target] for each in ast.walk(target))
            yield from (each.id for each in stored if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        elif isinstance(node, ast.Try):
            yield from defined_names(node.body)


def find_python_names():
    for package in ("fleethealth", f"{COLLECTION}.plugins"):
        for file in sorted(folder_of(package).rglob("*.py")):
            parts = file.relative_to(folder_of(package)).with_suffix("").parts
            module = ".".join((package, *parts)).removesuffix(".__init__")
            if not module.endswith(SCRIPTS):
                exported = getattr(importlib.import_module(module), "__all__", ())
                names = {*defined_names(ast.parse(file.read_text()).body), *exported}
                yield from (module, *(f"{module}:{name}" for name in sorted(names) if is_public(name)))


@functools.cache
def own_members(kind):
    """Those of one of the project's classes, with what its methods set on `self`."""
    if not kind.__module__.startswith(("fleethealth", COLLECTION)):
        return set()
    names = {*vars(kind), *inspect.get_annotations(kind)}
    with contextlib.suppress(OSError):  # a class that a call has made has no source
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
        stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        names |= {node.attr for node in stores if getattr(node.value, "id", None) == "self"}
    return {name for name in names if is_public(name) or name in ("__call__", "__enter__", "__iter__", "__len__")}


def parameters(value):
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return {}
    described = {}
    for position, each in enumerate(found):
        if stars := {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind):
            described[stars] = {}
        else:
            # A caller cannot name a positional-only argument.
            name = f"#{position}" if each.kind is each.POSITIONAL_ONLY else each.name
            place = {} if each.kind is each.KEYWORD_ONLY else {"position": position}
            described[name] = {"required": each.default is each.empty, **place}
    # A pydantic model takes each of a field's aliases, and its signature shows one.
    for name, field in getattr(value, "__pydantic_fields__", {}).items():
        described |= dict.fromkeys(getattr(field.validation_alias, "choices", ()), described[name])
    return described


def python_interface(names):
    for name in names:
        module, _, attribute = name.partition(":")
        try:
            value = importlib.import_module(module)
            value = getattr(value, attribute) if attribute else value
        except (ImportError, AttributeError):
            continue
        yield f"python {name}", parameters(value)
        if inspect.isclass(value):
            for member in set().union(*map(own_members, value.__mro__)):
                yield f"member {name}.{member}", parameters(getattr(value, member, None))


def command_interface(command, name):
    flags = {}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        details = {"required": each.required, "choices": list(map(str, getattr(each.type, "choices", ())))}
        if each in arguments:
            flags[f"argument {arguments.index(each) + 1}"] = details
        else:
            value = "" if each.is_flag or each.count else " VALUE"
            flags |= {flag + value: details for flag in (*each.opts, *each.secondary_opts)}
            flags |= {f"{flag} again": {} for flag in each.opts if each.multiple}
            flags |= {f"${each.envvar}": {}} if each.envvar else {}
    yield f"command {name}", flags
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from command_interface(command.get_command(context, word), f"{name} {word}")


def settings_interface():
    from fleethealth.core.settings import FleetSettings, HostSettings

    def choices(node, definitions):
        node = definitions.get(node.get("$ref", "").rpartition("/")[2], node)
        inner = [*node.get("anyOf", ()), *filter(None, [node.get("items")])]
        return [*node.get("enum", ()), *(choice for each in inner for choice in choices(each, definitions))]

    settings = {}
    for model in (FleetSettings, HostSettings):
        schema = model.model_json_schema(by_alias=False)
        for name, field in model.model_fields.items():
            allowed = choices(schema["properties"][name], schema.get("$defs", {}))
            for spelling in getattr(field.validation_alias, "choices", [field.validation_alias or name]):
                settings[f"fleethealth_{spelling}"] = {"required": field.is_required(), "choices": allowed}
    yield "settings", settings


def options(specification):
    described = {}
    for name, option in specification.items():
        details = {"required": option.get("required", False), "choices": list(option.get("choices", ()))}
        described |= dict.fromkeys((name, *option.get("aliases", ())), details)
    return described


def accepted_options(name):
    """What the module's code gives Ansible, which its documentation may not match."""
    module = importlib.import_module(f"{COLLECTION}.plugins.modules.{name}")
    made = mock.patch("ansible.module_utils.basic.AnsibleModule.__init__", side_effect=StopIteration)
    with made as constructor, contextlib.suppress(StopIteration):
        getattr(module, "main", lambda: None)()
    return options(constructor.call_args.kwargs["argument_spec"]) if constructor.called else {}


def find_ansible_names():
    collection = folder_of(COLLECTION)
    for kind, folder in (("module", "modules"), ("callback", "callback"), ("filter", "filter")):
        yield from (f"{kind} {file.stem}" for file in collection.glob(f"plugins/{folder}/[!_]*.py"))
    yield from (f"role {folder.name}" for folder in collection.glob("roles/*"))


def ansible_interface(names):
    for kind in ("module", "callback", "filter", "role"):
        wanted = [f"fleethealth.gpu.{name.split()[1]}" for name in names if name.split()[0] == kind]
        argv = [Path(sys.executable).with_name("ansible-doc"), "--json", "-t", kind, *wanted]
        found = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
        for full_name, page in json.loads(found).items():
            name = full_name.rpartition(".")[2]
            if kind == "role":
                entry_points = page["entry_points"].items()
                yield f"role {name}", {entry_point: {} for entry_point, _ in entry_points}
                yield from (
                    (f"options of role {name} {key}", options(each.get("options", {}))) for key, each in entry_points
                )
            else:
                yield f"{kind} {name}", options(page["doc"].get("options") or {})
            if kind == "module":
                yield f"code of module {name}", accepted_options(name)
                yield f"result of module {name}", {key: {} for key in page["return"] or ()}
    yield from ((f"playbook {file.stem}", {}) for file in folder_of(COLLECTION).glob("playbooks/*.yml"))


def describe(earlier=None):
    from fleethealth.cli.main import main

    python_names = [name.split()[1] for name in earlier if name.startswith("python ")] if earlier else None
    return {
        **dict(python_interface(python_names or list(find_python_names()))),
        **dict(command_interface(main, "fleethealth")),
        **dict(settings_interface()),
        **dict(ansible_interface(earlier or list(find_ansible_names()))),
    }


def breaks(earlier, present):
    """What a program that was written against the earlier interface can no longer do."""
    for name, arguments in earlier.items():
        if name not in present:
            yield f"{name} is gone"
            continue
        for argument, then in arguments.items():
            now = present[name].get(argument)
            if now is None:
                yield f"{name} has lost {argument}"
                continue
            if "position" in then and now.get("position") != then["position"]:
                yield f"{name} has moved {argument}"
            if now.get("choices"):
                lost = [each for each in then.get("choices") or ["other values"] if each not in now["choices"]]
                yield from (f"{name} refuses {choice} for {argument}" for choice in lost)
        for argument, now in present[name].items():
            if now.get("required") and not arguments.get(argument, {}).get("required"):
                yield f"{name} requires {argument}"


if __name__ == "__main__":
    print(json.dumps(describe(json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else None)))
