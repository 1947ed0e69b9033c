"""What a killed restore leaves is cleared away, and is never part of a checkpoint."""

import os
import sys

import pytest

from fleethealth.checkpoints import Reader, Writer, packing
from support.commands import execute

KILLED_RESTORE = """
import os, sys
from fleethealth.checkpoints import Reader, packing
packing.Source.verify = lambda self: os.kill(os.getpid(), 9)
Reader(sys.argv[1], "job").restore(sys.argv[2])
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/weights").write_text("weights")
    return tmp_path / "state"


@pytest.mark.parametrize("name", [".", "weights"])
def test_the_next_restore_clears_it_away(checkpoint_store, folder, name):
    Writer(checkpoint_store, "job", 1).save(1, folder / name)
    execute(sys.executable, "-c", KILLED_RESTORE, checkpoint_store, folder / name, expect=(-9,))
    assert len(os.listdir(folder)) == 2
    Reader(checkpoint_store, "job").restore(folder / name)
    assert os.listdir(folder) == ["weights"]


def test_no_checkpoint_carries_it(checkpoint_store, folder):
    (folder / ".restoring-abcd1234").mkdir()
    (folder / ".restoring-abcd1234/draft").write_bytes(bytes(1 << 20))
    writer = Writer(checkpoint_store, "job", 1)
    writer.save(1, folder)
    assert writer.checkpoints()[0].size < 1 << 20


def test_one_that_an_older_checkpoint_carries_is_left_out(tmp_path, folder, released):
    (folder / ".restoring-abcd1234/draft").mkdir(parents=True)
    released.Writer(tmp_path / "store", "job", 1).save(1, folder)
    Reader(tmp_path / "store", "job").restore(tmp_path / "back")
    assert os.listdir(tmp_path / "back") == ["weights"]


def test_one_without_a_lock_is_cleared_away_only_once_it_is_old(tmp_path, folder):
    writer = Writer(tmp_path / "store", "job", 1)
    writer.save(1, folder)
    for name in (".restoring-old", ".restoring-recent"):
        (folder / name).mkdir()
    os.utime(folder / ".restoring-old", (0, 0))
    writer.restore(folder)
    assert sorted(os.listdir(folder)) == [".restoring-recent", "weights"]


def test_a_restore_that_is_under_way_is_left_alone(tmp_path, folder, monkeypatch):
    writer, verify = Writer(tmp_path / "store", "job", 1), packing.Source.verify
    writer.save(1, folder / "weights")

    def restore_beside(source):
        monkeypatch.setattr(packing.Source, "verify", verify)
        writer.restore(folder / "second")

    monkeypatch.setattr(packing.Source, "verify", restore_beside)
    writer.restore(folder / "first")
    assert sorted(os.listdir(folder)) == ["first", "second", "weights"]
