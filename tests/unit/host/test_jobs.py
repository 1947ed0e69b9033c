import json
import time

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.occupancy.job_identity import Attributor, pod_owner
from support.hosts import Surveyor, host_of, install_tool
from support.lines import nvgpu, xid

UID = "0a1b2c3d-0000-4000-8000-123456789abc"
HEX = "ab" * 32
SLURM = {"SLURM_JOB_USER": "ana", "SLURM_JOB_NAME": "train"}


@pytest.fixture
def host(machine):
    machine.path(f"/var/log/pods/ml_train-5d4f7b9c8d-x7k2p_{UID}").mkdir(parents=True)
    machine.write(f"/var/lib/docker/containers/{HEX}/config.v2.json", json.dumps({"Name": "/vllm", "Config": {}}))
    install_tool(machine, "flux", 'echo "ana/$4"')
    return machine


def blame(machine, cgroup, environment=(), started=1):
    machine.write("/proc/7/stat", f"7 (a) b) S{' 0' * 18} {started} 0")
    machine.write("/proc/7/cgroup", f"1:name=x:/\n0::{cgroup}\n")
    machine.write("/proc/7/environ", "".join(f"{name}={value}\0" for name, value in dict(environment).items()))
    return Attributor(host_of(machine), "boot").blame(7, "python3", 100.0)


@pytest.mark.parametrize(
    ("cgroup", "environment", "job"),
    [
        (f"/kubepods/burstable/pod{UID}/{HEX}", {}, "kubernetes:ml/train"),
        (f"/kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/docker-{HEX}.scope", {}, "kubernetes:ml/train"),
        (f"/docker/{HEX}/kubepods/pod{UID.replace('-', '')}/{HEX}", {}, "kubernetes:ml/train"),
        (f"/kubepods/pod{UID.replace('a', 'b')}/{HEX}", {}, None),
        ("/slurm_n1/uid_1000/job_12/step_0/task_0", SLURM, "slurm:ana/train"),
        ("/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0", SLURM, "slurm:ana/train"),
        ("/system.slice/slurmd.service", {"SLURM_JOB_ID": "9", **SLURM}, "slurm:ana/train"),
        ("/system.slice/slurmstepd.scope/job_12/step_0", {}, None),
        ("/user.slice/user@500.service/app.slice/imp-shell-0-f2Ab.service", {}, "flux:ana/f2Ab"),
        ("/system.slice/flux.service", {"FLUX_JOB_ID": "ƒ2Ab"}, "flux:ana/ƒ2Ab"),
        ("/system.slice/flux.service", {"FLUX_JOB_ID": "--help"}, None),
        (f"/system.slice/docker-{HEX}.scope", {}, "docker:vllm"),
        ("/system.slice/ollama.service (deleted)", {}, "systemd:ollama.service"),
        ("/system.slice/system-train.slice/train@3.service", {}, "systemd:train@.service"),
        ("/system.slice/ollama.service", {"FLEETHEALTH_JOB": "mine"}, "mine"),
        ("/user.slice/user-1000.slice/session-3.scope", {}, None),
        ("/user.slice/user@1000.service/app.slice/tmux-spawn-1.scope", {}, None),
        ("/system.slice/run-u12.service", {}, None),
        ("/system.slice/cron.service", {}, None),
    ],
)
def test_from_cgroup_to_job(host, cgroup, environment, job):
    assert blame(host, cgroup, environment)["job"] == job


@pytest.mark.parametrize(
    "pod",
    [
        "train",
        "train-5d4f7b9c8d-x7k2p",
        "train-x7k2p",
        "train-3-x7k2p",
        "train-worker-0",
        "train-x7k2p-b9zq4",
        "train-x7k2p-worker-small-b9zq4",
        "train-a1b2c3d4",
        "train-3f9a1c7e-0",
        "train-29012345-bcdf2",
    ],
)
def test_replicas_ranks_and_retries_are_one_job(pod):
    assert pod_owner(pod) == "train"


def test_a_container_with_a_generated_name_is_known_by_its_image(host):
    config = {"Name": "/eager_hopper", "Config": {"Image": "trainer:3"}}
    host.write(f"/var/lib/docker/containers/{HEX}/config.v2.json", json.dumps(config))
    assert blame(host, f"/docker/{HEX}")["job"] == "docker:trainer:3"


def test_an_unnamed_job_keeps_the_schedulers_id_for_it(host):
    assert blame(host, "/slurm/uid_1/job_12/step_0")["job_reference"] == "slurm:12"


def test_a_pid_that_was_given_out_again_is_not_blamed(host):
    assert blame(host, "/system.slice/ollama.service", started=20_000)["job"] is None


@pytest.mark.parametrize(
    ("logged_at", "name", "job"),
    [
        (99, "other", "systemd:train.service"),
        (1, "python3", "systemd:train.service"),
        (1, "other", None),
        (900, "python3", None),
    ],
)
def test_a_process_that_has_gone_is_looked_up_in_the_journal(host, logged_at, name, job):
    entry = {
        "__MONOTONIC_TIMESTAMP": f"{logged_at}000000",
        "_COMM": name,
        "_SYSTEMD_CGROUP": "/system.slice/train.service",
    }
    install_tool(host, "journalctl", f"case \"$*\" in *_PID=7*) echo '{json.dumps(entry)}';; esac")
    assert Attributor(host_of(host), "boot").blame(7, "python3", 100.0)["job"] == job


@pytest.mark.parametrize(
    ("holders", "message", "job"),
    [
        (["a"], nvgpu("[MMU FAULT] engine"), "a"),
        (["a", "Xorg"], nvgpu("[MMU FAULT] engine"), "a"),
        (["a", "b"], nvgpu("[MMU FAULT] engine"), None),
        (["a", "b"], nvgpu("error notifier set to 31 for ch 1 owned by b"), "b"),
        (["a"], nvgpu("error notifier set to 31 for ch 1 owned by gone"), None),
        (["a"], xid(31, pid=12345), None),
    ],
)
def test_the_gpus_holders_are_blamed_only_when_there_is_no_doubt(make_machine, holders, message, job):
    machine = make_machine("orin")
    for holder in holders:
        machine.fault_in_job(holder, [])
    machine.log([message])
    assert [signal["job"] for signal in Surveyor(machine).look()] == [job]


def test_a_holder_that_started_after_the_fault_is_not_blamed(machine):
    machine.fault_in_job("later", [])
    assert Attributor(host_of(machine), "boot").blame(None, None, time.monotonic() - 30)["job"] is None
