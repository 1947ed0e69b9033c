"""A real PostgreSQL server on loopback, in a folder of its own."""

import itertools
import os
import shutil
import socket
import tempfile
from pathlib import Path

from support.commands import execute
from support.needs import need

PASSWORD = "s3cret-word"


class PostgresServer:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        need(found, "postgresql")
        self._bin, self._numbers = found[-1].parent, itertools.count()
        self._folder = Path(tempfile.mkdtemp(prefix="fleethealth-postgres-"))
        self._user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        for path in (self._folder, self._folder / "password") if self._user else ():
            shutil.chown(path, "postgres")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._tool("initdb", "-D", "data", "-U", "fleet", "--pwfile=password", "-A", "scram-sha-256", "--no-sync")
        self.start()

    def _tool(self, name, *arguments, **options):
        return execute(self._bin / name, *arguments, cwd=self._folder, **self._user, **options)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -F"
        self._tool("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._tool("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate", expect=(0, 1))

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self, copy_of=None):
        name, server = f"fleet{next(self._numbers)}", f"postgresql://fleet:{PASSWORD}@127.0.0.1:{self.port}"
        template = copy_of.rpartition("/")[2] if copy_of else "DEFAULT"
        self._tool("psql", f"{server}/postgres", "-c", f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"
