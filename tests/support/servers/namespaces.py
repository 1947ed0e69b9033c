"""Servers that listen on every address, or that detach, kept in namespaces of their own."""

import shlex
import shutil
from contextlib import contextmanager

from support.commands import wait_until
from support.servers.bmcs import running

NETWORK = """
hostname localhost; ip link set lo up
ip link add near type veth peer name far; ip address add 192.0.2.1/24 dev near; ip link set near up; ip link set far up
"""


@contextmanager
def contained(script, folder, clients):
    """Yields a folder of wrappers that run each of `clients` on the servers' network."""
    argv = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec"]
    with running([*argv, f"{NETWORK}{script}\ntouch started; wait"], folder, cwd=folder) as servers:
        wait_until(lambda: (folder / "started").exists() or servers.poll() is not None)
        assert servers.poll() is None, (folder / "servers.log").read_text()
        (folder / "bin").mkdir()
        for name in clients:
            enter = [shutil.which("nsenter"), f"--target={servers.pid}", "--net", "--uts", shutil.which(name)]
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(enter)} "$@"\n')
            (folder / "bin" / name).chmod(0o755)
        yield folder / "bin"
