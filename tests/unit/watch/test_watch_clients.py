"""Neither a client of `--listen` nor the reader of its output can hold `watch` up."""

import contextlib
import os
import queue
import select
import socket
from urllib.parse import urlsplit

import pytest
import requests

from fleethealth.drivers.watch import http_server, output
from fleethealth.drivers.watch.output import Output
from fleethealth.drivers.watch.web import serving
from support.commands import wait_until
from support.stored import StoredFleet


@pytest.fixture
def url(tmp_path):
    fleet = StoredFleet(str(tmp_path / "state.db"))
    fleet.advance()
    with serving("0", fleet.store) as url:
        yield url


@pytest.fixture
def slow_client(url):
    def connect():
        client = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), 30))
        client.sendall(b"GET /metrics HTTP/1.1\r\nX-Slow: ")
        return client

    with contextlib.ExitStack() as stack:
        yield connect


def is_hung_up(client):
    return bool(select.select([client], [], [], 0)[0])


def test_slow_clients_are_bounded_in_number_and_keep_nobody_out(url, slow_client, monkeypatch):
    monkeypatch.setattr(http_server, "CLIENT_SECONDS", 3600)
    clients = [slow_client() for _ in range(3 * http_server.MAX_CONNECTIONS)]
    assert "fleethealth_machines" in requests.get(f"{url}metrics", timeout=30, proxies={"http": ""}).text
    assert sum(not is_hung_up(client) for client in clients) < http_server.MAX_CONNECTIONS


def test_a_client_that_never_ends_its_request_is_hung_up_on(slow_client, monkeypatch):
    monkeypatch.setattr(http_server, "CLIENT_SECONDS", 0.3)
    client = slow_client()

    def drips_in_vain():
        with contextlib.suppress(ConnectionError):
            client.sendall(b"a")
        return is_hung_up(client)

    wait_until(drips_in_vain, 30)


def test_a_reader_that_has_stopped_loses_lines_and_is_told_how_many(monkeypatch):
    monkeypatch.setattr(output, "MAX_WAITING_LINES", 10)
    (reading, writing), losses = os.pipe(), queue.SimpleQueue()
    with open(reading) as reader, open(writing, "w") as stream:
        printed = Output(stream, losses.put)
        for _line in range(100):
            printed.print("a" * 100_000)
        received = 0
        while losses.empty() or select.select([reader], [], [], 0)[0]:
            if select.select([reader], [], [], 0.1)[0]:
                received += os.read(reading, 1 << 20).count(b"\n")
        printed.close()
    assert losses.get() == 100 - received > 0


def test_printing_goes_on_once_a_full_disk_has_room(tmp_path):
    class Disk:
        """Full for the first line."""

        encoding = "ascii"

        def fileno(self):
            return descriptors.pop(0)

    losses = []
    with open("/dev/full", "w") as full, open(tmp_path / "log", "w") as log:
        descriptors = [full.fileno(), log.fileno()]
        printed = Output(Disk(), losses.append)
        printed.print("lost")
        printed.print("café")
        wait_until(lambda: losses, 30)
        printed.close()
    assert ((tmp_path / "log").read_text(), losses) == ("caf\\xe9\n", [1])
