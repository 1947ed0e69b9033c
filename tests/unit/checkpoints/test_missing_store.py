"""A store that is not mounted is not taken for a job that has yet to save."""

import os

import pytest

from fleethealth.checkpoints import CheckpointError, Reader, Writer
from support.checkpointing import put, steps_in
from support.commands import invoke


@pytest.fixture
def store(tmp_path):
    (tmp_path / "mount").mkdir()
    return tmp_path / "mount/checkpoints"


def unmount(store):
    store.parent.rename(store.parent.with_name("elsewhere"))
    store.parent.mkdir()


def get(store, epoch, expect=0):
    words = ("get", store, store.parent.with_name("state"), "--job=job", f"--epoch={epoch}", "--if-any")
    return invoke("checkpoint", *words, expect=expect).output


def test_a_first_start_works_and_makes_nothing(store, caplog):
    assert get(store, 1) == "there is no checkpoint yet\n"
    assert not store.exists()
    assert "mounted" in caplog.text


def test_a_store_that_is_there_is_fenced_before_its_first_save(store):
    store.mkdir()
    get(store, 2)
    assert Reader(store, "job").current_epoch() == 2


@pytest.mark.parametrize("is_mount_point", [False, True])
@pytest.mark.parametrize(
    "words", ["get state --if-any", "get state --if-any --epoch=2", "put state --epoch=2 --step=1", "probe"]
)
def test_a_machine_that_has_seen_the_job_save_notices(store, tmp_path, monkeypatch, words, is_mount_point):
    put(Writer(store, "job", 1), 100)
    unmount(store)
    if is_mount_point:
        store.mkdir()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "state").write_text("weights")
    verb, *rest = words.split()
    assert "is mounted" in invoke("checkpoint", verb, store, *rest, "--job=job", expect=1).output
    assert not (store / "job").exists()


def test_the_error_names_the_record_whose_removal_starts_afresh(store):
    put(Writer(store, "job", 1), 100)
    unmount(store)
    os.unlink(get(store, 2, expect=1).split()[-1])
    assert "no checkpoint yet" in get(store, 2)


def test_a_home_that_cannot_be_written_stops_no_save(store, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null")
    put(Writer(store, "job", 1), 100)
    assert steps_in(store) == [100]


def test_a_step_that_lacked_a_rank_is_not_remembered_as_saved(store):
    put(Writer(store, "job", 1, ranks=2), 100)
    assert "no checkpoint yet" in get(store, 2)


def test_a_store_that_goes_during_a_save_is_not_made_again(store):
    writer = Writer(store, "job", 1)
    with pytest.raises(CheckpointError, match="is mounted"), writer.writing(100) as file:
        file.write(b"weights")
        unmount(store)
    assert not store.exists()


def test_a_job_that_is_told_its_stores_identity_takes_no_other(checkpoint_store, monkeypatch, tmp_path):
    monkeypatch.setenv("FLEETHEALTH_STORE_IDENTITY", Reader(checkpoint_store, "job").probe()[0])
    assert Writer(checkpoint_store, "job", 2).restore(tmp_path / "state") is None
    with pytest.raises(CheckpointError, match="is mounted"):
        Writer(f"{checkpoint_store}/other", "job", 2)


def test_the_identity_binds_only_the_jobs_own_store(store, monkeypatch):
    put(Writer(store, "job", 1), 100)
    monkeypatch.setenv("FLEETHEALTH_STORE_IDENTITY", "0" * 32)
    monkeypatch.setenv("FLEETHEALTH_JOB", "evaluation")
    assert steps_in(store) == [100]


@pytest.fixture
def requeue(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    return lambda: monkeypatch.setenv("SLURM_RESTART_COUNT", "1")


def test_a_requeued_job_notices_a_bare_mount_point_without_any_record(store, requeue):
    requeue()
    assert "is mounted" in get(store, 2, expect=1)


def test_a_job_that_was_requeued_before_its_first_save_starts(store, requeue):
    get(store, 1)
    requeue()
    assert "no checkpoint yet" in get(store, 2)


def test_so_does_one_that_was_requeued_before_it_ever_ran(store, requeue):
    (store.parent / "datasets").mkdir()
    requeue()
    assert "no checkpoint yet" in get(store, 2)
