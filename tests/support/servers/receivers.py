"""A web server on loopback that keeps what it is sent, and that can be down."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.servers.bmcs import free_port


class Receiver:
    def __init__(self):
        self.port, self.bodies, self.answer = free_port(), [], lambda _body: 200
        self.url = f"http://127.0.0.1:{self.port}/hunter2"

    @property
    def messages(self):
        return list(map(json.loads, self.bodies))

    def said(self):
        return [(each["status"], each["key"]) for each in self.messages if each["status"] != "notice"]

    @contextmanager
    def up(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = receiver.answer(body)
                receiver.bodies += [body] if status == 200 else []
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", self.port), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()
