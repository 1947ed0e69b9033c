"""Controllers that are killed, that race each other, or that lose their store, judged by the machines' own log."""

import random
import signal
import subprocess
import time

from support.commands import wait_until
from support.lines import OFF_BUS

LADDER = ["gpu_reset", "reboot", "reimage"]
KILLS = 30


def rungs_run(lab):
    return {name: [action for action in actions if action != "burn_in"] for name, actions in lab.done().items()}


def finish(lab):
    wait_until(lambda: lab.run(expect=(0, 3)) and {row["state"] for row in lab.status().values()} == {"healthy"}, 300)


def test_kill_9_at_thirty_random_moments_of_three_rung_repairs(make_lab):
    """Each run is killed at a random moment after its survey, until its repair is done; then another lab's begins."""
    moments, kills, labs = random.Random(1), 0, 0
    while kills < KILLS:
        labs += 1
        lab = make_lab(1, f"lab-{labs}")
        lab.inject("node-1", "--line", OFF_BUS, "--break-gpu", "3")
        while kills < KILLS and not (lab.done() and lab.status()["node-1"]["state"] == "healthy"):
            with lab.start_run() as run:
                assert any("surveyed" in line for line in run.stdout)
                try:
                    run.wait(moments.uniform(0, 6))
                except subprocess.TimeoutExpired:
                    run.send_signal(signal.SIGKILL)
                    kills += 1
        finish(lab)
        assert (rungs_run(lab), lab.done()["node-1"][-1]) == ({"node-1": LADDER}, "burn_in")


def test_four_controllers_at_once(make_lab, state):
    lab = make_lab(3)
    lab.use(state)
    lab.inject("node-1", "node-2", "node-3", "--line", OFF_BUS, "--break-gpu", "1")
    lab.inject("node-1", "--break-gpu", "3")
    runs = [lab.start_run() for _ in range(4)]
    said = [run.communicate()[0] for run in runs]
    assert {run.returncode for run in runs} <= {0, 3}, said
    finish(lab)
    assert rungs_run(lab) == {"node-1": LADDER, "node-2": ["gpu_reset"], "node-3": ["gpu_reset"]}
    assert len(lab.events("verdict")) == 3
    out = set()
    for move in lab.events("transition"):
        (out.discard if move["to"] in ("healthy", "cordoned") else out.add)(move["machine"])
        assert len(out) <= 2


def test_a_store_that_is_cut_off_in_mid_repair(make_lab, postgres):
    lab = make_lab(1)
    lab.use(postgres.new_database())
    lab.inject("node-1", "--line", OFF_BUS, "--break-gpu", "2")
    with lab.start_run() as run:
        assert any("remediating (gpu_reset)" in line for line in run.stdout)
        postgres.stop()
        try:
            said = run.communicate()[0]
            time.sleep(3)
            assert (run.returncode, lab.done()) == (1, {"node-1": ["gpu_reset"]})
        finally:
            postgres.start()
    assert "cannot use the state" in said and "The next run carries on" in said and "Traceback" not in said
    lab.play("fleethealth.gpu.remediate")
    assert lab.done() == {"node-1": ["gpu_reset", "burn_in", "reboot", "burn_in"]}
