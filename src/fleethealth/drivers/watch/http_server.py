"""An HTTP server whose clients cannot use up the controller's sockets or threads, nor keep each other out."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MAX_CONNECTIONS = 64
# To send a request, and again to read its answer.
CLIENT_SECONDS = 10


class BoundedServer(ThreadingHTTPServer):
    """When it is full, the client that has kept it waiting longest makes way for the new one."""

    # These wait in the kernel, and take no descriptor.
    request_queue_size = 1024

    def __init__(self, host: str, port: int, handler: type[BaseHTTPRequestHandler]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)
        self._changed = threading.Condition()
        self._open: set[socket.socket] = set()
        # The clients whose turn it is to send or to read, and since when, oldest first.
        self._awaited: dict[socket.socket, float] = {}

    def _hang_up(self, connection: socket.socket) -> None:
        """Its thread wakes, and closes it."""
        del self._awaited[connection]
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._changed:
            while len(self._open) >= MAX_CONNECTIONS:
                if self._awaited:
                    self._hang_up(next(iter(self._awaited)))
                self._changed.wait()
            self._open.add(request)
            self._awaited[request] = time.monotonic()
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        with self._changed:
            self._open.discard(request)
            self._awaited.pop(request, None)
            request.close()
            self._changed.notify()

    def service_actions(self) -> None:
        with self._changed:
            for connection in [each for each, at in self._awaited.items() if time.monotonic() - at > CLIENT_SECONDS]:
                self._hang_up(connection)

    @contextlib.contextmanager
    def working_for(self, connection: socket.socket) -> Iterator[None]:
        """The time that the server takes is not held against the client."""
        with self._changed:
            self._awaited.pop(connection, None)
        try:
            yield
        finally:
            with self._changed:
                self._awaited[connection] = time.monotonic()
                self._changed.notify()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A reader that hangs up is no news."""
