# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the kernel prints about disks, RAID arrays and filesystems."""

from __future__ import annotations

from .line_rules import FAILED_ACCESS, LazyPattern, Line, first_match

# How these messages begin, in lower case.
STORAGE_PREFIXES = (
    *("blk_update_request: ", "print_req_error: ", "end_request: ", "i/o error", "critical ", "timeout error"),
    *("device offline", "protection error", "buffer i/o", "nvme nvme", "block nvme", "sd ", "md/"),
    *("ext4-fs", "aborting journal", "xfs (", "btrfs"),
)

# Not loop, floppy, optical, RAM or network block devices, on which errors are an everyday matter.
_DISK = r"(?:nvme\d+(?:c\d+)?n\d+|mmcblk\d+|pmem\d+|md\d+|(?:sd|vd|xvd)[a-z]{1,3})(?:p?\d{1,3})?"
_VOLUME = rf"(?:{_DISK}|dm-\d+|bcache\d+)"
_REQUEST = r"(?:(?:blk_update_request|print_req_error|end_request): )?"
_BTRFS_DEVICE = rf"\(device ({_VOLUME})(?::? state \w{{1,20}})?\)"
SCSI_DISK = r"sd [\d:]{7,30} \[(sd[a-z]{1,3})\] "
_WHOLE_DISK = LazyPattern(r"nvme\d+|mmcblk\d+|md\d+|(?:sd|vd|xvd)[a-z]+")

_BAD_MEDIUM = Line("host_fault", cause="disk")
# A disk that somebody has unplugged gives these too.
_DISK_FAULT = Line("host_fault", cause="disk", symptom=FAILED_ACCESS)
_FILESYSTEM_FAULT = Line("host_fault", cause="filesystem", symptom=FAILED_ACCESS)
_RULES = (
    # Sound disks refuse the commands that they lack, and the kernel then does without.
    (
        LazyPattern(rf"{_REQUEST}[\w/ ]{{1,20}} error, dev \S+ sector \d+ op 0x\w+:\((?:DISCARD|WRITE_[SZ]|SECURE_)"),
        None,
    ),
    (LazyPattern(rf"{_REQUEST}critical medium error, dev ({_DISK}), sector"), _BAD_MEDIUM),
    (
        LazyPattern(rf"{_REQUEST}(?:I/O|critical target|timeout|device offline|protection) error, dev ({_DISK}), sec"),
        _DISK_FAULT,
    ),
    (LazyPattern(rf"Buffer I/O error on dev(?:ice)? ({_DISK}), logical block"), _DISK_FAULT),
    # Reads also fail where a tool probes a volume that is being removed.
    (LazyPattern(rf"Buffer I/O error on dev ({_VOLUME}), logical block \d+, lost"), _DISK_FAULT),
    (LazyPattern(rf"{SCSI_DISK}(?:tag#\d+ )?Sense Key : Medium Error"), _BAD_MEDIUM),
    (
        LazyPattern(
            r"nvme (nvme\d+): (?:I/O [^,]{1,100} timeout, (?:reset|disable) controller|controller is down"
            r"|Disabling device after reset failure|Removing after probe failure|Device not ready; aborting"
            r"|resetting controller due to persistent internal error)"
        ),
        _DISK_FAULT,
    ),
    (LazyPattern(r"nvme (nvme\d+): I/O [^,]{1,100} timeout, aborting"), Line("info", cause="disk")),
    (LazyPattern(rf"block ({_DISK}): no available path - failing I/O"), _DISK_FAULT),
    (LazyPattern(rf"md/\w{{4,12}}:? ?\w{{0,32}}: Disk failure on ({_VOLUME})\b"), _BAD_MEDIUM),
    (LazyPattern(r"md/\w{4,12}:(\w{1,32}): (?:Cannot continue operation|not enough operational)"), _BAD_MEDIUM),
    (
        LazyPattern(
            rf"EXT4-fs error \(device ({_VOLUME})\)|Aborting journal on device ({_VOLUME})(?:-\d+)?\."
            rf"|EXT4-fs \(({_VOLUME})\): (?:Remounting filesystem read-only|I/O error while writing superblock)"
        ),
        _FILESYSTEM_FAULT,
    ),
    # A daily reminder of errors that may be years old.
    (LazyPattern(rf"EXT4-fs \(({_VOLUME})\): error count since last fsck"), Line("info", cause="filesystem")),
    (
        LazyPattern(
            rf"XFS \(({_VOLUME})\): (?:(?:metadata|log) I/O error|Metadata (?:corruption|CRC error) detected"
            r"|Corruption (?:detected|of in-memory|of on-disk)|Filesystem has been shut down due to log error"
            r"|I/O Error Detected)"
        ),
        _FILESYSTEM_FAULT,
    ),
    (
        LazyPattern(
            rf"BTRFS: error {_BTRFS_DEVICE} in |BTRFS info {_BTRFS_DEVICE}: forced readonly"
            rf"|BTRFS (?:error|critical) {_BTRFS_DEVICE}: (?:bdev \S+ errs:|unable to fixup|corrupt (?:leaf|node))"
        ),
        _FILESYSTEM_FAULT,
    ),
)


def storage_line(message: str) -> Line | None:
    return first_match(_RULES, message)


def whole_disk(component: str) -> str:
    """One name for a disk, its controller and its partitions. Any other component's name is its own."""
    match = _WHOLE_DISK.match(component)
    return match.group().lower() if match else component
