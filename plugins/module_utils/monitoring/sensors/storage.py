# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Local drives and filesystems."""

from __future__ import annotations

import os
import re
from typing import Iterator, Mapping, NamedTuple, Sequence

from ...common.errors import HostError
from ...system.host import Host
from .base import TIMEOUT_SECONDS, Context, Parts, Sensor, integer, known

_NVME, _BLOCK = "/sys/class/nvme", "/sys/block"
_LOCAL_TYPES = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs")
# A tenant's volume, or somebody's stick.
_NOT_THE_MACHINES = re.compile(
    r"/(media|run|snap|var/snap)/|.*/(kubelet/(pods|plugins)|docker/(devicemapper|plugins))/"
)


class _Mount(NamedTuple):
    path: str
    source: str
    is_writable: bool


def _read_disks(context: Context) -> Parts:
    host, parts = context.host, {}
    for name in host.list(_NVME):
        if host.read_optional(f"{_NVME}/{name}/transport") in (None, "pcie"):
            parts[name] = known(state=host.read_optional(f"{_NVME}/{name}/state"))
    parts[""] = known(drives=len(parts))
    for name in (each for each in host.list(_BLOCK) if each.startswith("md")):
        if (missing := integer(host, f"{_BLOCK}/{name}/md/degraded")) is not None:
            parts[name] = known(missing_members=missing)
    return parts


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _mounts(table: str) -> Iterator[_Mount]:
    """The first of each filesystem. Its own flags count, since a service's view of it may be read-only by design."""
    seen = set()
    for line in table.splitlines():
        mount, _dash, filesystem = (part.split() for part in line.partition(" - "))
        if len(mount) < 5 or len(filesystem) < 3 or filesystem[0] not in _LOCAL_TYPES or mount[2] in seen:
            continue
        path, flags = _unescaped(mount[4]), filesystem[2].split(",")
        if not (filesystem[1].startswith("/dev/loop") or _NOT_THE_MACHINES.match(path) or len(path) > 200):
            seen.add(mount[2])
            yield _Mount(path, filesystem[1], "ro" not in flags and "emergency_ro" not in flags)


def _fstab(host: Host) -> dict[str, set[str]]:
    """The options of each local filesystem that a boot mounts."""
    rows = (line.split() for line in (host.read_optional("/etc/fstab") or "").splitlines())
    entries = (row for row in rows if len(row) > 3 and not row[0].startswith("#") and row[2] in (*_LOCAL_TYPES, "auto"))
    options = {os.path.normpath(_unescaped(row[1]))[:200]: set(row[3].split(",")) for row in entries}
    return {path: each for path, each in options.items() if each.isdisjoint(("noauto", "x-systemd.automount"))}


def _unmounted(host: Host, table: str, fstab: Mapping[str, set[str]]) -> Parts:
    mounted = {host.path(_unescaped(line.split()[4])) for line in table.splitlines() if len(line.split()) > 4}
    absent = (path for path in fstab if mounted and host.path(path) not in mounted)
    return {
        path: known(mounted=0, is_required=int("nofail" not in fstab[path]))
        for path in absent
        if path.startswith("/") and os.path.realpath(host.path(path)) not in mounted
    }


def _usage(host: Host, paths: Sequence[str]) -> Parts:
    """In a process of its own, which can be given up on."""
    if not paths:
        return {}
    ended = host.run(["stat", "-f", "-c", "%b %f %a %S %c %d %n", *paths], TIMEOUT_SECONDS)
    usage = {}
    for *numbers, path in re.findall(r"(?m)^(\d+) (\d+) (\d+) (\d+) (\d+) (\d+) (.+)$", ended.stdout):
        blocks, free, available, size, inodes, free_inodes = map(int, numbers)
        used = blocks - free
        usage[path] = known(
            used_percent=100 * used // (used + available) if used + available else None,
            free_gib=round(available * size / 2**30, 1),
            inodes_percent=100 * (inodes - free_inodes) // inodes if inodes else None,
        )
    # It also fails for one folder that this user may not enter, and then prints the others.
    if ended.status is None or not usage:
        raise HostError(ended.describe("stat"))
    return usage


def _read_filesystems(context: Context) -> Parts:
    host = context.host
    table, fstab = host.read_optional("/proc/self/mountinfo") or "", _fstab(host)
    mounts, parts = list(_mounts(table)), _unmounted(host, table, fstab)
    usage = _usage(host, [each.path for each in mounts if each.is_writable])
    for path, source, is_writable in mounts:
        device = os.path.basename(host.link_target(source) or source)
        errors = integer(host, f"/sys/fs/ext4/{device}/errors_count")
        # Many kernels, Debian's 6.1 among them, go on listing an ext4 as writable after an error has made it read-only.
        is_writable = is_writable and not (errors and host.is_read_only(path))
        in_fstab = int(path in fstab and "ro" not in fstab[path])
        state = known(mounted=1, writable=int(is_writable), writable_in_fstab=in_fstab, errors=errors)
        parts[path] = {**state, **usage.get(path, {})}
    return parts


SENSORS = (Sensor("disks", _read_disks), Sensor("filesystems", _read_filesystems))
