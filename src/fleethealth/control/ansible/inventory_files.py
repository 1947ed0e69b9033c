"""Has Ansible read an inventory's files through our checks. Only the inventory's reader imports this."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import inventory_loader
from ansible.utils.display import Display
from ansible.utils.vars import load_extra_vars

from fleethealth.control.ansible import inventory_checks as checks
from fleethealth.control.ansible.inventory_checks import Refusal
from fleethealth.control.ansible.stray_variables import VARS_FOLDERS, modified_at
from fleethealth.errors import InputError

_YAML_SUFFIXES = (".yml", ".yaml", ".json")


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(error) from None


def _stem(name: str) -> str:
    return name.partition(".")[0].lower()


class _NotingManager(InventoryManager):  # type: ignore[misc]
    def parse_source(self, source: str, *arguments: Any, **options: Any) -> Any:
        """The loader never sees a script, nor a folder, which changes when a file is added to it."""
        if (at := modified_at(source)) is not None:
            self._loader.sources_modified["".join(source)] = at
        return super().parse_source(source, *arguments, **options)


class CheckingLoader(DataLoader):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # Each file that was read, and when it had last been changed.
        self.modified: dict[str, int] = {}
        self.sources_modified: dict[str, int] = {}
        self._is_reading_sources = False
        self._checked: set[str] = set()
        self._stems: dict[str, set[str]] = {}
        # Why a source is not YAML, or not INI. It matters only if no format fits.
        self._mistakes: dict[tuple[str, str], str] = {}

    def _has_entry_for(self, folder: str, name: str) -> bool:
        """Errs towards yes, since a file system may ignore case and the form of accents."""
        if folder not in self._stems:
            try:
                self._stems[folder] = {_stem(entry) for entry in os.listdir(self.path_dwim(folder))}
            except OSError:
                return True
        return not name.isascii() or os.sep in name or _stem(name) in self._stems[folder]

    def find_vars_files(self, path: str, name: str, *arguments: Any, **options: Any) -> Any:
        """Ansible would try four names for each host."""
        return super().find_vars_files(path, name, *arguments, **options) if self._has_entry_for(path, name) else []

    def _note(self, path: str) -> None:
        if path not in self.modified and os.path.isfile(path):
            status = os.stat(path)
            self.modified[path] = status.st_mtime_ns
            with _refusing():
                checks.check_size(path, status.st_size)

    def get_text_file_contents(self, file_name: str, *arguments: Any, **options: Any) -> Any:
        self._note(self.path_dwim(file_name))
        return super().get_text_file_contents(file_name, *arguments, **options)

    def load(self, data: str, file_name: str | None = None, *arguments: Any, **options: Any) -> Any:
        path, text = "".join(file_name or "--extra-vars"), "".join(data)  # libyaml takes no subclass of str
        is_source = self._is_reading_sources and set(VARS_FOLDERS).isdisjoint(Path(path).parts)
        if not file_name or path not in self._checked:
            self._checked.add(path)
            with _refusing():
                checks.check_is_text(path, text)
                checks.check_yaml_limits(path, text)
                if is_source:
                    checks.check_yaml_inventory(path, text)
        try:
            loaded = super().load(data, file_name, *arguments, **options)
        except AnsibleError as error:
            mistake = checks.yaml_mistake(path, text, error.__cause__)
            if not is_source:
                raise Refusal(mistake) from None
            self._mistakes[path, "yaml"] = str(mistake)
            raise
        if loaded and not is_source and not isinstance(loaded, dict):
            number = next(n for n, line in enumerate(text.split("\n"), 1) if not re.match(r"\s*(#|---\s*$|$)", line))
            raise Refusal(checks.mistake_at(path, number, "it is not a mapping; write each variable as `name: value`"))
        return loaded

    def _check_ini_files(self) -> None:
        """Ansible's INI plugin reads past `load`, and forgets the line of a mistake."""
        plugin_class = inventory_loader.get("ini", class_only=True)
        parse, parse_lines = plugin_class.parse, plugin_class._parse

        def checked_parse(plugin: Any, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
            self._note(path)
            parse(plugin, inventory, loader, path, cache)

        def checked_parse_lines(plugin: Any, lines: Sequence[str]) -> None:
            path = plugin._origin.path
            try:
                checks.check_ini_inventory(path, lines)
            except InputError as error:
                if path.endswith(_YAML_SUFFIXES) and (path, "yaml") in self._mistakes:
                    raise
                raise Refusal(error) from None
            try:
                parse_lines(plugin, lines)
            except Exception as error:
                problem = re.sub(r", got: .*| '.*=.*'", "", str(error))
                if Path(path).suffix and re.search("ending in ':'|sign this is a YAML", problem):
                    problem = "it looks like YAML; Ansible takes it for that only if its name ends in .yml"
                self._mistakes[path, "ini"] = str(checks.mistake_at(path, plugin._origin.line_num, problem))
                raise

        plugin_class.parse, plugin_class._parse = checked_parse, checked_parse_lines

    def _why_unread(self, path: str, failures: Sequence[tuple[str, BaseException]]) -> str:
        """Ansible tries every format on a source. Only what its name suggests is worth telling."""
        formats = ("yaml",) if path.endswith(_YAML_SUFFIXES) else ("yaml", "ini")
        located = {name: self._mistakes[path, name] for name in formats if (path, name) in self._mistakes}
        if len(located) > 1:
            return "\n".join(f"as {name.upper()}, {text}" for name, text in located.items())
        if located:
            return located.popitem()[1]
        # The lines after the first can hold the file's values.
        causes = [
            str(error).split("\n")[0]
            for plugin, error in failures
            if "no root 'plugin' key" not in str(error) and ("'ini'" not in plugin or "ini" in formats)
        ]
        cause = "; ".join(dict.fromkeys(causes)) or "there is no such file, or it cannot be opened; check -i"
        return f"the inventory cannot be read: {path}: {cause}"

    def read_inventory(self, sources: Sequence[str]) -> Any:
        display, failures = Display(), []
        self._check_ini_files()
        load_extra_vars(self)  # or the first plugin would, and they would be taken for a source
        # Ansible gives a plugin's failure only as a warning, and raises an error with no cause.
        display.error_as_warning = lambda msg, exception, **_details: failures.append((str(msg), exception))
        self._is_reading_sources = True
        try:
            return _NotingManager(self, sources)
        except AnsibleError as error:
            _start, is_unread, path = str(error).partition("Completely failed to parse inventory source ")
            if not is_unread:
                raise
            raise InputError(self._why_unread(path, failures)) from None
        finally:
            self._is_reading_sources = False
            del display.error_as_warning
