"""Ansible's `hostvars` for a whole fleet at once. Only the inventory's reader imports this.

Ansible builds a Jinja environment for each host and compiles a template at each use. Here the hosts share both.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ansible._internal._templating._engine import TemplateEngine
from ansible.template import is_trusted_as_template
from jinja2 import Template, nodes

_TEMPLATE_START = re.compile(r"\{[{%#]|\A#jinja2:")
# Ansible has rules of its own for line ends, backslashes and a header.
_SPECIAL = re.compile(r"[\r\n\\]|\A#jinja2:")
# Beyond this, variables may refer to each other in a circle, which is for Ansible to report.
_MAX_DEPTH = 10
_UNKNOWN = object()


def _is_literal(value: Any) -> bool:
    if isinstance(value, str):
        return not _TEMPLATE_START.search(value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_literal(key) and _is_literal(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_literal, value))
    return value is None or isinstance(value, int | float)


class _Engine(TemplateEngine):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._compiled: dict[tuple[str, Any], Any] = {}
        self._pieces: dict[str, list[Any] | None] = {}

    def _compile_template(self, template: str, options: Any) -> Any:
        if (compiled := self._compiled.get((template, options))) is None:
            compiled = super()._compile_template(template, options)
            if isinstance(compiled, Template):  # a failure names the place of its own template
                self._compiled[template, options] = compiled
        return compiled

    def pieces(self, template: str) -> list[Any] | None:
        """Of a template that has only text and names, such as `bmc-{{ inventory_hostname }}`."""
        if template not in self._pieces:
            self._pieces[template] = None if _SPECIAL.search(template) else self._parse(template)
        return self._pieces[template]

    def _parse(self, template: str) -> list[Any] | None:
        try:
            body = self.environment.parse(template).body
        except Exception:  # Ansible will say what is wrong with it
            return None
        pieces = body[0].nodes if len(body) == 1 and isinstance(body[0], nodes.Output) else []
        is_simple = (
            isinstance(each, nodes.TemplateData) or (isinstance(each, nodes.Name) and each.name != "self")
            for each in pieces
        )
        return pieces if pieces and all(is_simple) else None


class _Variables(Mapping[str, Any]):
    """One host's."""

    def __init__(self, raw: dict[str, Any], engine: _Engine) -> None:
        self._raw, self._engine = raw, engine

    def __getitem__(self, name: str) -> Any:
        raw = self._raw[name]
        if (value := self._substituted(raw, _MAX_DEPTH)) is not _UNKNOWN:
            return value
        self._engine.available_variables = self._raw
        return self._engine.template(raw)

    def _substituted(self, raw: Any, depth: int) -> Any:
        """The value, where it takes no more than putting names' values in their places."""
        if _is_literal(raw):
            return raw
        if not (depth and isinstance(raw, str) and is_trusted_as_template(raw)):
            return _UNKNOWN
        values = [
            self._substituted(self._raw.get(piece.name, _UNKNOWN), depth - 1)
            if isinstance(piece, nodes.Name)
            else piece.data
            for piece in self._engine.pieces(raw) or ()
        ]
        if len(values) == 1 and values[0] is not None:
            return values[0]
        return "".join(map(str, values)) if values and all(isinstance(each, str | int) for each in values) else _UNKNOWN

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)


class HostVariables(Mapping[str, Mapping[str, Any]]):
    def __init__(self, hostvars: Any, loader: Any) -> None:
        self._hostvars, self._engine = hostvars, _Engine(loader=loader)

    def __getitem__(self, host: str) -> Mapping[str, Any]:
        return _Variables(self._hostvars.raw_get(host), self._engine)

    def __iter__(self) -> Iterator[str]:
        yield from self._hostvars

    def __len__(self) -> int:
        return len(self._hostvars)
