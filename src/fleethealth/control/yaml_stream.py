"""Reads a YAML mapping one entry at a time, so that a list of a million items never stands whole in memory.

Scalars stay text, or None, for the models to convert.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from fleethealth.errors import InputError

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


class _Builder:
    def __init__(self, file: BinaryIO) -> None:
        self.loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(file)
        self.next = self.loader.get_event
        self._anchors: dict[str, Any] = {}

    def build(self, event: Any) -> Any:
        kind = type(event)
        value: Any
        if kind is ScalarEvent:
            value = None if not event.style and event.value in _NULLS else event.value
        elif kind is MappingStartEvent:
            value = self._mapping()
        elif kind is SequenceStartEvent:
            value = list(self.items())
        elif kind is AliasEvent and event.anchor in self._anchors:
            return self._anchors[event.anchor]
        else:
            raise InputError(f"line {event.start_mark.line + 1} refers to an anchor that is not there")
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def items(self) -> Iterator[Any]:
        while type(event := self.next()) is not SequenceEndEvent:
            yield self.build(event)

    def key(self, event: Any, seen: Any) -> str:
        if type(event) is not ScalarEvent or event.value in seen:
            raise InputError(f"line {event.start_mark.line + 1} has a key that is repeated, or is no name")
        name: str = event.value
        return name

    def _mapping(self) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        take = self.next
        while type(event := take()) is not MappingEndEvent:
            value = take()
            # Nearly every entry of a large file is a name and a word, and a call costs as much as they do.
            if type(event) is type(value) is ScalarEvent and not (
                value.anchor or value.value in _NULLS or event.value in mapping
            ):
                mapping[event.value] = value.value
            else:
                mapping[self.key(event, mapping)] = self.build(value)
        if "<<" in mapping:
            merged = mapping.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                mapping = {**other, **mapping} if isinstance(other, dict) else {"<<": other, **mapping}
        return mapping


def entries(file: BinaryIO, streamed: str) -> Iterator[tuple[str, Any]]:
    """Each key with its value. The list under the key `streamed` comes as an iterator, to be used up at once."""
    builder = _Builder(file)
    if type([builder.next() for _start in range(3)][-1]) is not MappingStartEvent:
        raise InputError("it is not a mapping")
    seen: set[str] = set()
    while type(event := builder.next()) is not MappingEndEvent:
        name, value = builder.key(event, seen), builder.next()
        seen.add(name)
        yield name, builder.items() if name == streamed and type(value) is SequenceStartEvent else builder.build(value)
    if type([builder.next() for _end in range(2)][-1]) is not yaml.StreamEndEvent:
        raise InputError("it holds more than one document; keep one")
