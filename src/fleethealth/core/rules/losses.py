"""What a machine lacks of what it should have, and a person's acceptance of that."""

from typing import NamedTuple

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.equipment import PORT_KINDS, ports_lacking
from fleethealth.core.checks import CHECKS
from fleethealth.core.model import RULES, Machine, State
from fleethealth.core.rules.baseline import give_up_port, gpus_of, to_return_with

_PORT_DOWN = RULES["T5"].code
_OF_THE_EQUIPMENT = ("gpus_missing", "nvlinks_down", "fabric_manager_down", "port_slow")
CODES = (*(code for code, check in CHECKS.items() if check.is_loss), _PORT_DOWN)


class Loss(NamedTuple):
    # That of the condition which tells of it.
    code: str
    text: str
    # Its burn-in would not let the machine return.
    bars_return: bool = True
    # The kind and name of a port, or a sensor and its part.
    place: tuple[str, str] = ("", "")


def _of_the_equipment(machine: Machine) -> list[Loss]:
    if machine.look is None:
        return []
    gpus, seen, best, found = gpus_of(machine.look), machine.look.equipment, machine.equipment, []
    if gpus < machine.expected_gpus:
        found.append(Loss("gpus_missing", f"it has {gpus} of its {machine.expected_gpus} GPUs"))
    if seen.get("nvlinks") is not None and seen["nvlinks"] < (best.get("nvlinks") or 0):
        found.append(Loss("nvlinks_down", f"{seen['nvlinks']} of its {best['nvlinks']} NVLinks are up"))
    if best.get("fabric_manager") and seen.get("fabric_manager") is False:
        found.append(Loss("fabric_manager_down", "Fabric Manager is not running"))
    for kind in (kind for kind in PORT_KINDS if kind in seen):
        needed = ports_lacking(to_return_with(machine).get(kind, {}), seen[kind])
        for name, text in ports_lacking(best.get(kind, {}), seen[kind]).items():
            found.append(Loss("port_slow" if name in seen[kind] else _PORT_DOWN, text, name in needed, (kind, name)))
    return found


def losses_of(machine: Machine) -> list[Loss]:
    """As of its last survey. That of a retired machine may be of any age."""
    if machine.is_replaced or machine.state is State.RETIRED:
        return []
    others = (
        Loss(each.code, each.reason, False, (each.sensor, each.gpu or each.part or ""))
        for each in machine.conditions
        if each.sensor and each.code in CODES and each.code not in _OF_THE_EQUIPMENT
    )
    return [*_of_the_equipment(machine), *others]


def accept(machine: Machine, loss: Loss) -> None:
    """What is set to nothing here is raised by the next survey to what the machine has."""
    (where, name), look = loss.place, machine.look
    if loss.code == "gpus_missing":
        machine.expected_gpus = gpus_of(look) if look else 0
    elif loss.code == "nvlinks_down":
        machine.equipment["nvlinks"] = look.equipment["nvlinks"] if look else 0
    elif loss.code == "fabric_manager_down":
        machine.equipment["fabric_manager"] = False
    elif loss.code in ("port_slow", _PORT_DOWN):
        give_up_port(machine, name)
    else:
        known = machine.best.get(where, {}).get(name, {})
        known.update(dict.fromkeys(known, 0))


def accept_whatever_it_has(machine: Machine) -> None:
    """For a retired machine, whose next survey will say what that is."""
    machine.expected_gpus, machine.equipment = 0, {"nvlinks": 0, "fabric_manager": False}
