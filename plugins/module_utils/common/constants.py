# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Words that the machines and the controller both go by. They are stored, so none may be reworded."""

# The holders of a cordon, other than a controller. The guard's is for anyone to take over.
BY_HAND = "a playbook"
GUARD = "the guard"

REBOOT_GAP = "the machine has booted again, and no journal keeps the last boot's end"

HARDWARE_KINDS = ("memory_ecc", "off_bus", "gpu_hardware")
