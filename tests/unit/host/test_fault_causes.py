"""Set-up errors, and faults of the host and of NICs: each line alone, in its context, and in a saved log."""

import io
import json

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.descriptions import describe_signal
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import (
    LogOptions,
    read_kernel_faults,
    setup_errors,
)
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host
from fleethealth.logfiles.reader import LogReader
from support.lines import CONTAINED, OFF_BUS, nvgpu, xid

GPU, CARD, PORT, ORIN = "0000:3b:00", "0000:41:00", "0000:3a:02", "17000000"
DIMM = "CPU_SrcID#0_MC#1_Chan#0_DIMM#1"


def rm(text, gpu=GPU):
    return f"NVRM: GPU {gpu}.0: {text}"


def failed_start(codes="0x62:0x40:1860", gpu=GPU):
    return rm(f"RmInitAdapter failed! ({codes})", gpu)


def mlx5(text, function=0):
    return f"mlx5_core {CARD}.{function}: some_function:812:(pid 0): {text}"


def io_error(disk, what="I/O", op="0x1:(WRITE)"):
    return f"{what} error, dev {disk}, sector 4096 op {op} flags 0x0 phys_seg 1 prio class 0"


def machine_check(status):
    return f"mce: [Hardware Error]: CPU 4: Machine Check: 0 Bank 7: {status}"


def firmware_report(severity, section):
    texts = (f"event severity: {severity}", f" Error 0, type: {severity}", f"  section_type: {section}")
    return [f"{{2}}[Hardware Error]: {text}" for text in texts]


def bus_error(severity):
    return f"pcieport {PORT}.0: PCIe Bus Error: severity={severity}, type=Transaction Layer, (Receiver ID)"


def cannot_recover(driver):
    return f"{driver} {GPU}.0: AER: can't recover (no error_detected callback)"


NO_VBIOS = rm("Failed to copy vbios to system memory.")
NO_GSP_FILE = f"nvidia {GPU}.0: Direct firmware load for nvidia/570.1/gsp_ga10x.bin failed with error -2"
NO_ORIN_FILE = "gk20a 17000000.gpu: Direct firmware load for ga10b/fecs.bin failed with error -2"
ACR_FAILED = nvgpu("ACR bootstrap failed")
ORIN_FAILED = nvgpu("Failed initialization for: g->ops.acr.acr_construct_execute")
FIRMWARE_HALTED = nvgpu("flcn-1: HS ucode boot failed, err 1b")
NOT_RECOVERED = f"pcieport {PORT}.0: AER: device recovery failed"
UNPLUGGED = "usb 2-1.4: USB disconnect, device number 5"
EXT4_ERROR = "EXT4-fs error (device sdb1): ext4_find_entry:1455: inode #2: comm ls: reading directory lblock 0"
NO_MEMORY = "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)"

# For each kind, cause and component, lines that say so alone.
FAULTS = {
    ("setup_error", "no_memory", GPU): [failed_start("0x24:0x51:1")],
    ("setup_error", "no_memory", ORIN): [
        nvgpu("Failed to allocate comptags"),
        nvgpu("Failed initialization for: g->ops.cbc.cbc_init_support"),
    ],
    ("setup_error", "firmware", GPU): [failed_start("0x61:0x56:1")],
    ("setup_error", "firmware", None): ["NVRM: GPU0 RmFetchGspRmImages: No firmware image found"],
    ("setup_error", "firmware", ORIN): [
        nvgpu("acr.bin ucode get fail for ga10b"),
        nvgpu("LS falcon-2 ucode get failed"),
        nvgpu("failed to load pmu ucode!!"),
        nvgpu("failed to load fecs sig"),
        nvgpu("failed to load netlist image!!"),
    ],
    ("setup_error", "vbios", GPU): [NO_VBIOS, failed_start("0x30:0xffff:1")],
    ("setup_error", "vbios", None): ["NVRM: kgspInitRm_IMPL: failed to extract VBIOS image from ROM: 0x25"],
    ("setup_error", "bar", GPU): [
        f"NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:\nNVRM: BAR0 is 0M @ 0x0 (PCI:{GPU}.0)",
        f"NVRM: BAR1 is 0M @ 0x0 (PCI:{GPU}.0)",
        f"nvidia {GPU}.0: BAR 1 [mem size 0x1000 64bit pref]: not assigned; can't enable device",
        f"nvidia {GPU}.0: can't enable device: BAR 0 [mem 0x1000-0x1fff] not claimed",
        rm("Failed to map regs registers!!"),
    ],
    ("setup_error", "bar", None): [
        "NVRM: request_mem_region failed for 16M @ 0xf6000000. This can",
        "NVRM: FATAL: Failed to re-allocate BAR1.",
        "NVRM: Fatal Error while attempting to resize PCIe BARs.",
    ],
    ("setup_error", "interrupts", GPU): [
        rm("No interrupts of any type are available. Cannot use this GPU."),
        rm("request_irq() failed (-22)"),
        rm("Tried to get IRQ 16, but another driver"),
        failed_start("0x11:0x45:1"),
    ],
    ("setup_error", "interrupts", None): ["NVRM: Can't find an IRQ for your NVIDIA card!"],
    ("setup_error", "interrupts", ORIN): [nvgpu("failed to request stall intr irq @ 7")],
    ("setup_error", "power_cable", GPU): [rm("GPU does not have the necessary power cables connected.")],
    ("setup_error", "unsupported_gpu", GPU): [
        f"NVRM: The NVIDIA GPU {GPU}.0 (PCI ID: 10de:1)\nNVRM: installed in this system is not supported by open",
        failed_start("0x22:0x56:1"),
    ],
    ("host_fault", "memory", DIMM): [f"EDAC MC1: 1 UE memory read error on {DIMM} (channel:0 slot:1 page:0x1)"],
    ("host_fault", "memory", "P0 CHANNEL A"): ["EDAC MC0: 1 UE on P0 CHANNEL A (csrow:0 channel:0 page:0x1)"],
    ("host_fault", "memory", None): [
        "EDAC MC0: 1 UE Multi-bit ECC on unknown memory (node:0 card:1 page:0x1)",
        machine_check("bd80000000100090"),
        "mce: Uncorrected hardware memory error in user-access at 3710b3400",
        "Memory failure: 0x3710b3: recovery action for dirty LRU page: Recovered",
    ],
    ("host_fault", "cpu", None): [
        machine_check("b200000000070005"),
        "[Hardware Error]: Uncorrected, software restartable error.",
        "Kernel panic - not syncing: Fatal machine check",
        "EDAC DEVICE0: UE: cache instance: cpu0 block: L2 count: 1 'parity'",
    ],
    ("host_fault", "disk", "nvme1n1"): [
        io_error("nvme1n1"),
        "blk_update_request: " + io_error("nvme1n1", "critical medium", "0x0:(READ)"),
        "block nvme1n1: no available path - failing I/O",
        "md/raid1:md0: Disk failure on nvme1n1, disabling device.\nmd/raid1:md0: Operation continuing on 1 devices.",
        "md/raid0md0: Disk failure on nvme1n1 detected, failing array.",
    ],
    ("host_fault", "disk", "nvme1"): [
        "nvme nvme1: I/O tag 5 (0005) opcode 0x2 (I/O Cmd) QID 3 timeout, reset controller",
        "nvme nvme1: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff",
        "nvme nvme1: Disabling device after reset failure: -19",
    ],
    ("host_fault", "disk", "sda"): [
        "print_req_error: I/O error, dev sda, sector 8",
        "sd 0:0:0:0: [sda] tag#3 Sense Key : Medium Error [current]",
    ],
    ("host_fault", "disk", "mmcblk0p1"): ["Buffer I/O error on dev mmcblk0p1, logical block 0, lost sync page write"],
    ("host_fault", "disk", "md127"): ["md/raid:md127: Cannot continue operation (2/4 failed)."],
    ("host_fault", "filesystem", "sdb1"): [
        EXT4_ERROR,
        "EXT4-fs (sdb1): Remounting filesystem read-only",
        "Aborting journal on device sdb1-8.",
        "BTRFS: error (device sdb1: state A) in btrfs_commit_transaction:2460: errno=-5 IO failure",
        "BTRFS info (device sdb1 state EA): forced readonly",
        "BTRFS error (device sdb1): bdev /dev/sdb1 errs: wr 1, rd 0, flush 0, corrupt 0, gen 0",
    ],
    ("host_fault", "filesystem", "dm-0"): [
        "XFS (dm-0): log I/O error -5",
        "XFS (dm-0): Metadata CRC error detected at xfs_agf_read_verify+0x1/0x2 [xfs], xfs_agf block 0x1",
        "XFS (dm-0): Corruption of in-memory data (0x8) detected at f+0x1/0x2 (a.c:1).  Shutting down filesystem.",
        "XFS (dm-0): Filesystem has been shut down due to log error (0x2).",
    ],
    ("host_fault", "pcie", PORT): [bus_error("Uncorrected (Fatal)"), bus_error("Uncorrectable (Fatal)"), NOT_RECOVERED],
    ("nic_fault", "firmware_dead", CARD): [
        mlx5("device's health compromised - reached miss count"),
        mlx5("CREATE_MKEY(0x200) timeout. Will cause a leak of a command resource"),
        mlx5("cmd[3]: QUERY_VPORT_COUNTER(0x770) No done completion"),
        mlx5("Firmware over 120000 MS in pre-initializing state, aborting"),
        mlx5("health recovery failed"),
    ],
    ("nic_fault", "hardware_error", CARD): [mlx5("synd 0x8: unrecoverable hardware error")],
    ("nic_fault", "overheated", CARD): [mlx5("Health issue observed, High temperature, severity(2) CRITICAL:")],
    ("nic_fault", "failed_start", CARD): [mlx5("mlx5_init_one failed with error code -110")],
    ("nic_lost", None, None): [mlx5("health recovery flow aborted, PCI reads still not working")],
    ("gpu_hardware", None, None): [
        cannot_recover("nvidia"),
        failed_start("0x31:0xffff:1"),
        "NVRM: GPU2 knvlinkDiscoverPostRxDetLinks_GH100: Getting peer1's postRxDetLinkMask failed!",
    ],
}
HEALTHY = [
    mlx5("Detected insufficient power on the PCIe slot (27W)."),
    mlx5("ACCESS_REG(0x805) op_mod(0x1) failed, status bad operation(0x2), syndrome (0x1), err(-22)"),
    mlx5("cmd[0]: ACCESS_REG(0x805) recovered after timeout"),
    mlx5("ACCESS_REG(0x805) timeout. Will cause a leak of a command resource"),
    mlx5("mlx5_init_one failed with error code -517"),
    mlx5("synd 0x1: firmware internal error"),
    f"mlx5_core {CARD}.0: Port module event[error]: module 0, Cable error, High Temperature",
    NO_MEMORY,
    NO_GSP_FILE,
    NO_ORIN_FILE,
    nvgpu("failed to load netlist NETD_img.bin", "WRN"),
    nvgpu("DMA alloc FAILED: [sysmem] size=4096", "INFO"),
    "cma: cma_alloc: reserved: alloc failed, req-size: 256 pages, ret: -12",
    "NVRM: No address space to allocate resized BAR1.",
    "NVRM: The NVIDIA probe routine was not called for 1 device(s).",
    "NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!",
    rm("Failed to enable MSI; falling back to PCIe virtual-wire interrupts."),
    f"pci {GPU}.0: BAR 1: failed to assign [mem size 0x1000 64bit pref]",
    "platform regulatory.0: Direct firmware load for regulatory.db failed with error -2",
    bus_error("Corrected"),
    bus_error("Uncorrected (Non-Fatal)"),
    f"pcieport {PORT}.0: AER: device recovery successful",
    f"EDAC MC1: 1 CE memory read error on {DIMM} (channel:0 slot:1 page:0x1)",
    "EDAC MC0: Giving out device to module skx_edac controller Skylake Socket#0 IMC#0: DEV 0000:3a:0a.0 (INTERRUPT)",
    "mce: [Hardware Error]: Machine check events logged",
    machine_check("8c00004000010090"),
    machine_check("ee0000000040110a"),
    "[Hardware Error]: event severity: fatal",
    *map(io_error, ["loop3", "fd0", "sr0", "nbd1", "zram0", "mmcblk0rpmb"]),
    io_error("sda", "critical target", "0x3:(DISCARD)"),
    io_error("sda", "critical target", "0x9:(WRITE_ZEROES)"),
    io_error("nvme0n1", "operation not supported"),
    "Buffer I/O error on dev dm-7, logical block 16, async page read",
    "nvme nvme0: I/O 12 QID 3 timeout, completion polled",
    "nvme nvme0: I/O 12 QID 3 timeout, aborting",
    "nvme nvme0: Shutdown timeout set to 8 seconds",
    EXT4_ERROR.replace("sdb1", "loop2"),
    "EXT4-fs (sda1): re-mounted. Opts: errors=remount-ro",
    "EXT4-fs (sda1): error count since last fsck: 2",
    "XFS (sda1): User initiated shutdown received.",
    "BTRFS info (device sda1): bdev /dev/sda1 errs: wr 1, rd 0, flush 0, corrupt 0, gen 0",
    "md/raid1:md0: active with 2 out of 2 mirrors",
    # Programs that have named themselves after a fault.
    "EDAC MC0: 1 UE [77]: segfault at 0 ip 1 sp 2 error 4 in x on y (z[1+2]",
    "I/O error, dev [77]: segfault at 0 ip 1 sp 2 error 4 in sda, sector",
    f"audit: comm={io_error('sda')}",
]


class Machine:
    """A host's kernel log, which is read after each line, as the follower may read it."""

    def __init__(self, root):
        self._log, self._lines, self._cursor, self.signals = root / "dev/kmsg", 0, None, {}
        files = {"dev/kmsg": "", "proc/sys/kernel/random/boot_id": "0" * 32, "proc/uptime": "9000.0 0"}
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        self.host = Host(str(root))

    def log(self, at, message):
        escaped = message.replace("\n", "\\x0a")
        with self._log.open("a") as log:
            log.write(f"3,{self._lines},{round(at * 1e6)},-;{escaped}\n")
        self._lines += 1
        found = read_kernel_faults(self.host, self._cursor, LogOptions())
        self._cursor = json.loads(json.dumps(found["cursor"]))
        self.signals.update({signal["id"]: signal for signal in found["signals"]})


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def faults(machine):
    """All but the notes, on which a survey and `parse` must agree. A number among the messages is a pause."""

    def read(*story):
        at, saved = 200.0, ""
        for step in story:
            at += 0.01 if isinstance(step, str) else step
            if isinstance(step, str):
                machine.log(at, step)
                saved += f"[{at:12.6f}] {step.replace(chr(10), '#012')}\n"
        parsed = [vars(found.incident) for found in LogReader(Classifier()).read(io.BytesIO(saved.encode())).found]
        live, offline = (
            [(each["kind"], each["cause"], each["component"]) for each in signals]
            for signals in (machine.signals.values(), parsed)
        )
        assert live == offline
        return [each for each in live if each[0] != "info"]

    return read


@pytest.mark.parametrize(("message", "fault"), [(line, fault) for fault, lines in FAULTS.items() for line in lines])
def test_a_fault_has_its_kind_cause_and_component(faults, message, fault):
    assert faults(message) == [fault]


@pytest.mark.parametrize("message", HEALTHY)
def test_what_healthy_machines_print_asks_for_nobody(faults, message):
    assert faults(message) == []


HARDWARE = ("gpu_hardware", None, None)
STORIES = {
    "a failed start is its set-up error's": ([NO_VBIOS, failed_start()], [("setup_error", "vbios", GPU)]),
    "so is a later one": ([NO_VBIOS, 3600, failed_start()], [("setup_error", "vbios", GPU)] * 2),
    "but not another GPU's": ([NO_VBIOS, failed_start(gpu=CARD)], [("setup_error", "vbios", GPU), HARDWARE]),
    "nor one after the GPU has run": (
        [NO_VBIOS, 600, xid(31), 600, failed_start()],
        [("setup_error", "vbios", GPU), ("app_fault", None, None), HARDWARE],
    ),
    "an error that names no GPU takes the next name": (
        ["NVRM: RmFetchGspRmImages: No firmware image found", failed_start()],
        [("setup_error", "firmware", GPU)],
    ),
    "and explains nothing later": (
        ["NVRM: RmFetchGspRmImages: No firmware image found", 60, failed_start()],
        [("setup_error", "firmware", None), HARDWARE],
    ),
    "a missing file explains a failed start": ([NO_GSP_FILE, failed_start()], [("setup_error", "firmware", GPU)]),
    "an optional one does not": ([NO_GSP_FILE.replace("gsp_", "gsp_log_"), failed_start()], [HARDWARE]),
    "nor one of long ago": ([NO_GSP_FILE, 60, failed_start()], [HARDWARE]),
    "nor one that was found elsewhere": ([NO_ORIN_FILE, FIRMWARE_HALTED, ACR_FAILED, ORIN_FAILED], [HARDWARE]),
    "a failed allocation explains a failed start": ([NO_MEMORY, failed_start()], [("setup_error", "no_memory", GPU)]),
    "an Orin's too": (
        ["cma: cma_alloc: linux,cma: alloc failed, req-size: 9 pages, ret: -12", ORIN_FAILED],
        [("setup_error", "no_memory", ORIN)],
    ),
    "an Orin fails in other words at its next try": (
        [nvgpu("Failed to allocate comptags"), 900, FIRMWARE_HALTED, ACR_FAILED, ORIN_FAILED],
        [("setup_error", "no_memory", ORIN)] * 2,
    ),
    "a set-up error hides no Xid": ([NO_VBIOS, xid(62)], [("setup_error", "vbios", GPU), HARDWARE]),
    "a lost GPU has no VBIOS": ([OFF_BUS, NO_VBIOS, failed_start("0x30:0xffff:1")], [("off_bus", None, None)]),
    "a GPU's failed recovery is one fault": (
        [cannot_recover("nvidia"), cannot_recover("snd_hda_intel"), 1, NOT_RECOVERED],
        [HARDWARE],
    ),
    "a dock's is none": ([bus_error("Uncorrected (Non-Fatal)"), cannot_recover("thunderbolt"), NOT_RECOVERED], []),
    "another card's needs a person": ([cannot_recover("mpt3sas"), NOT_RECOVERED], [("host_fault", "pcie", PORT)]),
    "the firmware reports bad memory": (
        firmware_report("recoverable", "memory error"),
        [("host_fault", "memory", None)],
    ),
    "or a processor": (firmware_report("fatal", "ARM processor error"), [("host_fault", "cpu", None)]),
    "or what it has corrected": (firmware_report("corrected", "memory error"), []),
    "or what PCIe may recover": (firmware_report("recoverable", "PCIe error"), []),
    "an unplugged disk": ([UNPLUGGED, io_error("sdb"), 600, EXT4_ERROR], []),
    "one that was idle": ([UNPLUGGED, "sd 6:0:0:0: [sdb] Synchronizing SCSI cache", 600, EXT4_ERROR], []),
    "a card reader": (["sd 6:0:0:0: [sdb] Attached SCSI removable disk", 600, io_error("sdb")], []),
    "the next disk of that name": (
        [UNPLUGGED, io_error("sdb"), 60, "sd 7:0:0:0: [sdb] Attached SCSI disk", io_error("sdb")],
        [("host_fault", "disk", "sdb")],
    ),
    "a keyboard excuses no disk": (
        [UNPLUGGED, io_error("nvme0n1"), 60, io_error("sda")],
        [("host_fault", "disk", "nvme0n1"), ("host_fault", "disk", "sda")],
    ),
    "nothing excuses a bad medium": ([UNPLUGGED, io_error("sdb", "critical medium")], [("host_fault", "disk", "sdb")]),
    "a disk is one, whatever it is called": (
        [io_error("nvme1n1"), io_error("nvme1n1p2"), "nvme nvme1: Removing after probe failure status: -19"],
        [("host_fault", "disk", "nvme1n1")],
    ),
    "a storm on many disks": (
        [io_error(f"sd{letter}") for letter in "abcdefghijkl" * 3],
        [("host_fault", "disk", f"sd{letter}") for letter in "abcd"],
    ),
    "a card's ports are one": (
        [mlx5("device's health compromised - reached miss count", function) for function in (0, 1)],
        [("nic_fault", "firmware_dead", CARD)],
    ),
}


@pytest.mark.parametrize(("story", "expected"), STORIES.values(), ids=STORIES)
def test_a_line_is_read_by_those_before_it(faults, story, expected):
    assert faults(*story) == expected


@pytest.mark.parametrize(
    ("story", "file"),
    [
        ([NO_GSP_FILE, "NVRM: RmFetchGspRmImages: No firmware image found"], "nvidia/570.1/gsp_ga10x.bin"),
        ([NO_ORIN_FILE, nvgpu("failed to load fecs ucode!!"), ORIN_FAILED], "ga10b/fecs.bin"),
        ([nvgpu("acr-gsp.text.bin ucode get fail for ga10b")], "acr-gsp.text.bin"),
    ],
)
def test_the_missing_firmware_file_is_named(faults, machine, story, file):
    faults(*story)
    (signal,) = setup_errors(machine.host, LogOptions())
    assert describe_signal(signal).endswith(f"could not load its firmware file {file}")
    assert describe_signal(machine.signals[signal["id"]]) == describe_signal(signal)


@pytest.mark.parametrize(
    ("story", "is_consequence"),
    [
        ([xid(62), 10, xid(109, pid=7)], True),
        ([xid(62), 400, xid(109, pid=7)], False),
        ([xid(62, gpu=CARD), xid(109, pid=7)], False),
        ([xid(109, pid=7), xid(62), xid(109, pid=7)], False),
        ([CONTAINED, xid(31, pid=7)], False),
    ],
)
def test_a_programs_fault_after_a_hardware_fault_is_its_consequence(faults, machine, story, is_consequence):
    faults(*story)
    (signal,) = (each for each in machine.signals.values() if each["kind"] == "app_fault")
    assert signal["consequence"] is is_consequence


@pytest.mark.parametrize(
    "message",
    [
        "NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x1, requiring os reboot to recover.",
        "nvidia-uvm: uvm_global.c:425 uvm_global_set_fatal_error_impl[pid:9] Encountered a global fatal error: ECC",
    ],
)
def test_a_fatal_uvm_error_demands_a_reboot(faults, machine, message):
    assert faults(message) == [HARDWARE]
    assert [signal["demands_reboot"] for signal in machine.signals.values()] == [True]


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ("Row Remapper: (0x1) - Attempting to remap a row that is already pending remapping.", None),
        ("DRAM Retirement failed due to pending row remap at 0x1", None),
        ("DRAM Retirement failed due to no spare for retirement at 0x1", "permanent"),
        ("Row Remapper Error: (0x1) - All reserved rows for bank are remapped", "permanent"),
    ],
)
def test_an_xid_64_that_waits_for_a_reset_is_not_permanent(text, severity):
    line = Classifier().classify(xid(64, text, pid=7))
    assert (line.kind, line.severity) == ("memory_ecc", severity)


def test_a_site_can_assign_the_kinds_that_need_a_person():
    patterns = [
        {"pattern": "^megaraid_sas .* FAULT", "kind": "host_fault", "cause": "disk"},
        {"pattern": "vbios", "kind": "gpu_hardware"},
    ]
    classify = Classifier({143: "setup_error"}, patterns).classify
    found = map(classify, ["megaraid_sas 0000:18:00.0: FW in FAULT state", NO_VBIOS, xid(143)])
    assert [(line.kind, line.cause) for line in found] == [
        ("host_fault", "disk"),
        ("gpu_hardware", None),
        ("setup_error", None),
    ]


@pytest.mark.parametrize(
    ("xid_classes", "entry", "said"),
    [
        ({13: "host_fault"}, {"kind": "info"}, "not a kind that it can have"),
        ({}, {"kind": "host_fault"}, "needs a cause, one of memory"),
        ({}, {"kind": "host_fault", "cause": "fan"}, "needs a cause, one of memory"),
        ({}, {"kind": "off_bus", "cause": "disk"}, "take a cause"),
        ({}, {"kind": "nic_fault", "cause": "Too Hot"}, "a short word"),
    ],
)
def test_a_kind_or_cause_that_makes_no_sense_is_refused(xid_classes, entry, said):
    with pytest.raises(HostError, match=said):
        Classifier(xid_classes, [{"pattern": "x", **entry}])
