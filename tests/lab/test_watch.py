import json
import os
import signal
import socket
import time

import pytest
import requests

from support.commands import invoke, wait_until
from support.lines import OFF_BUS, xid
from support.watching import Watch


@pytest.fixture
def systemd():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # a free abstract name
        listener.settimeout(30)
        yield listener


def test_a_day_on_watch(make_lab, systemd):
    lab, http = make_lab(3), requests.Session()
    http.trust_env = False
    lab.set(mode="observe")
    lab.set("node-3", ansible_ssh_extra_args="-o RevokedHostKeys=/dev/null")
    environment = {**os.environ, "NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}"}
    with Watch(lab.inventory, "--listen", "0", env=environment) as watch:
        assert systemd.recv(999) == b"READY=1" and systemd.recv(999).startswith(b"WATCHDOG=1")

        machine = lab.machine("node-1")
        machine.start_process(50000, "python3", "/user.slice", "FLEETHEALTH_JOB=short-lived\0")
        time.sleep(3)
        machine.end_process(50000)
        machine.log([xid(31, pid=50000)])
        watch.said("in job short-lived")

        lab.inject("node-2", "--silence")
        watch.said("node-2 is surveyed, not streamed")
        lab.inject("node-2", "--flap")
        lab.inject("node-2", "--restore")
        watch.said("node-2 is streamed again")
        wait_until(lambda: len(lab.events("signal")) > 1)
        wait_until(lambda: lab.status()["node-2"]["streamed"] and lab.status()["node-3"]["state"] == "healthy")
        assert [(each["machine"], each["kind"]) for each in lab.events("signal")] == [
            ("node-1", "app_fault"),
            ("node-2", "link_flap"),
        ]

        url = watch.said("serving").split()[-1]
        served = {each["name"]: each for each in http.get(f"{url}status.json").json()["machines"]}
        assert [each["streamed"] for each in served.values()] == [True, True, False]
        assert "not streamed: its SSH configuration has RevokedHostKeys" in served["node-3"]["reason"]
        assert url.startswith("http://127.0.0.1:") and "short-lived" in http.get(url).text
        assert 'fleethealth_machines{state="healthy"} 3.0' in http.get(f"{url}metrics").text
        assert (http.post(url).status_code, http.get(url, headers={"Host": "example.org"}).status_code) == (501, 403)

        lab.set(mode="mend")
        watch.process.send_signal(signal.SIGHUP)
        watch.said("the inventory stays as it was")
        lab.inject("node-1", "--line", OFF_BUS)
        watch.said("BLAMED by T1")
        assert lab.events("transition") == []
        lab.set(mode="cordon")
        watch.process.send_signal(signal.SIGHUP)
        watch.said("cordon done")


def test_slices_cover_the_fleet_once_by_name(tmp_path):
    from fleethealth.control.ansible.inventory import AnsibleOptions, load_inventory

    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": dict.fromkeys("edcba")}}))
    given = (f"--inventory={tmp_path}/hosts.json",)
    first, limited = (AnsibleOptions(given, limit, part=(n, 2)) for n, limit in ((1, None), (2, "a,b")))
    assert (load_inventory(first).selected, load_inventory(limited).selected) == (["e", "c", "a"], ["b"])
    for wrong in ("0/2", "3/2", "half"):
        assert "like 2/3" in invoke("run", "--slice", wrong, expect=2).output
