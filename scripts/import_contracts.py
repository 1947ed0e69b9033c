"""A contract for import-linter, whose own can forbid only the packages that somebody has thought to list."""

import sys

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output
from importlinter.application.contract_utils import AlertLevel, remove_ignored_imports


def _is_within(module: str, packages: list[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


class StandardLibraryOnly(Contract):
    """`modules`, with all below them, import only each other and the standard library."""

    modules = fields.ListField(subfield=fields.StringField())
    ignored_imports = fields.SetField(subfield=fields.ImportExpressionField(), required=False)

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        if absent := set(self.modules) - graph.modules:
            raise ValueError(f"there is no module {min(absent)}; correct the contract in pyproject.toml")
        remove_ignored_imports(graph, self.ignored_imports, AlertLevel.ERROR)
        strays = [
            f"{importer} -> {imported}"
            for importer in graph.modules
            if _is_within(importer, self.modules)
            for imported in graph.find_modules_directly_imported_by(importer)
            if imported not in sys.stdlib_module_names and not _is_within(imported, self.modules)
        ]
        return ContractCheck(kept=not strays, metadata={"strays": sorted(strays)})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for stray in check.metadata["strays"]:
            output.print_error(stray)
