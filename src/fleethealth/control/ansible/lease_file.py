"""The file from which Ansible learns, just before it acts, whether its controller still holds the step."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.scratch import memory_folder


class LeaseFile:
    def __init__(self) -> None:
        self._folder: Path | None = None

    def _own_folder(self) -> Path | None:
        """Once it has been removed, as logind does at a logout, anyone can make another of the same name."""
        with contextlib.suppress(OSError):
            if self._folder and self._folder.lstat().st_uid == os.geteuid():
                return self._folder
        return None

    def publish(self, terms: Mapping[str, Any]) -> Path:
        """Where it cannot be written, the earlier terms are withdrawn too: a hold or a pause may have ended them."""
        self._folder = self._own_folder() or Path(tempfile.mkdtemp(prefix="fleethealth-", dir=memory_folder()))
        draft, path = self._folder / "lease.new", self._folder / "lease"
        try:
            draft.write_text(json.dumps(terms))
            return draft.replace(path)
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def remove(self) -> None:
        if folder := self._own_folder():
            shutil.rmtree(folder, ignore_errors=True)
