"""sushy-tools' Redfish emulator and OpenIPMI's simulator, each wired to the power of a lab machine."""

import json
import shlex
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import bcrypt

from support.commands import BIN, execute, wait_until
from support.needs import need, need_programs

USER, PASSWORD = "operator", "s3cret-word"


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(argv, folder, **options):
    with open(folder / "servers.log", "a") as log:
        process = subprocess.Popen(list(map(str, argv)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def redfish(machine, folder):
    """Yields the settings. Its certificate is self-signed, as a BMC's is."""
    need((BIN / "sushy-emulator").exists(), "the Python package sushy-tools")

    class Chassis(BaseHTTPRequestHandler):
        def do_PUT(self):
            system = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "Restart" in str(system.get("pending_power")):
                machine.restart("network" if system.get("boot_device") == "Pxe" else "disk")
            else:
                machine.switch_on() if system["power_state"] == "On" else machine.switch_off()
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_arguments):
            pass

    with ExitStack() as stack:
        chassis = stack.enter_context(HTTPServer(("127.0.0.1", 0), Chassis))
        threading.Thread(target=chassis.serve_forever, daemon=True).start()
        stack.callback(chassis.shutdown)
        names = ("-subj", "/CN=bmc", "-addext", "subjectAltName=IP:127.0.0.1")
        execute("openssl", "req", "-x509", "-nodes", *names, "-keyout", folder / "key", "-out", folder / "cert")
        (folder / "users").write_text(f"{USER}:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
        system = {"uuid": str(uuid.uuid4()), "name": "a", "power_state": "On", "external_notifier": True, "nics": []}
        settings = {
            "SUSHY_EMULATOR_FAKE_SYSTEMS": [system],
            "SUSHY_EMULATOR_STATE_DIR": str(folder),
            "SUSHY_EMULATOR_AUTH_FILE": str(folder / "users"),
            "EXTERNAL_NOTIFICATION_URL": f"http://127.0.0.1:{chassis.server_port}",
        }
        (folder / "sushy.conf").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        port = free_port()
        argv = [BIN / "sushy-emulator", "--fake", "--config", folder / "sushy.conf", "-i", "127.0.0.1", "-p", port]
        stack.enter_context(running([*argv, "--ssl-certificate", folder / "cert", "--ssl-key", folder / "key"], folder))
        wait_until(lambda: is_listening(port))
        yield {"power": "redfish", "bmc_address": f"127.0.0.1:{port}", "power_verify": str(folder / "cert")}


@contextmanager
def ipmi(machine, folder):
    need_programs("ipmi_sim", "ipmitool")
    outlet = shlex.join([sys.executable, "-m", "fleethealth.lab.bench", str(machine.lab), "outlet", machine.name])
    (folder / "chassis").write_text(
        f"""#!/bin/sh
case "$*" in
  "get power") grep -qs off '{machine.halt_flag}' && echo power:0 || echo power:1;;
  "set power 0") {outlet} off;;
  "set power 1") {outlet} on;;
esac
"""
    )
    (folder / "chassis").chmod(0o755)
    port = free_port(socket.SOCK_DGRAM)
    (folder / "lan.conf").write_text(
        f"""name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  allowed_auths_admin md5
  guid {uuid.uuid4().hex}
endlan
chassis_control "{folder}/chassis"
user 2 true "{USER}" "{PASSWORD}" admin 10 md5
"""
    )
    (folder / "bmc.emu").write_text(
        "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n"
    )
    with running(["ipmi_sim", "-n", "-c", folder / "lan.conf", "-f", folder / "bmc.emu", "-s", folder], folder):
        yield {"power": "ipmi", "bmc_address": f"127.0.0.1:{port}", "ipmi_arguments": "-C 3"}
