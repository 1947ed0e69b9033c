from types import SimpleNamespace

import pytest

from support.checkpointing import released_library


@pytest.fixture(autouse=True)
def own_records(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("records")))
    for name in ("SLURM_JOB_ID", "SLURM_RESTART_COUNT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def s3_client(s3_variables):
    import boto3

    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_variables.items():
            patch.setenv(name, value)
        return boto3.session.Session().client("s3")


@pytest.fixture
def checkpoint_store(checkpoint_store, request, monkeypatch):
    """All ranks share one client, since making one takes longer than most of these tests."""
    if checkpoint_store.startswith("s3:"):
        client = request.getfixturevalue("s3_client")
        monkeypatch.setattr("boto3.session.Session", lambda: SimpleNamespace(client=lambda _service: client))
    return checkpoint_store


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return released_library(tmp_path_factory.mktemp("released"))
