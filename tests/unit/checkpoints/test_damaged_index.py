"""An index that is damaged or out of date costs no checkpoint, and lowers no epoch."""

import shutil

import pytest

from fleethealth.checkpoints import DamagedError, FencedError, Reader, Writer
from fleethealth.checkpoints.index import is_whole
from support.checkpointing import damage_newest_index, index_files, put, steps_in, steps_with_parts
from support.commands import invoke


@pytest.mark.parametrize("offset", [0, 30, 150, -3])
def test_the_newest_step_outlives_a_changed_byte(tmp_path, offset):
    for step in (100, 200):
        put(Writer(tmp_path, "job", 1, keep=1), step)
    damage_newest_index(tmp_path, offset)
    invoke("checkpoint", "get", tmp_path, tmp_path / "state", "--job=job", "--epoch=2")
    assert (tmp_path / "state").read_text() == "step 200"


@pytest.mark.parametrize("next_epoch", [1, 2])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_step_that_only_the_damaged_index_named_is_never_deleted(tmp_path, released, ranks, next_epoch):
    for step in (100, 200):
        for rank in range(ranks):
            put(released.Writer(tmp_path, "job", 1, rank=rank, ranks=ranks, keep=1), step)
    damage_newest_index(tmp_path)
    for epoch in (next_epoch, 3, 4):
        put(Writer(tmp_path, "job", epoch, keep=1), 300 + epoch)
    assert steps_with_parts(tmp_path) == [*[200] * ranks, 304]


def test_nor_by_the_released_library_afterwards(tmp_path, released):
    for step in (100, 200):
        put(released.Writer(tmp_path, "job", 1), step)
    damage_newest_index(tmp_path)
    Writer(tmp_path, "job", 2)
    released.Writer(tmp_path, "job", 3)
    assert [path.read_text() for path in (tmp_path / "job/kept").iterdir()] == ["step 200"]


def test_such_a_step_is_named_and_can_be_put_back(tmp_path, released):
    for step in (100, 200):
        put(released.Writer(tmp_path, "job", 1, keep=1), step)
    damage_newest_index(tmp_path)
    writer = Writer(tmp_path, "job", 2, keep=1)
    with pytest.raises(DamagedError, match="parts of step 200"):
        writer.restore(tmp_path / "state")
    writer.save(200, next((tmp_path / "job/kept").iterdir()))
    shutil.rmtree(tmp_path / "job/kept")
    Writer(tmp_path, "job", 3).restore(tmp_path / "state")
    assert (tmp_path / "state").read_text() == "step 200"
    assert steps_with_parts(tmp_path) == [200]


@pytest.mark.parametrize("epochs", [(), (2,), (2, 3)])
def test_a_lost_first_step_is_not_reported_as_none(tmp_path, released, epochs):
    put(released.Writer(tmp_path, "job", 1), 100)
    damage_newest_index(tmp_path)
    for epoch in epochs:
        Writer(tmp_path, "job", epoch)
    with pytest.raises(DamagedError, match="parts of step 100"):
        Reader(tmp_path, "job").restore(tmp_path / "state")
    with pytest.raises(DamagedError, match="parts of step 100"):
        steps_in(tmp_path)


def test_an_index_from_a_backup_does_not_sweep_what_was_saved_since(checkpoint_store):
    writer = Writer(checkpoint_store, "job", 1, keep=1)
    put(writer, 100)
    backup = writer._backend.read_index(is_whole)[0]
    put(writer, 200)
    writer._backend.swap_index(writer._backend.read_index(is_whole)[1], backup)
    for epoch in (2, 3):
        put(Writer(checkpoint_store, "job", epoch, keep=1), 5)
    assert steps_with_parts(checkpoint_store) == [5, 200]


def test_a_fence_that_was_written_only_once_outlives_its_damage(tmp_path, released):
    stale = Writer(tmp_path, "job", 1)
    released.Writer(tmp_path, "job", 2)
    index_files(tmp_path)[-1].unlink()  # that rank was killed before its second write
    Writer(tmp_path, "job", 2)
    while b'"epoch": 2' in index_files(tmp_path)[-2].read_bytes():
        index_files(tmp_path)[-1].unlink()
    damage_newest_index(tmp_path)
    with pytest.raises(FencedError):
        put(stale, 100)
