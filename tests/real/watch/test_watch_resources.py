"""`watch` and `run` on a controller that runs out of things. Each has small file systems of its own to fill."""

import contextlib
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import requests

from support.commands import BIN, execute, wait_until
from support.lines import OFF_BUS, xid
from support.watching import Watch


def in_namespace(script):
    return ["unshare", "--mount", "sh", "-ec", f'mount -t tmpfs -o size=8m tmpfs /dev/shm; {script}; exec "$@"', "sh"]


def fill(path):
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
        for _block in range(4096):
            file.write(bytes(4096))


def test_watch_outlives_its_sockets_its_memory_folder_and_its_disk(make_lab, tmp_path):
    lab, disk, http = make_lab(2), tmp_path / "disk", requests.Session()
    http.trust_env = False
    disk.mkdir()
    lab.set(mode="cordon", retry_seconds=1, state=f"{disk}/state.db")
    wrapper = in_namespace(f"mount -t tmpfs -o size=2m tmpfs {disk}; ulimit -n 1024")
    with Watch(lab.inventory, "--listen", "0", wrapper=wrapper) as watch, contextlib.ExitStack() as clients:
        url, root = watch.said("serving").split()[-1], Path(f"/proc/{watch.process.pid}/root")
        memory, own_disk = root / "dev/shm", root / disk.relative_to("/")
        for _client in range(1000):
            clients.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port))).sendall(b"GET /")
        assert "fleethealth_machines" in http.get(f"{url}metrics", timeout=30).text

        fill(own_disk / "filler")
        lab.inject("node-2", "--line", xid(31, pid=7))
        watch.said("nothing is judged or started until it is back")
        (own_disk / "filler").unlink()
        watch.said("the store is back")
        watch.said("application fault (Xid 31)")

        fill(memory / "filler")
        lab.inject("node-1", "--line", OFF_BUS)
        watch.said("/dev/shm on the controller is full")
        assert not lab.machine("node-1").path("/var/lib/fleethealth/cordon").exists()

        def remove_folders():
            for folder in memory.glob("fleethealth-*"):
                shutil.rmtree(folder, ignore_errors=True)

        remove_folders()
        (memory / "filler").unlink()
        # Once more, under the Ansible that has now begun the cordon.
        wait_until(lambda: list(memory.glob("*/artifacts/*/job_events")) and list(memory.glob("*/go")))
        remove_folders()
        watch.said("were removed while Ansible needed them")
        watch.said("cordon done")
    assert sum("the store is back" in line for line in watch.lines) == 1
    assert not [line for line in watch.lines if "inconclusive" in line]


def test_watch_works_with_its_output_closed(make_lab):
    lab = make_lab(1)
    lab.set(mode="observe")
    lab.inject("node-1", "--line", OFF_BUS)
    with subprocess.Popen(
        ["sh", "-c", 'exec "$@" >&-', "sh", BIN / "fleethealth", "watch", "-i", lab.inventory]
    ) as watch:
        try:
            wait_until(lambda: watch.poll() is not None or lab.events("verdict"))
        finally:
            watch.terminate()
    assert watch.returncode == 0


def test_run_says_that_its_memory_folder_is_full(make_lab):
    wrapper = in_namespace("mount -o remount,size=16k /dev/shm")
    said = execute(*wrapper, BIN / "fleethealth", "run", "-i", make_lab(1).inventory, expect=(1,)).stderr
    assert "/dev/shm on the controller is full" in said
