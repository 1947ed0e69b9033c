# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Packs one of these modules, with those that it imports, into a program that needs no installation."""

from __future__ import annotations

import ast
import importlib
import inspect
from types import ModuleType

_LOADER = """
import importlib.util, sys

class Bundle:
    def find_spec(self, name, path=None, target=None):
        if name in SOURCES:
            return importlib.util.spec_from_loader(name, self, is_package=not SOURCES[name])

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(compile(SOURCES.pop(module.__name__), module.__name__, "exec"), vars(module))

sys.meta_path.insert(0, Bundle())
importlib.import_module(MAIN).main()
"""
_PACKAGE = "fleethealth_bundle"
_ROOT = __name__.rsplit(".", 2)[0]


def _gather(module: ModuleType, sources: dict[str, str]) -> str:
    """Returns the module's name in the bundle, where each package is empty."""
    name = _PACKAGE + module.__name__[len(_ROOT) :]
    if name not in sources:
        sources[name] = "" if hasattr(module, "__path__") else inspect.getsource(module)
        package = module.__name__.rpartition(".")[0]
        _gather(importlib.import_module(package), sources)
        for node in ast.walk(ast.parse(sources[name])):
            if isinstance(node, ast.ImportFrom) and node.level:
                imported = importlib.import_module("." * node.level + (node.module or ""), package)
                _gather(imported, sources)
                for alias in node.names if hasattr(imported, "__path__") else ():
                    _gather(importlib.import_module(f"{imported.__name__}.{alias.name}"), sources)
    return name


def program(module: ModuleType) -> str:
    """Python source that calls the module's `main`."""
    sources = {_PACKAGE: ""}
    main = _gather(module, sources)
    return f"SOURCES = {sources!a}\nMAIN = {main!a}\n{_LOADER}"
