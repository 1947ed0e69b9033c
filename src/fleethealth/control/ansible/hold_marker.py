"""Notes a hold on its machine, or takes the note away, as soon as a person has decided. Every survey does so too."""

from fleethealth.control.ansible.inventory import AnsibleOptions, Inventory
from fleethealth.control.ansible.runner import Ansible
from fleethealth.control.answers import error_text
from fleethealth.control.controller import Controller
from fleethealth.core.engine import Driver
from fleethealth.errors import FleetHealthError

ONLY_THIS_STORE = "it binds only this store"


def update_hold_marker(options: AnsibleOptions, inventory: Inventory, name: str, is_held: bool) -> str | None:
    """Returns what the person should know, if the machine is not as the store says."""
    configuration = inventory.configuration
    starts = Controller.open(configuration, Driver("a person"), lambda _event: None).survey_starts([name])
    if not starts:
        return None
    if starts[name]["store"] is None:
        return f"In observe mode nothing is written on the machine, so {ONLY_THIS_STORE}." if is_held else None
    try:
        result = Ansible(options, inventory).survey(starts, 60 + configuration.policy.hosts[name].survey_limit_seconds)
    except FleetHealthError as error:
        result = {name: {"msg": str(error)}}
    was_surveyed = "cursor" in result[name]
    if was_surveyed and bool(result[name].get("hold")) == is_held:
        return None
    why = "that needs root, as with -b" if was_surveyed else error_text(result[name])
    if is_held:
        return f"The hold could not be noted on the machine ({why}). Until a survey does that, {ONLY_THIS_STORE}."
    return f"The hold is still noted on the machine ({why}). The next survey takes that away."
