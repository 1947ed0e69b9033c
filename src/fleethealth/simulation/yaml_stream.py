"""Reads a YAML mapping one entry at a time, so that a list of a million items never stands whole in memory.

Scalars stay text, or None, for the models to convert.
"""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from fleethealth.errors import InputError

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
MAX_BYTES = 500_000_000
MAX_DEPTH = 32
# How much text the aliases of one entry, or of one streamed item, may stand for. Those of the file have MAX_BYTES.
MAX_ALIASED_CHARACTERS = 20_000_000


def _refusal(event: Any, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}")


def _too_deep(event: Any) -> InputError:
    return _refusal(event, f"it is nested more than {MAX_DEPTH} deep; check its brackets and indentation")


class _Aliases:
    """An alias costs nothing to read, and its whole size to whatever then walks the value."""

    def __init__(self) -> None:
        self.anchors: dict[str, Any] = {}
        self.characters_in_entry = self._characters_in_file = 0
        # By id, with the value itself, so that the id stays its own.
        self._measured: dict[int, tuple[int, int, Any]] = {}

    def _measure(self, value: Any) -> tuple[int, int]:
        """Its characters and its depth, as if written out."""
        if not isinstance(value, list | dict):
            return len(value or "") + 1, 0
        if id(value) not in self._measured:
            parts = list(map(self._measure, [*value, *value.values()] if isinstance(value, dict) else value))
            depth = max((depth for _, depth in parts), default=0)
            self._measured[id(value)] = 1 + sum(characters for characters, _ in parts), 1 + depth, value
        return self._measured[id(value)][:2]

    def resolve(self, event: Any, depth: int) -> Any:
        value = self.anchors[event.anchor]
        characters, own_depth = self._measure(value)
        self.characters_in_entry += characters
        self._characters_in_file += characters
        for used, limit in ((self.characters_in_entry, MAX_ALIASED_CHARACTERS), (self._characters_in_file, MAX_BYTES)):
            if used > limit:
                raise _refusal(event, f"its aliases stand for more than {limit:,} characters; use fewer")
        if depth + own_depth > MAX_DEPTH:
            raise _too_deep(event)
        return value


class _Builder:
    def __init__(self, file: BinaryIO) -> None:
        self.loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(file)
        self.next = self.loader.get_event
        self.aliases = _Aliases()

    def build(self, event: Any, depth: int) -> Any:
        """`depth` counts the lists and mappings around it."""
        kind = type(event)
        value: Any
        if kind is ScalarEvent:
            value = None if not event.style and event.value in _NULLS else event.value
        elif kind is not AliasEvent and depth >= MAX_DEPTH:
            raise _too_deep(event)
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        elif kind is SequenceStartEvent:
            value = list(self._items(depth + 1))
        elif kind is AliasEvent and event.anchor in self.aliases.anchors:
            return self.aliases.resolve(event, depth)
        else:
            raise InputError(f"line {event.start_mark.line + 1} refers to an anchor that is not there")
        if event.anchor:
            self.aliases.anchors[event.anchor] = value
        return value

    def _items(self, depth: int) -> Iterator[Any]:
        while type(event := self.next()) is not SequenceEndEvent:
            yield self.build(event, depth)

    def streamed_items(self) -> Iterator[Any]:
        for item in self._items(2):
            self.aliases.characters_in_entry = 0
            yield item

    def key(self, event: Any, seen: Any) -> str:
        if type(event) is not ScalarEvent or event.value in seen:
            raise InputError(f"line {event.start_mark.line + 1} has a key that is repeated, or is no name")
        name: str = event.value
        return name

    def _mapping(self, depth: int) -> dict[str, Any]:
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
                mapping[self.key(event, mapping)] = self.build(value, depth)
        if "<<" in mapping:
            merged = mapping.pop("<<")
            own, mapping = mapping, {}
            for other in [*reversed(merged if isinstance(merged, list) else [merged]), own]:
                mapping.update(other if isinstance(other, dict) else {"<<": other})
        return mapping


def entries(file: BinaryIO, streamed: str) -> Iterator[tuple[str, Any]]:
    """Each key with its value. The list under the key `streamed` comes as an iterator, to be used up at once."""
    if file.seekable():
        start = file.tell()
        if file.seek(0, os.SEEK_END) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES // 10**6} MB; split it")
        file.seek(start)
    builder = _Builder(file)
    if type([builder.next() for _start in range(3)][-1]) is not MappingStartEvent:
        raise InputError("it is not a mapping; write `name: value` lines, with a plain space after each colon")
    seen: set[str] = set()
    while type(event := builder.next()) is not MappingEndEvent:
        name, value = builder.key(event, seen), builder.next()
        seen.add(name)
        builder.aliases.characters_in_entry = 0
        is_streamed = name == streamed and type(value) is SequenceStartEvent
        yield name, builder.streamed_items() if is_streamed else builder.build(value, 1)
    if type([builder.next() for _end in range(2)][-1]) is not yaml.StreamEndEvent:
        raise InputError("it holds more than one document; keep one")
