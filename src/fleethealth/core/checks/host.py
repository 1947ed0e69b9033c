"""The host's memory, disks, filesystems and services."""

from fleethealth.core.checks.pcie import ACCEPT
from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import NOTE, TICKET, Check, add
from fleethealth.core.model import Action
from fleethealth.text import counted

# A large disk that is nearly full may still have room for weeks.
_ROOMY_GIB = 50
_FREED_PERCENT = 3
_MAX_STALLED_PERCENT = 10


@add(
    Check(
        "memory_pressure",
        NOTE,
        "Under {limit}% of the host's memory is available, or all its tasks wait for memory a tenth of the time",
        "A Jetson or Spark can freeze from this, since its GPU uses the same memory. Give the job less.",
        limit=3,
        readings=2,
    )
).on("memory")
def memory_is_short(memory: Reading) -> Finding:
    available, stalled = memory.number("available_mib"), memory.number("stalled_percent", 0)
    least = memory.number("total_mib") * memory.limit / 100
    if available < least or stalled >= _MAX_STALLED_PERCENT:
        return f"{available:,.0f} MiB of memory is available, and all tasks wait for it {stalled:.0f}% of the time"
    return GOOD if available >= 2 * least and stalled < _MAX_STALLED_PERCENT / 2 else None


MEMORY_ERROR = add(
    Check(
        "host_memory_error",
        TICKET,
        "The host's memory has had an uncorrectable error",
        "Replace the DIMM that is named.",
        readings=1,
        is_event=True,
    )
)


@MEMORY_ERROR.on("edac")
def had_uncorrectable_error(memory: Reading) -> Finding:
    count = memory.rise("uncorrected", default=memory.number("uncorrected"))
    return f"{memory.text('dimm', memory.name)} has had {counted(int(count), 'uncorrectable error')}" if count else GOOD


@add(
    Check(
        "host_memory_corrected",
        TICKET,
        "The host's memory corrects {limit} errors a minute",
        "Replace the DIMM that is named, before an error that cannot be corrected.",
        limit=10,
    )
).on("edac")
def corrects_errors(memory: Reading) -> Finding:
    per_minute = 60 * memory.rise("corrected") / memory.seconds
    if per_minute >= memory.limit:
        return f"{memory.text('dimm', memory.name)} corrects {per_minute:.0f} errors a minute"
    return GOOD if per_minute < memory.limit / 2 else None


MACHINE_CHECK = add(
    Check(
        "machine_check",
        TICKET,
        "A processor has had an error that it could not correct",
        "Give the vendor the kernel's lines and the BMC's event log.",
        readings=1,
        is_event=True,
    )
)
DISK_ERROR = add(
    Check(
        "disk_error",
        TICKET,
        "The kernel logged that a disk fails reads or writes",
        "Copy what you need, read `smartctl -x`, and replace the disk.",
        is_event=True,
    )
)


@add(
    Check(
        "disk_failed",
        TICKET,
        "An NVMe drive is dead or keeps being reset, or a software RAID lacks a member",
        "Replace the disk. For a RAID, `/proc/mdstat` shows which.",
    )
).on("disks")
def disk_has_failed(disk: Reading) -> Finding:
    if "missing_members" in disk.values:
        missing = disk.number("missing_members")
        return f"the RAID {disk.name} lacks {missing:g} of its disks" if missing else GOOD
    state = disk.text("state")
    return GOOD if state == "live" else f"the drive {disk.name} is {state}"


@add(
    Check(
        "disks_missing",
        TICKET,
        "The machine has fewer NVMe drives than it has had",
        f"Power-cycle it, then reseat or replace the drive. {ACCEPT}",
        is_loss=True,
    )
).on("disks")
def disks_are_missing(machine: Reading) -> Finding:
    present, best = machine.number("drives"), machine.best("drives")
    return f"it has {present:g} of its {best:g} NVMe drives" if present < best else GOOD


@add(
    Check(
        "filesystem_missing",
        TICKET,
        "A local filesystem of `/etc/fstab` is not mounted. One with `nofail` counts once it has been seen",
        f"Look at its disk, and mount it. Jobs may be writing to the folder beneath. {ACCEPT}",
        is_loss=True,
    )
).on("filesystems")
def is_not_mounted(filesystem: Reading) -> Finding:
    should_be = filesystem.best("mounted", at_first=filesystem.number("is_required", 0))
    return f"nothing is mounted at {filesystem.name}" if filesystem.number("mounted") < should_be else GOOD


FILESYSTEM_ERROR = add(
    Check(
        "filesystem_error",
        TICKET,
        "A filesystem has logged or counted an error",
        "Look at its disk, then unmount and check it.",
        readings=1,
        is_event=True,
    )
)


@FILESYSTEM_ERROR.on("filesystems")
def has_counted_errors(filesystem: Reading) -> Finding:
    """The count is for the filesystem's whole life."""
    errors = int(filesystem.rise("errors"))
    return f"the filesystem at {filesystem.name} has counted {counted(errors, 'new error')}" if errors else GOOD


@add(
    Check(
        "filesystem_read_only",
        TICKET,
        "A local filesystem is read-only, which was writable or is so in `/etc/fstab`",
        f"Look at its disk and the kernel's log, check it, and mount it again. {ACCEPT}",
        readings=2,
        is_loss=True,
    )
).on("filesystems")
def is_read_only(filesystem: Reading) -> Finding:
    should_be = filesystem.best("writable", at_first=filesystem.number("writable_in_fstab", 0))
    return f"the filesystem at {filesystem.name} is read-only" if filesystem.number("writable") < should_be else GOOD


@add(
    Check(
        "filesystem_full",
        TICKET,
        "A local filesystem is {limit}% full with under 50 GiB left, or has used that share of its inodes",
        "Free some room. Old images, logs and checkpoints are the usual cause.",
        limit=95,
    )
).on("filesystems")
def is_full(filesystem: Reading) -> Finding:
    used, free = filesystem.number("used_percent"), filesystem.number("free_gib")
    blocks, inodes = used if free < _ROOMY_GIB else 0, filesystem.number("inodes_percent", 0)
    if blocks >= filesystem.limit:
        return f"the filesystem at {filesystem.name} is {used:g}% full, with {free:g} GiB left"
    if inodes >= filesystem.limit:
        return f"the filesystem at {filesystem.name} has used {inodes:g}% of its inodes"
    return GOOD if max(blocks, inodes) <= filesystem.limit - _FREED_PERCENT else None


@add(
    Check(
        "service_down",
        TICKET,
        "A unit of `fleethealth_required_services` is not active",
        "`systemctl status` and `journalctl -u` say why.",
        min_rung=Action.REBOOT,
    )
).on("services")
def service_is_down(unit: Reading) -> Finding:
    state = unit.text("state")
    return GOOD if state in ("active", "reloading", "refreshing", "not-found") else f"{unit.name} is {state}"


@add(
    Check(
        "service_unknown",
        TICKET,
        "systemd knows no such unit",
        "Install it, or correct its name in fleethealth_required_services.",
        readings=1,
    )
).on("services")
def service_is_unknown(unit: Reading) -> Finding:
    return f"there is no unit {unit.name}" if unit.text("state") == "not-found" else GOOD
