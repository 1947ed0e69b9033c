"""Checks of the text of an inventory's files. Each message names the file and line, and quotes no value."""

import ast
import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from fleethealth import PREFIX
from fleethealth.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
MAX_DEPTH = 50
# Keys, scalars, lists and mappings, with every alias written out.
MAX_ALIAS_VALUES = 500_000
MAX_FILE_VALUES = 10_000_000
MAX_RANGE_HOSTS = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HOST_RANGE = re.compile(r"\[(\d{0,30}):(\d{1,30})(?::([1-9]\d{0,30}))?\]")
_INI_SECTION = re.compile(r"\[[^\]]+?(:vars)?\]")
_SECTIONS = ("hosts", "vars", "children")


class Refusal(BaseException):
    """Carries a mistake out through Ansible. No Exception, which Ansible would catch, to try another format."""


def mistake_at(path: str, line: int, problem: str) -> InputError:
    return InputError(f"the inventory cannot be read: {path}, line {line}: {problem}")


def check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"the inventory cannot be read: {path} is over {MAX_FILE_BYTES >> 20} MiB; split it")


def check_is_text(path: str, text: str) -> None:
    if (position := text.find("\0")) >= 0:
        problem = "it is not UTF-8 (UTF-16, or no text at all); save it as UTF-8"
        raise mistake_at(path, text.count("\n", 0, position) + 1, problem)


@dataclass
class _Extent:
    """Of a YAML node, with its aliases written out."""

    anchor: str | None
    values: int = 1
    depth: int = 0


def check_yaml_limits(path: str, text: str) -> None:
    """By the parser's events, so nothing is built. Mistakes of syntax are left to whoever loads the text."""
    anchored: dict[str | None, _Extent] = {}
    unfinished, total = [_Extent(None)], 0
    with contextlib.suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(text, _LOADER):
            line, node = event.start_mark.line + 1 if event.start_mark else 1, None
            if isinstance(event, yaml.ScalarEvent):
                node = anchored[event.anchor] = _Extent(event.anchor)
                total += 1
            elif isinstance(event, yaml.CollectionStartEvent):
                unfinished.append(_Extent(event.anchor, depth=1))
                total += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                node = unfinished.pop()
                anchored[node.anchor] = node
            elif isinstance(event, yaml.AliasEvent):
                if any(outer.anchor == event.anchor for outer in unfinished):
                    raise mistake_at(path, line, "this alias is inside its own anchor; remove it")
                node = anchored.get(event.anchor, _Extent(None))
                total += node.values
                if node.values > MAX_ALIAS_VALUES:
                    problem = f"this alias stands for more than {MAX_ALIAS_VALUES:,} values; nest fewer aliases"
                    raise mistake_at(path, line, problem)
            if node:
                unfinished[-1].values += node.values
                unfinished[-1].depth = max(unfinished[-1].depth, node.depth + 1)
            if len(unfinished) - 1 + (node.depth if node else 0) > MAX_DEPTH:
                raise mistake_at(path, line, f"it is nested more than {MAX_DEPTH} deep; flatten it")
            if total > MAX_FILE_VALUES:
                problem = f"with its aliases it holds more than {MAX_FILE_VALUES:,} values; share them in group_vars"
                raise mistake_at(path, line, problem)


def yaml_mistake(path: str, text: str, error: BaseException | None) -> InputError:
    """`error` is what the YAML library raised."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        # A password that begins with ! or * is taken for a tag or an alias, and quoted.
        problem = re.sub(r"\b(tag|alias|anchor) ['\"].*", r"\1", str(error.problem))
        if error.context and error.context_mark and error.context_mark.line != error.problem_mark.line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        fix = "indent with spaces, and quote a value that holds ': ' or begins with a sign such as { ! * or @"
        for number, line in enumerate(text.split("\n")[: error.problem_mark.line + 1], 1):
            if re.match(r"[\w -]*:?\N{NO-BREAK SPACE}", line):
                return mistake_at(path, number, "YAML takes a no-break space for a message; type an ordinary one")
        return mistake_at(path, error.problem_mark.line + 1, f"{problem}; {fix}")
    for number, line in enumerate(text.split("\n"), 1):
        if re.search("[\ud800-\udfff]", line):
            return mistake_at(path, number, "it is not UTF-8; save it as UTF-8")
        if character := yaml.reader.Reader.NON_PRINTABLE.search(line):
            return mistake_at(path, number, f"YAML does not allow the character {character[0]!a}; remove it")
    return InputError(f"the inventory cannot be read: {path} has a date or number that is not valid; put it in quotes")


def _host_problem(pattern: str) -> str | None:
    if pattern.startswith(PREFIX) and "=" in pattern:
        return "a setting stands among the hosts; move it to the group's vars"
    if hidden := next((character for character in pattern if not character.isprintable()), None):
        return f"a host's name has the invisible character {hidden!a}; remove it"
    sizes = ((int(last) - int(first or 0)) // int(step or 1) + 1 for first, last, step in _HOST_RANGE.findall(pattern))
    if math.prod(max(size, 1) for size in sizes) > MAX_RANGE_HOSTS:
        return f"this range is more than {MAX_RANGE_HOSTS:,} hosts; correct it"
    return None


def _entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    """Those that a merge key brings are checked where their anchor is."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode) and key.value != "<<"]


def _may_be_mapping(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) or node.tag.endswith(":null")


def _aliased(root: yaml.Node | None) -> set[yaml.Node]:
    """The nodes that an alias stands for."""
    seen: set[yaml.Node] = set()
    aliased, unvisited = set(), [root] if root else []
    while unvisited:
        if (node := unvisited.pop()) in seen:
            aliased.add(node)
        elif not isinstance(node, yaml.ScalarNode):
            unvisited += [pair[1] for pair in node.value] if isinstance(node, yaml.MappingNode) else node.value
        seen.add(node)
    return aliased


def _group_problems(groups: yaml.Node | None, aliased: set[yaml.Node]) -> Iterator[tuple[yaml.Node, str]]:
    """Settings that stand somewhere only to be named by an alias are not lost."""
    for name, group in _entries(groups):
        if name.value.startswith(PREFIX) and not _may_be_mapping(group):
            yield name, f"Ansible would skip {name.value} here; move it under a group's `vars`"
        for key, section in _entries(group):
            if key.value not in _SECTIONS:
                names = [each.value for each, value in [(key, section), *_entries(section)] if value not in aliased]
                if aliased.isdisjoint([group, section]) and any(each.startswith(PREFIX) for each in names):
                    yield key, "Ansible would skip the settings here; move them under `vars`, or a host under `hosts`"
            elif isinstance(section, yaml.SequenceNode):
                yield key, f"`{key.value}` is a list; write each entry as `name:`, with no dash"
            elif key.value == "children":
                yield from _group_problems(section, aliased)
            elif key.value == "hosts":
                for host, variables in _entries(section):
                    if problem := _host_problem(host.value):
                        yield host, problem
                    if isinstance(variables, yaml.ScalarNode) and variables.value and not _may_be_mapping(variables):
                        yield host, "a host's variables go below it, each as `name: value`; correct the indentation"


def check_yaml_inventory(path: str, text: str) -> None:
    """What Ansible would skip with a warning, or refuse without saying where. The text is within the limits."""
    with contextlib.suppress(yaml.YAMLError, UnicodeError):
        root = yaml.compose(text, _LOADER)
        is_plugin = any(key.value == "plugin" for key, _value in _entries(root))
        for node, problem in () if is_plugin else _group_problems(root, _aliased(root)):
            raise mistake_at(path, node.start_mark.line + 1, problem)


def _keeps_a_comment(value: str) -> bool:
    """In a `vars` section Ansible drops a comment only after a Python literal."""
    if not re.search(r"\s(#(?!\})|;\s*\w)", re.sub(r"'[^']*'|\"[^\"]*\"", "", value)):
        return False
    try:
        ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return True
    return False


def check_ini_inventory(path: str, lines: Sequence[str]) -> None:
    check_is_text(path, "\n".join(lines))
    lists_hosts = True
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("\ufeff"):
            problem = "Ansible takes its byte-order mark for part of a name; save it as UTF-8 without one"
            raise mistake_at(path, number, problem)
        if section := _INI_SECTION.match(line):
            lists_hosts = not section[1]
        elif lists_hosts and line[:1] not in "#;" and (found := _host_problem(line.split()[0])):
            raise mistake_at(path, number, found)
        elif not lists_hosts and line.startswith(PREFIX) and _keeps_a_comment(line.partition("=")[2]):
            raise mistake_at(path, number, "Ansible takes the comment for part of the value; give it its own line")
