import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.xid_catalog import ADVICE, CATALOG
from fleethealth.logfiles.skimming import likely_lines
from support.lines import nvgpu, recovery, xid

classify = Classifier().classify


def kind(message):
    line = classify(message)
    block = f"an ordinary line\n{message.replace(chr(10), '#012')}\n{'.' * 300}\n".encode()
    assert not line or len(list(likely_lines(block, block.lower(), b""))) == 1, "`parse` would skim past it"
    return line and line.kind


def test_the_catalog_is_whole():
    assert list(CATALOG) == list(range(1, 177))
    assert {entry.action for entry in CATALOG.values()} == set(ADVICE)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([8, 13, 31, 32, 43, 68, 69, 109], "app_fault"),
        ([48, 64, 94, 95, 140, 171, 172], "memory_ecc"),
        ([79], "off_bus"),
        ([46, 62, 74, 110, 119, 120, 143, 149, 158, 175], "gpu_hardware"),
        ([6, 38, 45, 63, 92, 106, 0, 177, 99999], "info"),
    ],
)
def test_xid_classes(numbers, expected):
    assert {kind(xid(number)) for number in numbers} == {expected}


@pytest.mark.parametrize(
    ("rest", "pid", "process"),
    [
        ("", None, None),
        (", pid=0, GPU has fallen off the bus.", None, None),
        (", pid=8828, Ch 00000008", 8828, None),
        (", pid='<unknown>', name=<unknown>, Ch 00000008", None, None),
        (", pid=7, name=KMS thread, channel 0x2", 7, "KMS thread"),
        (", pid=7, name=a, b, c, channel 0x2", 7, "a, b, c"),
        (", pid=7, name=x, pid=9, Ch 00000008", 7, "x, pid=9"),
        (", pid=7, name=python3", 7, "python3"),
        (", name=llama-server, channel 0x2", None, "llama-server"),
        (", pid=7, name=p, Ch 00000001 caused by previous Xid 149", 7, "p"),
    ],
)
def test_the_process_part(rest, pid, process):
    line = classify(f"NVRM: Xid (PCI:000f:01:00): 45{rest}")
    assert (line.xid, line.pid, line.process) == (45, pid, process)


@pytest.mark.parametrize("where", ["0000:0a", "0000:0A:00", "PCI:0000:0a:00", "PCI:0000:0a:00 GPU-I:01 GPU-CI:00"])
def test_every_spelling_of_an_address_is_the_same_gpu(where):
    assert (
        classify(f"NVRM: Xid ({where}): 79").gpu == classify("NVRM: GPU 0000:0a:00.0: GPU has fallen off the bus.").gpu
    )


@pytest.mark.parametrize(
    ("message", "expected", "demands_reboot"),
    [
        (recovery(1, "GPU Reset Required"), "gpu_hardware", False),
        (recovery(2, "Node Reboot Required"), "gpu_hardware", True),
        (recovery(1, "PF FLR"), "gpu_hardware", False),
        (recovery(2, "OS Reboot"), "gpu_hardware", True),
        (recovery(5, "Recover IMEX Domain"), "info", False),
        (xid(154, "GPU recovery action changed from 0x2 (Node Reboot Required) to 0x0 (None)"), "info", False),
    ],
)
def test_xid_154_is_read_by_its_new_action(message, expected, demands_reboot):
    assert (kind(message), classify(message).demands_reboot) == (expected, demands_reboot)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (xid(145, "RLW_RXPIPE  Nonfatal XC0 i0 Link 01"), "info"),
        (xid(145, "RLW_RXPIPE  Fatal   XC0 i0 Link 01"), "gpu_hardware"),
        (
            "NVRM: The NVIDIA GPU 0000:b3:00.0\nNVRM: (PCI ID: 10de:1) has\nNVRM: fallen off the bus and is not",
            "off_bus",
        ),
        ("NVRM: GPU at 0000:01:00.0 has fallen off the bus.", "off_bus"),
        ("NVRM: GPU 000f:01:00.0: RmInitAdapter failed! (0x62:0x65:1)", "gpu_hardware"),
        ("NVRM: GPU 000f:01:00.0: RmInitAdapter failed! (0x24:0x51:1)", "setup_error"),
        ("NVRM: nvAssertOkFailedNoLog: Assertion failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST]", "off_bus"),
        ("NVRM: nvAssertOkFailedNoLog: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED]", "gpu_hardware"),
        ("NVRM: GPU1 kgmmuCheckMemSubsysError_IMPL: Memory Subsystem Error detected.", "gpu_hardware"),
        ("NVRM: ksec2PrepareBootCommands_GB20B: SEC2 secure boot partition timed out.", "gpu_hardware"),
        ("NVRM: API mismatch: the client has the version 580.1", "info"),
        ("mlx5_core 0000:01:00.0: print_health_info:1:(pid 0): PCI slot is unavailable", "nic_lost"),
        ("mlx5_core 0000:01:00.0 mlx5_0: Port: 1 Link ACTIVE", "link_up"),
        ("NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x61:0x56:2074)", "setup_error"),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress", "info"),
        (nvgpu("[MMU FAULT] mmu engine id:  18"), "app_fault"),
        (nvgpu("channel 3 generated a mmu fault"), "app_fault"),
        (nvgpu("sm machine check err. gpc_id(0)"), "app_fault"),
        (nvgpu("ctxsw timeout error: active engine id =0"), "app_fault"),
        (nvgpu("error notifier set to 43 for ch 1"), "info"),
        (nvgpu("uncorrected ecc l1 data error"), "memory_ecc"),
        (nvgpu("GPU has disappeared from bus!!"), "off_bus"),
        (nvgpu("common/a.c:12 SW quiesce requested"), "gpu_hardware"),
        ("igc 0000:06:00.0 enp6s0: PCIe link lost, device now detached", "nic_lost"),
        ("ixgbe 0000:01:00.0: Adapter removed", "nic_lost"),
    ],
)
def test_other_faults(message, expected):
    assert kind(message) == expected


@pytest.mark.parametrize(
    ("prefix", "down", "up"),
    [
        ("mlx5_core 0002:01:00.0 enP2p1s0: ", "Link down", "Link up"),
        ("nvethernet a808a10000.ethernet enP2p1s0: ", "Link is Down", "Link is Up - 1Gbps/Full - flow control off"),
        ("r8127: enP2p1s0: ", "link down", "link up"),
        ("igb 0000:01:00.0 enP2p1s0: igb: enP2p1s0 ", "NIC Link is Down", "NIC Link is Up 1000 Mbps Full Duplex"),
        ("igb: enP2p1s0 ", "NIC Link is Down", "NIC Link is Up 1000 Mbps Full Duplex"),
        ("ice 0000:01:00.0 enP2p1s0: ", "NIC Link is Down", "NIC Link is up 25 Gbps Full Duplex"),
        ("bnxt_en 0000:01:00.0 enP2p1s0: ", "NIC Link is Down", "NIC Link is Up, speed unknown"),
        ("atlantic 0000:01:00.0 enP2p1s0: atlantic: link change ", "old 1000 new 0", "old 0 new 1000"),
        ("r8152 2-1:1.0 enP2p1s0: ", "carrier off", "carrier on"),
    ],
)
def test_link_lines(prefix, down, up):
    found = [(kind(prefix + state), classify(prefix + state).interface) for state in (down, up)]
    assert found == [("link_down", "enP2p1s0"), ("link_up", "enP2p1s0")]


@pytest.mark.parametrize(
    "message",
    [
        "r8169 0000:06:00.0 eth0: RTL8168h/8111h, 00:00:5e:00:53:01, XID 541, IRQ 152",
        "NVRM: _kgspLogXid119: ***** GSP Timeout *****",
        "NVRM: GPU at PCI:0000:01:00: GPU-00000000",
        "NVRM: GPU1 rpcRmApiControl_dce: NVRM_RPC_DCE: Failed RM ctrl call",
        "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY]",
        "NVRM: Xid 79, [4242]: segfault at 0 ip 0000 sp 0000 error 4",  # a program that named itself so
        f"audit: comm=x {xid(79)}",
        nvgpu("sm_lrf_ecc_corrected"),
        nvgpu("tstg ecc error corrected"),
        nvgpu("ecc error count corrected: 1, uncorrected 0"),
        nvgpu("ecc counter allocate failed"),
        nvgpu("Failed to quiesce HWPM streamout"),
        nvgpu("page fault error", level="DBG"),
        "tegra-vi4 15700000.vi: error notifier set to 1",
        "ata1: SATA link down (SStatus 0 SControl 300)",
        "pcieport 0000:00:1c.0: pciehp: Slot(0): Link Down",
        "tegra194-pcie a8084000.pcie: Link is up",
        "tegra194-pcie 14100000.pcie: Phy link never came up",
        "scsi host7: Link down",
        "mtk-pcie pcie0: link down",
        "enP7s7: pci link is down",
        "atlantic: link change old 1000 new 100",
        "IPv6: ADDRCONF(NETDEV_CHANGE): eth0: link becomes ready",
        "docker0: port 1(veth1) entered disabled state",
    ],
)
def test_look_alikes_give_nothing(message):
    assert classify(message) is None


def test_a_site_can_reclass_xids_and_add_patterns():
    patterns = [{"pattern": r"CMD_SYNC timeout", "kind": "gpu_hardware"}, {"pattern": "name=canary", "kind": "none"}]
    site = Classifier({"109": "gpu_hardware", 79: "none", 94: "memory_ecc"}, patterns).classify
    assert (site(xid(109)).kind, site(xid(79)), site(xid(94)).severity) == ("gpu_hardware", None, None)
    assert site("arm-smmu-v3 arm-smmu-v3.1.auto: CMD_SYNC timeout at 0x1").kind == "gpu_hardware"
    assert site(xid(31, pid=5, name="canary")) is None
