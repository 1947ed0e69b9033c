"""An inventory of 10,000, of which five answer. The others have addresses that cannot resolve, and are never tried."""

import contextlib
import json

import pytest
import yaml

from support.servers.openssh import OpenSshFleet
from support.servers.postgres import PostgresServer

RACK_SIZE, ANSWERING = 40, 5
LIMIT = "--limit=node-*"
SETTINGS = {
    "fleethealth_skip_sensors": ["bmc"],  # its BMCs do not exist
    "fleethealth_budget": "5%",
    "fleethealth_power": "redfish",
    "fleethealth_bmc_address": "bmc-{{ inventory_hostname }}.{{ domain }}",
    "fleethealth_bmc_user": "admin",
    "fleethealth_node_name": "{{ inventory_hostname | replace('-', '') }}",
    "fleethealth_drain_units": ["inference", "exporter"],
    "fleethealth_bmc_password": "unused",
    "domain": "example.invalid",
}


def _write(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(document))


@contextlib.contextmanager
def large_fleet(folder, python, size=10_000):
    with OpenSshFleet(folder).start(ANSWERING, python=python).lighten() as fleet:
        own = json.loads(fleet.inventory.read_text())["all"]
        racks = {}
        for rack in range(-(-size // RACK_SIZE)):
            names = [
                f"gpu-{rack}-{slot}"
                for slot in range(min(RACK_SIZE, size - rack * RACK_SIZE) - (0 if rack else ANSWERING))
            ]
            hosts = {
                name: {"ansible_host": f"{name}.example.invalid", "fleethealth_links": {f"leaf-{rack}": ["eth0"]}}
                for name in names
            }
            racks[f"rack_{rack}"] = {"hosts": hosts}
            _write(folder / f"group_vars/rack_{rack}.yml", {"fleethealth_burn_in_seconds": 60 + rack % 3})
            _write(folder / f"host_vars/{names[0]}.yml", {"fleethealth_intermittent": True})
        racks["rack_0"]["children"] = {"answering": own}
        _write(folder / "group_vars/gpus.yml", SETTINGS)
        _write(folder / "group_vars/all.yml", {"fleethealth_state": own["vars"].pop("fleethealth_state")})
        fleet.inventory = folder / "hosts.yml"
        _write(fleet.inventory, {"gpus": {"children": racks}})
        yield fleet


def stores(folder):
    """An empty one of each kind, with its name."""
    yield "SQLite", str(folder / "state.db")
    try:
        server = PostgresServer()
    except pytest.skip.Exception as reason:
        print(f"PostgreSQL: not measured: {reason}")
        return
    try:
        yield "PostgreSQL", server.new_database()
    finally:
        server.remove()
