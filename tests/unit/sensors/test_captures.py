"""What nvidia-smi printed on eight working GPUs, idle and loaded, through the real sensors and checks."""

import json
import re
import shutil
import sys

import pytest

from support.commands import real_data
from support.hosts import install_tool
from support.sensing import SensedFleet

# It answers as the capture did, and refuses a field that the driver's help does not list.
_REPLAY = """
import json, re, sys
capture, asked = json.load(open(sys.argv[1])), sys.argv[2:]
if not asked[0].startswith("--query-gpu="):
    print(capture["commands"].get(" ".join(asked), ""))
    sys.exit()
fields = [capture["names"].get(field) for field in asked[0].partition("=")[2].split(",")]
if None in fields:
    sys.exit(2)
print(", ".join(re.sub(r" (%|W|MHz|us|MiB)$", "", capture["values"].get(field, "[N/A]")) for field in fields))
"""


def captured(text, state):
    sections = dict(re.findall(r"(?ms)^# (\w+ :: [^\n]*)\n(?:# [^\n]*\n)*#{20,}\n(.*?)(?=^#{20,}|\Z)", text))
    fields = re.search(rf"# {state} :: query-gpu .*\n# \$ nvidia-smi --query-gpu=(\S+)", text)[1].split(",")
    row = sections[f"{state} :: query-gpu (csv, what the exporter parses)"].splitlines()[1]
    help_text = sections["capabilities :: help-query-gpu"]
    headings = [re.findall(r'"([\w.]+)"', line) for line in help_text.splitlines() if line.startswith('"')]
    return {
        "values": dict(zip(fields, row.split(", "), strict=True)),
        "names": {name: names[0] for names in headings for name in names},
        "commands": {
            "--help-query-gpu": help_text,
            "-q": sections[f"{state} :: query (-q)"],
            "nvlink --status": sections["capabilities :: nvlink -s"],
        },
    }


@pytest.mark.parametrize("number", range(8))
def test_a_working_gpu_raises_nothing(tmp_path, number):
    text = sorted((real_data() / "nvidia-smi-captures").glob("linux-*.txt"))[number].read_text()
    fleet, file = SensedFleet(tmp_path, bad_readings=1), tmp_path / "capture.json"
    (tmp_path / "replay.py").write_text(_REPLAY)
    install_tool(fleet.a, "nvidia-smi", f'exec {sys.executable} -IS {tmp_path}/replay.py {file} "$@"')
    address = captured(text, "idle")["values"]["pci.bus_id"][4:].lower()
    shutil.move(fleet.a.path("/sys/bus/pci/devices/0000:3b:00.0"), fleet.a.path(f"/sys/bus/pci/devices/{address}"))
    for state in ("idle", "idle", "load", "load", "idle"):
        capture = captured(text, state)
        file.write_text(json.dumps(capture))
        assert (fleet.look(), fleet.shown("a")["health"]) == ([], "ok")
    (found,) = fleet.read()[2].values()
    read = {**found["readings"]["gpu"][address[:-2]], **found["readings"]["gpu_details"][address[:-2]]}
    assert read["celsius"] == int(capture["values"]["temperature.gpu"])
    assert {"replays", "lanes", "slowdown_reasons", "power_brake_us"} <= read.keys()

    capture["values"] |= {"temperature.gpu": "99", "remapped_rows.failure": "Yes"}
    file.write_text(json.dumps(capture))
    assert fleet.look() == ["gpu_hot", "gpu_memory_unrepairable"]
