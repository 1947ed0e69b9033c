"""Documents shaped by DMTF's schemas, on loopback. sushy-tools has no supplies or log, and its fans never fail."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ansible_collections.fleethealth.gpu.plugins.module_utils.system.http_client import basic_auth
from support.servers.bmcs import PASSWORD, USER

_PAGE = 3


def _link(path):
    return {"@odata.id": f"/redfish/v1/{path}"}


def status(health="OK", state="Enabled"):
    return {"State": state, "Health": health}


class Documents:
    """With `is_new` it has subsystems in place of Thermal and Power, and its collections hold only links."""

    def __init__(self, is_new):
        self.is_new, self.power, self.log, self.refusals, self.lacks = is_new, "On", [], 0, set()
        self.fans = {"Fan 1": status(), "Fan 2": status(), "Fan 3": status(None, "Absent")}
        self.supplies = {"PSU 1": status(), "PSU 2": status()}
        self.redundancy, self.battery = {"Fans": status(), "PowerSupplies": status()}, status()
        # While this is clear, no request is answered.
        self.answers = threading.Event()
        self.answers.set()

    def add_entry(self, sensor_type, message, code="Assert"):
        number = len(self.log) + 1
        entry = {"Id": str(number), "EntryType": "SEL", "Created": f"1970-01-01T00:00:{number:02}+00:00"}
        self.log.append({**entry, "SensorType": sensor_type, "Message": message, "EntryCode": code})

    def _collection(self, path, items):
        found = {f"{path}/{item['Id']}": item for item in items}
        members = [_link(each) for each in found] if self.is_new else items
        for start in range(0, len(items) or 1, _PAGE):
            page = found[f"{path}?$skip={start}" if start else path] = {"Members": members[start : start + _PAGE]}
            if start + _PAGE < len(items):
                page["Members@odata.nextLink"] = f"/redfish/v1/{path}?$skip={start + _PAGE}"
        return found

    def documents(self):
        links = {"Chassis": [_link("Chassis/1")], "ManagedBy": [_link("Managers/1")]}
        found = {
            "Systems": {"Members": [_link("Systems/1")]},
            "Systems/1": {"PowerState": self.power, "Links": links},
            "Managers/1": {"LogServices": _link("Logs")},
            "Logs": {"Members": [_link("Logs/Audit"), _link("Logs/Sel")]},
            "Logs/Sel": {"Entries": _link("Logs/Sel/Entries")},
            **self._collection("Logs/Sel/Entries", self.log[::-1]),
            "Chassis/1": {"Id": "1"},
        }
        groups = (
            ("Thermal", "Fans", "FanRedundancy", self.fans),
            ("Power", "PowerSupplies", "PowerSupplyRedundancy", self.supplies),
        )
        for resource, key, redundancy, parts in groups:
            items = [{"Id": name[-1], "Name": name, "Status": each} for name, each in parts.items()]
            name, sets = resource + "Subsystem" * self.is_new, [{"Status": self.redundancy[key]}]
            found["Chassis/1"][name] = _link(name)
            if self.is_new:
                found |= {name: {key: _link(key), redundancy: sets}, **self._collection(key, items)}
            else:
                found[name] = {key: items, "Redundancy": sets}
        found.get("Power", {})["Voltages"] = [{"Name": "VBAT", "Status": self.battery}]
        return {path: document for path, document in found.items() if path not in self.lacks}


@contextmanager
def serving(is_new=False):
    """Yields the documents, whose `settings` lead to them."""
    bmc = Documents(is_new)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            bmc.answers.wait()
            document = bmc.documents().get(self.path.removeprefix("/redfish/v1/"))
            is_refused = self.headers["Authorization"] != basic_auth(USER, PASSWORD)["Authorization"]
            bmc.refusals += is_refused
            self.send_response(401 if is_refused else 404 if document is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps({} if is_refused else document).encode())

        def log_message(self, *_arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        bmc.settings = {"power": "redfish", "bmc_address": address, "bmc_user": USER, "bmc_password": PASSWORD}
        try:
            yield bmc
        finally:
            bmc.answers.set()
            server.shutdown()
