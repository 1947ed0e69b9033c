import os

import pytest
from hypothesis import settings

from fleethealth.lab.machine import Machine
from support.commands import RunningLab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANSIBLE_", "FLEETHEALTH_")):
            monkeypatch.delenv(name)


@pytest.fixture
def make_machine(tmp_path):
    """A stand-in machine with no SSH server, for calling host code directly."""
    return lambda board="server": Machine.create(tmp_path, board, board)


@pytest.fixture
def machine(make_machine):
    return make_machine()


@pytest.fixture
def make_lab(tmp_path):
    labs = []

    def make(hosts=None, name="lab"):
        labs.append(RunningLab(tmp_path / name, hosts))
        return labs[-1]

    yield make
    for lab in labs:
        lab.down()
