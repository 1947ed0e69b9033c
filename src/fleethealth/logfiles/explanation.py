"""What a saved log's incidents mean, and what to do about them."""

import re
from collections.abc import Iterator
from dataclasses import asdict

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.descriptions import describe_signal
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.xid_catalog import ADVICE, CATALOG
from fleethealth.logfiles.decoding import LINE_LIMIT
from fleethealth.logfiles.reader import Found, Report
from fleethealth.text import counted

_MEANING = {
    "app_fault": "Most likely a bug in the program: restart it, and run it under compute-sanitizer if it recurs. "
    "Suspect the GPU only if several different programs fault on it.",
    "memory_ecc": "The GPU's memory failed; a program named here is the victim. Move work off the machine, reset the "
    "GPU, and test it before trusting it.",
    "off_bus": "The driver has lost the GPU. Move work off the machine and reboot it. If it recurs, check power, "
    "cooling and seating.",
    "gpu_hardware": "The GPU or its firmware stopped; a program named here may be a bystander. Move work off the "
    "machine, reset the GPU or reboot, and test it.",
    "link_flap": "The link went down and came back. On one machine, check its cable and port; on several at once, "
    "check the switch.",
    "nic_lost": "The network card left the PCI bus. Power-cycle the machine, and check its cooling and firmware.",
    "info": "It blames nobody by itself.",
}
_BROKEN_INSTALL = re.compile(r"API mismatch|RmInitAdapter failed! \(0x\w+:0x56:", re.I)
_BY_SEVERITY = {
    "contained": "The error was contained to one program: restart that. Repair the machine only if it repeats.",
    "permanent": "The GPU could not replace the failed memory, and no reset mends that. Have it replaced.",
}


def explain(found: Found) -> Iterator[str]:
    incident = found.incident
    where = "".join(f"{part}  " for part in (found.stamp, found.host) if part)
    # A saved log cannot say which job a process belonged to, so the job is left out.
    headline = describe_signal({**asdict(incident), "lines": ()}, with_job=False)
    yield where + headline + ("" if incident.kind == "link_flap" else f", {counted(incident.count, 'line')}")
    if incident.process or incident.pid:
        yield f"  Process: {incident.process or 'unnamed'}" + (f" (pid {incident.pid})" if incident.pid else "")
    yield f"  First line: {' '.join(incident.lines[0].split())}"
    for xid in incident.xids:
        known = CATALOG.get(xid)
        yield f"  Xid {xid}: " + (
            f"{known.name}. NVIDIA's advice: {ADVICE[known.action]}." if known else "not in the catalog."
        )
    yield f"  {_BY_SEVERITY.get(incident.severity or '') or _MEANING[incident.kind]}"
    if incident.demands_reboot:
        yield "  The driver demands a reboot; a reset will not do."


def caveats(report: Report) -> Iterator[str]:
    """What was not read as it stood."""
    if report.lines_cut:
        yield f"Cut {counted(report.lines_cut, 'line')} of more than {LINE_LIMIT // 1024} KiB."
    if report.user_space_faults:
        lines = counted(report.user_space_faults, "line")
        yield f"Ignored {lines} that user space wrote into the kernel log; --trust-user-lines counts them."


def hints(report: Report) -> Iterator[str]:
    if report.links_left_down:
        yield f"Hint: at the end of the log, still down: {', '.join(report.links_left_down)}. Check it if it is in use."
    if any(_BROKEN_INSTALL.search(line) for found in report.found for line in found.incident.lines):
        yield "Hint: the driver does not match its libraries, its firmware or this GPU; redo its installation."
    if report.out_of_memory_lines:
        yield (
            f"Hint: the driver ran out of memory ({counted(report.out_of_memory_lines, 'line')}). That blames nobody, "
            "but on a Spark or Jetson it can freeze the machine; leave the system more memory."
        )
    if all(found.incident.kind == "info" for found in report.found) and not report.broken:
        yield "No faults found."
        yield "Hint: if the machine froze or rebooted, try `journalctl -k -b -1 | fleethealth parse -`."
