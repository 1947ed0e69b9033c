"""Steps of many ranks, whose parts are gathered before they reach the index."""

import collections
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleethealth.checkpoints import FencedError, Reader, Writer
from fleethealth.checkpoints.directory import Directory
from support.checkpointing import put, steps_in, steps_with_parts

RANKS = 11


def open_all(store, ranks=RANKS, epoch=1, **options):
    return [Writer(store, "job", epoch, rank=rank, ranks=ranks, **options) for rank in range(ranks)]


def put_all(writers, step, text="rank"):
    for writer in writers:
        put(writer, step, f"{text} {writer.rank}")


def restored(store, folder, library_reader=Reader):
    for rank in range(RANKS):
        library_reader(store, "job", rank=rank).restore(folder / f"rank-{rank}", checks_all_ranks=False)
    return [(folder / f"rank-{rank}").read_text() for rank in range(RANKS)]


def each_rank(text="rank"):
    return [f"{text} {rank}" for rank in range(RANKS)]


@pytest.fixture
def traffic(monkeypatch):
    """Calls to the back end, and the bytes that go in and out of them."""
    counts = collections.Counter()

    def size(value):
        if isinstance(value, list | tuple):
            return sum(map(size, value))
        return len(value) if isinstance(value, bytes | str) else 0

    def counting(method):
        def call(self, *arguments):
            result = method(self, *arguments)
            counts.update(calls=1, bytes=size([arguments, result]))
            return result

        return call

    for name, method in list(vars(Directory).items()):
        if not name.startswith("_"):
            monkeypatch.setattr(Directory, name, counting(method))
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)
    return counts


@pytest.mark.parametrize("opens_for_each_step", [False, True])
def test_ten_times_the_ranks_cost_about_ten_times_as_much(tmp_path, traffic, opens_for_each_step):
    def cost(ranks):
        writers = open_all(tmp_path / str(ranks), ranks, keep=1)
        put_all(writers, 1)
        traffic.clear()
        put_all(open_all(tmp_path / str(ranks), ranks, keep=1) if opens_for_each_step else writers, 2)
        return traffic.copy()

    few, many = cost(32), cost(320)
    assert many["calls"] / few["calls"] < 11
    assert many["bytes"] / few["bytes"] < 14


@pytest.mark.parametrize("seed", range(3))
def test_a_step_counts_with_its_last_rank_whichever_that_is(checkpoint_store, tmp_path, seed):
    *others, last = random.Random(seed).sample(open_all(checkpoint_store), RANKS)
    put_all(others, 1)
    assert steps_in(checkpoint_store) == []
    put_all([last], 1)
    assert restored(checkpoint_store, tmp_path) == each_rank()


def test_ranks_that_open_and_save_at_once_leave_only_the_kept_steps(checkpoint_store):
    def train(rank):
        writer = Writer(checkpoint_store, "job", 1, rank=rank, ranks=RANKS, keep=2)
        for step in range(5):
            put(writer, step)

    with ThreadPoolExecutor(RANKS) as pool:
        list(pool.map(train, range(RANKS)))
    assert steps_in(checkpoint_store) == [3, 4]
    assert steps_with_parts(checkpoint_store) == [3] * RANKS + [4] * RANKS


@pytest.mark.parametrize("rank", [0, 1, 7])
def test_a_rank_that_saves_again_before_the_step_is_whole_replaces_its_part(checkpoint_store, tmp_path, rank):
    writers = open_all(checkpoint_store)
    put_all(writers[:rank] + writers[rank + 1 : 9], 1)
    put_all([writers[rank]], 1, "first try")
    put_all([writers[rank], *writers[9:]], 1)
    assert restored(checkpoint_store, tmp_path) == each_rank()
    assert len(steps_with_parts(checkpoint_store)) == RANKS


def test_a_step_that_is_saved_again_is_replaced_only_whole(checkpoint_store, tmp_path):
    writers = open_all(checkpoint_store)
    put_all(writers, 1)
    put_all(writers[1:], 1, "again")
    assert restored(checkpoint_store, tmp_path) == each_rank()
    put_all(writers[:1], 1, "again")
    assert restored(checkpoint_store, tmp_path) == each_rank("again")


def test_a_step_is_saved_again_by_the_ranks_that_are_left(checkpoint_store, tmp_path):
    put_all(open_all(checkpoint_store, RANKS + 1), 1)
    put_all(open_all(checkpoint_store), 1, "again")
    assert restored(checkpoint_store, tmp_path) == each_rank("again")


@pytest.mark.parametrize(("rank", "method"), [(3, "add_note"), (RANKS - 1, "swap_index")])
def test_a_rank_that_died_with_the_others_parts_in_hand_can_try_again(checkpoint_store, tmp_path, rank, method):
    def die(*_arguments):
        raise SystemExit

    writers = open_all(checkpoint_store)
    put_all(writers[:rank], 1)
    setattr(writers[rank]._backend, method, die)
    with pytest.raises(SystemExit):
        put(writers[rank], 1)
    put_all([*writers[rank + 1 :], Writer(checkpoint_store, "job", 1, rank=rank, ranks=RANKS)], 1)
    assert restored(checkpoint_store, tmp_path) == each_rank()


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("rank", [0, RANKS - 1])
def test_a_takeover_during_any_ranks_upload_fences_it(checkpoint_store, released, rank, is_released):
    writers = open_all(checkpoint_store)
    put_all(writers, 1)
    put_all(writers[:rank], 2)
    with pytest.raises(FencedError), writers[rank].writing(2) as file:
        file.write(b"late")
        (released.Writer if is_released else Writer)(checkpoint_store, "job", 2)
    assert steps_with_parts(checkpoint_store) == [1] * RANKS


def test_notes_and_abandoned_parts_do_not_pile_up(checkpoint_store):
    writers = open_all(checkpoint_store, keep=1)
    put_all(writers, 1)
    notes = len(writers[0]._backend.notes())
    put_all(writers[:5], 2)
    put_all(writers, 3)
    assert steps_with_parts(checkpoint_store) == [3] * RANKS
    assert len(writers[0]._backend.notes()) == notes
    assert Writer(checkpoint_store, "job", 2)._backend.notes() == []


def test_a_rank_that_saves_alone_is_warned(checkpoint_store, caplog):
    first = open_all(checkpoint_store)[0]
    for step in range(6):
        put(first, step)
    assert "6 steps lack a rank's part" in caplog.text


@pytest.mark.parametrize("released_rank", [0, RANKS - 1])
def test_a_rank_on_the_released_library_shares_a_step(checkpoint_store, tmp_path, released, released_rank):
    kinds = [released.Writer if rank == released_rank else Writer for rank in range(RANKS)]
    writers = [kind(checkpoint_store, "job", 1, rank=rank, ranks=RANKS) for rank, kind in enumerate(kinds)]
    for step in (1, 2):
        put_all(writers, step, f"step {step}")
        assert restored(checkpoint_store, tmp_path) == each_rank(f"step {step}")


def test_the_released_library_reads_a_gathered_step_and_is_fenced_by_it(checkpoint_store, tmp_path, released):
    stale = released.Writer(checkpoint_store, "job", 1)
    put_all(open_all(checkpoint_store, epoch=2), 1)
    assert restored(checkpoint_store, tmp_path, released.Reader) == each_rank()
    with pytest.raises(released.FencedError):
        put(stale, 2)
