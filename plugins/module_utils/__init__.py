# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Code that runs on the machines: Python 3.8 and its standard library. docs/architecture.md has its layers."""

import sys

from .compat.aliases import MOVED, RENAMED
from .compat.finder import AliasFinder
from .compat.release_check import stop_unchecked_command

stop_unchecked_command()
sys.meta_path.insert(0, AliasFinder(__name__, MOVED, RENAMED))
