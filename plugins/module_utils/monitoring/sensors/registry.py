# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Every sensor that runs on a machine."""

from __future__ import annotations

from . import bmc, board, gpu, memory, network, pcie, services, site_checks, storage, versions
from .base import Sensor, SensorOptions

_BUILT_IN = (
    *gpu.SENSORS,
    *pcie.SENSORS,
    *board.SENSORS,
    *network.SENSORS,
    *memory.SENSORS,
    *storage.SENSORS,
    *services.SENSORS,
    *versions.SENSORS,
    *bmc.SENSORS,
)


def sensors_for(options: SensorOptions) -> list[Sensor]:
    return [*_BUILT_IN, *site_checks.sensors_for(options.checks)]
