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
_THRESHOLD, _REDUNDANCY, _OF_ITS_TYPE = 0x01, 0x0B, 0x6F
# ipmi_sim's sensors, numbered from 1: the type, the kind of reading, the entity, and the speed or states when sound.
SENSORS = {
    "Fan1": (0x04, _THRESHOLD, (29, 1), 75),
    "Fan2": (0x04, _THRESHOLD, (29, 2), 74),
    "Fan Redundancy": (0x04, _REDUNDANCY, (7, 1), 0b1),
    "PS1 Status": (0x08, _OF_ITS_TYPE, (10, 1), 0b1),
    "PS2 Status": (0x08, _OF_ITS_TYPE, (10, 2), 0b1),
    "PS3 Status": (0x08, _OF_ITS_TYPE, (10, 3), 0),
    "PS Redundancy": (0x09, _REDUNDANCY, (21, 1), 0b1),
    "CMOS Battery": (0x29, _OF_ITS_TYPE, (7, 1), 0b100),
    "CPU1 Status": (0x07, _OF_ITS_TYPE, (3, 1), 1 << 7),
    "Riser 1": (0x21, _OF_ITS_TYPE, (16, 1), 0),
    "RAID Card": (0x13, _OF_ITS_TYPE, (11, 1), 0),
}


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


def _in_hex(values):
    return " ".join(f"{value:#04x}" for value in values)


def _sensor_record(number, name, sensor_type, reading, entity):
    """A full sensor record, as section 43.1 of IPMI 2.0 lays it out. A fan reads in hundreds of RPM."""
    is_fan = reading == _THRESHOLD
    body = [0x20, 0, number, *entity, 0x67, 0x48 if is_fan else 0x40, sensor_type, reading, 0, 0, 0, 0]
    body += [0x3F, 0x3F, 0, 18, 0, 0, 100] if is_fan else [0xFF, 0x7F, 0xC0, 0, 0, 0, 0]
    body += [0] * 22 + [0xC0 | len(name), *name.encode()]
    return [number, 0, 0x51, 1, len(body), *body]


def set_sensor(folder, name, value):
    """A fan's speed, or the states of another as bits. ipmi_sim reads the file ten times a second."""
    (folder / "draft").write_text(str(value))
    (folder / "draft").replace(folder / f"sensor-{list(SENSORS).index(name) + 1}")


def ipmitool(settings, *words):
    login = ("-I", "lanplus", "-H", "127.0.0.1", "-p", settings["bmc_address"].rpartition(":")[2], "-C", "3")
    return execute("ipmitool", *login, "-U", USER, "-P", PASSWORD, *words).stdout


def log_event(settings, name, state, is_asserted=True):
    """By the command Add SEL Entry."""
    sensor_type, reading, _entity, _sound = SENSORS[name]
    event = [sensor_type, list(SENSORS).index(name) + 1, reading | (0 if is_asserted else 0x80), state, 0xFF, 0xFF]
    ipmitool(settings, "raw", *_in_hex([0x0A, 0x44, 0, 0, 2, 0, 0, 0, 0, 0x20, 0, 4, *event]).split())


def _sensor_commands(folder):
    yield "sel_enable 0x20 1000 0x0a"
    for number, (name, (sensor_type, reading, entity, sound)) in enumerate(SENSORS.items(), 1):
        set_sensor(folder, name, sound)
        yield f"main_sdr_add 0x20 {_in_hex(_sensor_record(number, name, sensor_type, reading, entity))}"
        yield f'sensor_add 0x20 0 {number} {sensor_type} {reading} poll 100 file "{folder}/sensor-{number}"'
        if reading == _THRESHOLD:
            yield f"sensor_set_threshold 0x20 0 {number} settable 000010 0 0 0 0 6 0"
        yield f"sensor_set_event_support 0x20 0 {number} disable scanning per-state {' '.join(['0' * 15] * 4)}"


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
    commands = ["mc_setbmc 0x20", "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02", *_sensor_commands(folder)]
    (folder / "bmc.emu").write_text("\n".join([*commands, "mc_enable 0x20", ""]))
    with running(["ipmi_sim", "-n", "-c", folder / "lan.conf", "-f", folder / "bmc.emu", "-s", folder], folder):
        yield {"power": "ipmi", "bmc_address": f"127.0.0.1:{port}", "ipmi_arguments": "-C 3"}
