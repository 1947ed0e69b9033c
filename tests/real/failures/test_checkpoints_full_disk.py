"""A checkpoint store on a small disk that a killed writer has filled."""

import contextlib
import subprocess
import uuid
from pathlib import Path

import boto3
import pytest

from fleethealth.checkpoints import CheckpointError, FencedError, Reader, Writer
from support.checkpointing import put, steps_in, steps_with_parts
from support.needs import need, need_programs


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A tmpfs of 1 MB in a mount namespace of its own, reached through the process that holds that."""
    need_programs("unshare")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "records"))
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && read -r _'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "disk"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        need(holder.stdout.readline(), "mount namespaces")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def fill(path):
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
        for _page in range(300):
            file.write(bytes(4096))
        pytest.fail("the disk is not the small one")


@pytest.fixture
def full(disk):
    put(Writer(disk, "job", 1), 100)
    fill(disk / f"job/parts/1-200-0-{uuid.uuid4().hex}")
    return disk


def test_a_new_epoch_clears_the_leftover_away_and_saves(full, tmp_path):
    writer = Writer(full, "job", 2)
    assert writer.restore(tmp_path / "state").step == 100
    put(writer, 200)
    assert steps_with_parts(full) == [100, 200]


def test_the_probe_before_a_new_epoch_lets_it_begin(full):
    assert Reader(full, "job").probe()[1] == 1


def test_the_parts_of_a_step_that_lacks_a_rank_are_cleared_away_too(disk):
    put(Writer(disk, "job", 1), 100)
    put(Writer(disk, "job", 1, ranks=2), 200, "half" * 20_000)
    fill(disk / "other")
    put(Writer(disk, "job", 2), 300)
    assert steps_with_parts(disk) == [100, 300]


def test_a_disk_that_is_full_of_something_else_is_an_error_that_costs_nothing(disk):
    put(Writer(disk, "job", 1), 100)
    fill(disk / "other")
    with pytest.raises(CheckpointError, match="No space"):
        Reader(disk, "job").probe()
    with pytest.raises(CheckpointError, match="No space"):
        Writer(disk, "job", 2)
    assert steps_with_parts(disk) == [100]


def test_an_upload_that_is_cleared_away_to_make_room_can_no_longer_count(disk, monkeypatch):
    stale = Writer(disk, "job", 1, keep=1)
    put(stale, 100)
    swap, delete = stale._backend.swap_index, type(stale._backend).delete

    def delete_and_die(backend, part):
        delete(backend, part)
        raise SystemExit

    def overtaken(token, body):
        fill(disk / "other")
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(type(stale._backend), "delete", delete_and_die)
            Writer(disk, "job", 2)
        return swap(token, body)

    stale._backend.swap_index = overtaken
    with pytest.raises(FencedError):
        put(stale, 200, "weights" * 10_000)
    assert (steps_in(disk), steps_with_parts(disk)) == ([100], [100])


def test_a_part_for_which_the_index_has_no_room_is_not_left_behind(disk):
    writer = Writer(disk, "job", 1)
    with pytest.raises(CheckpointError, match="No space"), writer.writing(100) as file:
        file.write(bytes(64 << 10))
        fill(disk / "other")
    assert steps_with_parts(disk) == []


def test_in_s3_a_new_epoch_ends_only_its_own_jobs_older_uploads(s3_variables, monkeypatch):
    for name, value in s3_variables.items():
        monkeypatch.setenv(name, value)
    client, prefix = boto3.session.Session().client("s3"), uuid.uuid4().hex
    older, *others = (f"{prefix}/{job}/parts/{epoch}-1-0-{prefix}" for job, epoch in (("job", 1), ("job", 2), ("x", 1)))
    for key in (older, *others):
        client.create_multipart_upload(Bucket="bucket", Key=key)
    Writer(f"s3://bucket/{prefix}", "job", 2)
    left = [each["Key"] for each in client.list_multipart_uploads(Bucket="bucket")["Uploads"] if prefix in each["Key"]]
    assert sorted(left) == others
