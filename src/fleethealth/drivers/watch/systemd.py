"""Tells systemd that the service is ready and alive."""

import contextlib
import os
import socket


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, or the commands that are run would speak for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address

    def tell(self, *lines: str) -> None:
        if self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)
