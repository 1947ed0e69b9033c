# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Serves the module paths and names of earlier releases. An old name is the same object as the new."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, Mapping, Sequence


class AliasFinder:
    """An import hook for one package. Both tables are relative to it.

    `moved` maps an old module to the new. `renamed` maps an old module's `name` or `Class.member` to `name`, `member`
    or, where it went to another module, `module:name`. `extended` maps one of those modules to a function that does
    whatever else it needs.
    """

    def __init__(
        self,
        package: str,
        moved: Mapping[str, str],
        renamed: Mapping[str, Mapping[str, str]],
        extended: Mapping[str, str] | None = None,
    ) -> None:
        self._prefix, self._moved, self._renamed, self._extended = f"{package}.", moved, renamed, extended or {}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        old = name[len(self._prefix) :] if name.startswith(self._prefix) else ""
        if old in self._moved:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path) if old in self._renamed else None
        if spec and spec.origin:
            spec.loader = _RenamingLoader(name, spec.origin, self)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        module = importlib.import_module(self._prefix + self._moved[name[len(self._prefix) :]])
        self.add_old_names(module, name)
        sys.modules[name] = module

    def add_old_names(self, module: ModuleType, old_path: str) -> None:
        renamed = self._renamed.get(old_path[len(self._prefix) :], {})
        # A module can have had more than one path.
        earlier = vars(module).get("__getattr__")

        def find(target: str) -> Any:
            home, _colon, name = target.rpartition(":")
            return getattr(importlib.import_module(self._prefix + home) if home else module, name)

        def resolve(name: str) -> Any:
            if f"{old_path}.{name}"[len(self._prefix) :] in self._moved:
                return importlib.import_module(f"{old_path}.{name}")
            if name not in renamed:
                if earlier:
                    return earlier(name)
                raise AttributeError(f"module {old_path!r} has no attribute {name!r}")
            return find(renamed[name])

        vars(module)["__getattr__"] = resolve
        for old, new in renamed.items():
            owner_name, _dot, member = old.rpartition(".")
            if owner_name:
                owner = getattr(module, owner_name)
                setattr(owner, member, find(new) if ":" in new else vars(owner).get(new, _attribute_alias(new)))
        if extend := self._extended.get(old_path[len(self._prefix) :]):
            find(extend)()


class _RenamingLoader(SourceFileLoader):
    """For a module that is where it was, and has lost some names."""

    def __init__(self, name: str, path: str, finder: AliasFinder) -> None:
        super().__init__(name, path)
        self._finder = finder

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self._finder.add_old_names(module, self.name)


def _attribute_alias(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))
