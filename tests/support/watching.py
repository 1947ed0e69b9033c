"""`fleethealth watch` as a process of its own."""

import json
import signal
import subprocess
import threading

from support.commands import BIN, wait_until


def shares(lab):
    """Each controller's machines under `--slice auto`."""
    return {each["name"]: each["machines"] for each in json.loads(lab._report("status"))["controllers"]}


class Watch:
    # A wrapper. As on another computer, the others cannot see whether its process lives, and must wait for its lease.
    ELSEWHERE = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")

    def __init__(self, inventory, *arguments, wrapper=(), **options):
        argv = [*wrapper, BIN / "fleethealth", "watch", "-i", inventory, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(argv, text=True, **pipes, **options)
        self.lines, self.heard = [], threading.Condition()
        self._is_killed = False
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            with self.heard:
                self.lines.append(line)
                self.heard.notify_all()

    def said(self, text, after=0, seconds=120):
        """Waits for a line with this in it."""

        def found():
            return next((line for line in self.lines[after:] if text in line), None)

        with self.heard:
            assert self.heard.wait_for(found, seconds), f"no {text!r} in\n{''.join(self.lines[-40:])}"
        return found()

    def kill(self):
        self._is_killed = True
        self.process.kill()
        self._reader.join()

    def __enter__(self):
        try:
            wait_until(lambda: self.process.poll() is not None or any("watching" in line for line in self.lines))
            self.said("watching", seconds=1)
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, failure, *_details):
        self.process.send_signal(signal.SIGKILL if failure else signal.SIGTERM)
        status = self.process.wait(120)
        self._reader.join()
        said = "".join(self.lines)
        if failure:
            print(said[-6000:])
        assert failure or ((status == 0 or self._is_killed) and "Traceback" not in said), said
