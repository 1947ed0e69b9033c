import pytest

from fleethealth.lab.machine import Machine
from support.direct import DirectFleet, quick


@pytest.fixture
def machines(tmp_path):
    """Installed from one image, so they share a machine-id."""
    return [quick(Machine.create(tmp_path, name, "server")) for name in ("one", "two", "three")]


@pytest.fixture
def one(machines):
    return machines[0]


@pytest.fixture
def fleet(state, machines):
    made = DirectFleet(state, {"a": machines[0], "b": machines[1]}, cordon_cap="100%")
    made.run()
    return made
