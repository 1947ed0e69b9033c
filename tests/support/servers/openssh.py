"""Stand-in machines, each behind a real OpenSSH server on loopback."""

import contextlib
import json
import os
import subprocess
import sys

import psutil

from fleethealth.lab.lab import Lab
from fleethealth.lab.machine import Machine
from support.commands import RunningLab, execute, wait_until
from support.needs import need_programs
from support.servers.bmcs import free_port


def make_key(path, kind="ed25519"):
    """Returns its public half."""
    execute("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path)
    return path.with_name(f"{path.name}.pub").read_text().strip()


class OpenSshFleet(RunningLab):
    def __init__(self, folder):
        need_programs("sshd")
        Lab.__init__(self, folder)
        self.inventory, self.state = folder / "inventory.json", str(folder / "state.db")
        self.ports, self._servers = {}, []
        folder.mkdir(exist_ok=True)
        self.host_key = make_key(folder / "host_key")
        make_key(folder / "user_key")
        (folder / "known_hosts").write_text(f"* {self.host_key}\n")
        (folder / "ssh_config").write_text(
            f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\nIdentityAgent none\n"
        )
        (folder / "actions.jsonl").touch()
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.down()

    def start(self, count, *options, python=sys.executable):
        folder = self.folder
        for name in (f"node-{number}" for number in range(1, count + 1)):
            self._serve(Machine.create(folder, name, "server"), options)
        (folder / "lab.json").write_text(json.dumps(dict.fromkeys(self.ports)))
        variables = {
            "ansible_host": "127.0.0.1",
            "ansible_ssh_common_args": f"-F {folder}/ssh_config",
            "ansible_pipelining": True,
            "ansible_python_interpreter": os.path.realpath(python),
            "fleethealth_state": self.state,
            "fleethealth_host_root": f"{folder}/machines/{{{{ inventory_hostname }}}}/root",
        }
        hosts = {name: {"ansible_port": port} for name, port in self.ports.items()}
        self.inventory.write_text(json.dumps({"all": {"vars": variables, "hosts": hosts}}))
        return self

    def _serve(self, machine, options):
        folder, pid_file = self.folder, machine.folder / "sshd.pid"
        self.ports[machine.name] = free_port()
        lines = [
            *options,
            f"ListenAddress 127.0.0.1:{self.ports[machine.name]}",
            f"HostKey {folder}/host_key",
            f"AuthorizedKeysFile {folder}/user_key.pub",
            f"SetEnv FLEETHEALTH_HOST_ROOT={machine.root} HOME={machine.folder}/home",
            f"PidFile {pid_file}",
            f"UsePAM {'yes' if os.geteuid() == 0 else 'no'}",
            "StrictModes no",
            "PasswordAuthentication no",
        ]
        (machine.folder / "sshd_config").write_text("\n".join([*lines, ""]))
        argv = ["/usr/sbin/sshd", "-D", "-f", machine.folder / "sshd_config", "-E", machine.folder / "sshd.log"]
        self._servers.append(subprocess.Popen(argv))
        wait_until(pid_file.exists, 20)

    def lighten(self):
        """For many on one computer: the lab's nvidia-smi is a Python program, and costs more than a whole survey."""
        for name in self.ports:
            self.add_tool(name, "nvidia-smi", "echo 00000000:3B:00.0, 0, None")
        return self

    def processes(self, name):
        """Its sessions and what they run."""
        return psutil.Process(self._servers[list(self.ports).index(name)].pid).children(recursive=True)

    def followers(self, name):
        found = []
        for process in self.processes(name):
            with contextlib.suppress(psutil.Error):
                found += [process] if process.cmdline()[-1:] == ["fleethealth-follower"] else []
        return found

    def cut(self, name):
        """End its sessions with no goodbye."""
        for process in self.processes(name):
            with contextlib.suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()

    def down(self):
        for name, server in zip(self.ports, self._servers, strict=True):
            self.cut(name)
            server.terminate()
            server.wait()
