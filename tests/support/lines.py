"""Kernel messages in the drivers' formats."""


def xid(number, text="channel 0x00000002", pid=None, name="python3", gpu="0000:3b:00"):
    process = f"pid={pid}, name={name}, " if pid else ""
    return f"NVRM: Xid (PCI:{gpu}): {number}, {process}{text}"


def nvgpu(text, level="ERR"):
    return f"nvgpu: 17000000.gpu {'nvgpu_some_function':>33}:143  [{level}]  {text}"


def recovery(number, name):
    return xid(154, f"GPU recovery action changed from 0x0 (None) to 0x{number} ({name})")


OFF_BUS = xid(79, "GPU has fallen off the bus.")
DOUBLE_BIT = xid(48, "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer")
CONTAINED = xid(94, "Contained: SM (0x1). RST: No, D-RST: No")
DOWN = "mlx5_core 0000:41:00.0 ens1f0np0: Link down"
UP = "mlx5_core 0000:41:00.0 ens1f0np0: Link up"
