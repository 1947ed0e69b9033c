# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs a user's own command, whose arguments and output can hold a password."""

from __future__ import annotations

import re
from typing import Sequence

from ..common.errors import HostError
from .host import Completed, Host

COMMAND_SECONDS = 60
_SHORTEST_SECRET = 4


def describe_privately(ended: Completed, name: str, argv: Sequence[str]) -> str:
    """A user's command can take a password, and print it. So its arguments, and its standard output, are left out."""
    said = ended.stderr
    words = {part for each in argv[1:] for part in (each, each.partition("=")[2], *re.findall(r":([^:@/]+)@", each))}
    for word in sorted(words, key=len, reverse=True):
        said = said.replace(word, "...") if len(word) >= _SHORTEST_SECRET else said
    return Completed(ended.status, "", said).describe(name)


def run_privately(host: Host, argv: Sequence[str], name: str, seconds: float = COMMAND_SECONDS) -> str:
    ended = host.run(argv, seconds)
    if ended.status != 0:
        raise HostError(describe_privately(ended, name, argv))
    return ended.stdout
