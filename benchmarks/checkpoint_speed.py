"""A 1 GB `checkpoint put` against `dd conv=fsync`, and a step of 320 ranks against one of 32.

Both go to a directory. TMPDIR chooses the disk.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleethealth.checkpoints import Writer

ROUNDS = 5
FEW_RANKS, MANY_RANKS = 32, 320


def measured(*argv: object) -> tuple[float, float]:
    """Its seconds and its peak megabytes."""
    os.sync()
    done = subprocess.run(["time", "-f", "%e %M", *map(str, argv)], capture_output=True, check=True)
    seconds, kilobytes = map(float, done.stderr.split()[-2:])
    return seconds, kilobytes / 1000


def large_file() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, target, ours, plain = Path(scratch, "source"), Path(scratch, "target"), [], []
        with source.open("wb") as file:
            file.writelines(os.urandom(1_000_000) for _megabyte in range(1000))
        put = [
            sys.executable,
            "-m",
            "fleethealth",
            "checkpoint",
            "put",
            target,
            source,
            "--job=j",
            "--epoch=1",
            "--step=1",
        ]
        for _round in range(ROUNDS):
            ours.append(measured(*put))
            shutil.rmtree(target)
            shutil.rmtree(os.environ["XDG_STATE_HOME"])
            plain.append(measured("dd", f"if={source}", f"of={target}", "bs=4M", "conv=fsync")[0])
            target.unlink()
    seconds, floor = statistics.median(each[0] for each in ours), statistics.median(plain)
    peak = max(each[1] for each in ours)
    print(
        f"checkpoint put of 1 GB: {seconds:.2f} s, {peak:.0f} MB; {seconds / floor:.2f} times the {floor:.2f} s of dd"
    )


def step_seconds(writers: list[Writer], step: int) -> float:
    """The ranks save a kilobyte each, in turn, so this is the sum of their work."""
    began = time.perf_counter()
    for writer in writers:
        with writer.writing(step) as file:
            file.write(bytes(1000))
    return time.perf_counter() - began


def many_ranks() -> None:
    with tempfile.TemporaryDirectory() as store:
        jobs = [
            [Writer(store, f"job-{ranks}", 1, rank=rank, ranks=ranks) for rank in range(ranks)]
            for ranks in (FEW_RANKS, MANY_RANKS)
        ]
        filling = jobs[0][0].keep  # the steps after these each push one out, as in a job that has run for a while
        rounds = [[step_seconds(writers, step) for writers in jobs] for step in range(filling + ROUNDS)][filling:]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"a step of {MANY_RANKS} ranks: {many:.2f} s; {many / few:.1f} times the {few:.3f} s of {FEW_RANKS} ranks")


def main() -> None:
    with tempfile.TemporaryDirectory() as records:
        os.environ["XDG_STATE_HOME"] = os.path.join(records, "state")
        large_file()
        many_ranks()


if __name__ == "__main__":
    main()
