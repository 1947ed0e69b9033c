# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What nvgpu prints, the driver of Orin and older Jetsons."""

from __future__ import annotations

from .line_rules import FAILED_FIRMWARE_BOOT, FAILED_START, LazyPattern, Line, first_match

# Its groups are the GPU, the level and the text.
NVGPU = LazyPattern(r"nvgpu: +(?:([0-9a-f]{8})\.\w+:? +)?(?:\w+:(?:\d+)? +)?(?:\[(ERR|WRN|DBG|INFO)\] *)?(.*)")
_NOTIFIER = LazyPattern(r"error notifier set to (\d+) for ch \d+(?: owned by (.{1,15}))?")
_REQUESTED_CHANNEL_RESET = "43"
_RULES = (
    (LazyPattern(r"GPU has disappeared from bus"), Line("off_bus")),
    (LazyPattern(r"ecc error count corrected: \d+, uncorrected|ecc counter"), None),
    (LazyPattern(r"sm_\w{1,60}_ecc_uncorrected|.{0,60}(?:ecc error uncorrected|uncorrected ecc )"), Line("memory_ecc")),
    (
        LazyPattern(r"Entering SW Quiesce|(?:\S+ )?SW quiesce (?:requested|thread running)|Rebooting system"),
        Line("gpu_hardware"),
    ),
    (
        LazyPattern(
            r"(?:\S{1,80} ){1,2}ucode get fail|RISCV ucode loading failed"
            r"|failed to load (?:\S{1,80} (?:ucode|sig)\b|netlist image)"
        ),
        Line("setup_error", cause="firmware"),
    ),
    # The compression store is the one large, contiguous block that the driver needs in order to start.
    (
        LazyPattern(r"Failed to allocate comptags|Failed initialization for: \S{0,20}cbc_init_support"),
        Line("setup_error", cause="no_memory"),
    ),
    (LazyPattern(r"failed to request (?:\S{1,20} intr )?irq"), Line("setup_error", cause="interrupts")),
    (
        LazyPattern(r"ACR bootstrap failed|Bootstrap HS ACR failed|Failed initialization for:"),
        Line("gpu_hardware", symptom=FAILED_START),
    ),
    (
        LazyPattern(r"flcn-\d+: HS ucode boot (?:failed|timed out)|LSF Load failed|Unable to recover GR falcon"),
        Line("gpu_hardware", symptom=FAILED_FIRMWARE_BOOT),
    ),
    (
        LazyPattern(
            r"page fault error|\[MMU FAULT\]|mmu fault (?:id=|on engine)|(?:TSG|channel) \d+ generated a mmu fault"
            r"|sm machine check err|(?:Host pfifo |fifo )?ctxsw timeout error|Job on channel \d+ timed out"
            r"|preempt timed out for tsgid"
        ),
        Line("app_fault"),
    ),
)


def nvgpu_line(message: str) -> Line | None:
    match = NVGPU.match(message)
    if not match or (match.group(2) or "").upper() in ("DBG", "INFO"):
        return None
    gpu, text = match.group(1), match.group(3)
    notifier = _NOTIFIER.match(text)
    if notifier:
        kind = "info" if notifier.group(1) == _REQUESTED_CHANNEL_RESET else "app_fault"
        return Line(kind, gpu=gpu, process=(notifier.group(2) or "").strip() or None)
    line = first_match(_RULES, text)
    return line and line._replace(gpu=gpu)
