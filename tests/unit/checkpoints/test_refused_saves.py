"""What would not be a good checkpoint is refused, and costs none that is."""

import os
import threading
import traceback

import pytest

from fleethealth.checkpoints import CheckpointError, Reader, UsageError, Writer
from support.checkpointing import put, steps_in, steps_with_parts
from support.commands import invoke


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "state/deep").mkdir(parents=True)
    (tmp_path / "state/weights").write_text("weights")
    return tmp_path / "state"


@pytest.mark.parametrize("path", ["state/weights", "state/deep", "state", os.devnull])
def test_nothing_empty_pushes_out_a_checkpoint(checkpoint_store, tmp_path, folder, path):
    writer = Writer(checkpoint_store, "job", 1, keep=1)
    put(writer, 100)
    (folder / "weights").write_text("")
    with pytest.raises(UsageError, match="is empty"):
        writer.save(200, tmp_path / path)
    assert steps_with_parts(checkpoint_store) == [100]


def test_a_step_too_low_to_be_kept_is_not_reported_as_saved(checkpoint_store, folder):
    put(Writer(checkpoint_store, "job", 1), 200)
    words = ("put", checkpoint_store, folder, "--job=job", "--epoch=1", "--step=100", "--keep=1")
    assert "new epoch" in invoke("checkpoint", *words, expect=2).output
    assert steps_with_parts(checkpoint_store) == [200]


@pytest.mark.parametrize("ranks", [1, 2, 9])
def test_every_rank_that_goes_back_too_far_is_told(checkpoint_store, ranks):
    writers = [Writer(checkpoint_store, "job", 1, rank=rank, ranks=ranks, keep=1) for rank in range(ranks)]
    for writer in writers:
        put(writer, 200)
    for writer in writers:
        with pytest.raises(UsageError, match="behind step 200"):
            put(writer, 100)


def test_a_step_that_is_overtaken_on_its_way_is_logged_as_pushed_out(checkpoint_store, caplog):
    writer = Writer(checkpoint_store, "job", 1, keep=1)
    with writer.writing(100) as file:
        file.write(b"slow")
        put(writer, 200)
    assert "step 100 was not kept" in caplog.text
    assert steps_with_parts(checkpoint_store) == [200]


def test_put_fails_for_a_step_that_is_overtaken_on_its_way(tmp_path):
    os.mkfifo(tmp_path / "pipe")

    def overtake():
        with open(tmp_path / "pipe", "w") as pipe:
            put(Writer(tmp_path / "store", "job", 1), 200)
            pipe.write("slow")

    threading.Thread(target=overtake, daemon=True).start()
    words = ("put", tmp_path / "store", tmp_path / "pipe", "--job=job", "--epoch=1", "--step=100", "--keep=1")
    assert "pushed out" in invoke("checkpoint", *words, expect=1).output


def test_put_says_that_one_ranks_part_is_not_yet_a_checkpoint(tmp_path, folder):
    words = ("put", tmp_path / "store", folder, "--job=job", "--epoch=1", "--step=100", "--ranks=2")
    assert "counts once all 2" in invoke("checkpoint", *words).output


@pytest.mark.parametrize("ranks", [2, 9])
def test_a_step_that_has_lost_a_part_pushes_out_nothing(checkpoint_store, ranks):
    *others, last = (Writer(checkpoint_store, "job", 1, rank=rank, ranks=ranks, keep=1) for rank in range(ranks))
    for writer in (*others, last):
        put(writer, 100)
    for writer in others:
        put(writer, 200)
    last._backend.delete(next(name for name in last._backend.parts() if name.startswith("1-200-0-")))
    with pytest.raises(CheckpointError, match="not saved"):
        put(last, 200)
    assert steps_in(checkpoint_store) == [100]


@pytest.mark.parametrize("target", ["store", "store/job", "store/job/parts", "store/job/index"])
def test_no_link_saves_the_store_into_itself(tmp_path, folder, target):
    writer = Writer(tmp_path / "store", "job", 1)
    put(writer, 100)
    (folder / "deep/link").symlink_to(tmp_path / target)
    with pytest.raises(UsageError, match="into itself"):
        writer.save(200, folder)


def test_a_link_to_a_folder_above_it_is_refused(checkpoint_store, folder):
    (folder / "deep/up").symlink_to(folder)
    with pytest.raises(UsageError, match="leads back"):
        Writer(checkpoint_store, "job", 1).save(1, folder)


def test_a_store_that_was_saved_into_itself_is_not_restored_over_itself(tmp_path, folder, released):
    (folder / "link").symlink_to(tmp_path / "store")
    released.Writer(tmp_path / "store", "job", 1).save(100, folder)
    Writer(tmp_path / "store", "job", 2).restore(folder)
    assert Reader(tmp_path / "store", "job").restore(tmp_path / "again").step == 100


def test_nothing_is_restored_into_the_store(tmp_path):
    writer = Writer(tmp_path, "job", 1)
    put(writer, 100)
    with pytest.raises(UsageError, match="inside the store"):
        writer.restore(tmp_path / "job/index/99")


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/a", "s3://key:hunter2/x@bucket", "https://me:hunter2@host"])
@pytest.mark.parametrize("words", ["list {} --job=job", "get {} state --job=job", "{}"])
def test_credentials_in_a_stores_url_are_refused_unprinted(url, words, monkeypatch):
    monkeypatch.setattr("boto3.session.Session", lambda: pytest.fail("a client was made"))
    assert "hunter2" not in invoke("checkpoint", *words.format(url).split(), expect=2).output


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/a", "s3://bucket/a?token=hunter2"])
def test_no_job_is_declared_with_them(tmp_path, url):
    (tmp_path / "inventory").write_text(
        f"node-1 ansible_connection=local\n[all:vars]\nfleethealth_state={tmp_path}/state.db\n"
    )
    words = ("job", "start", "j", "-i", tmp_path / "inventory", "--checkpoints", url, "true")
    said = invoke(*words, expect=2).output
    assert "no credentials" in said
    assert "hunter2" not in said


@pytest.mark.real
def test_nor_is_a_query_printed(s3_variables, monkeypatch):
    for name, value in s3_variables.items():
        monkeypatch.setenv(name, value)
    for bucket in ("bucket", "absent"):
        said = invoke("checkpoint", "get", f"s3://{bucket}/a?token=hunter2", "state", "--job=job", expect=1).output
        assert "hunter2" not in said


@pytest.mark.real
def test_nor_the_password_of_an_endpoint(s3_variables, monkeypatch):
    endpoint = s3_variables["AWS_ENDPOINT_URL"].replace("http://", "https://me:hunter2@")  # it speaks no TLS
    for name, value in {**s3_variables, "AWS_ENDPOINT_URL": endpoint, "AWS_MAX_ATTEMPTS": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(CheckpointError) as raised:
        steps_in("s3://bucket")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
