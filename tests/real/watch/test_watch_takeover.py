"""`watch --slice auto` on PostgreSQL, with a controller that is killed."""

from support.commands import wait_until
from support.lines import OFF_BUS, xid
from support.watching import Watch, shares


def test_a_killed_controllers_machines_are_taken_over_and_its_fault_is_judged_once(make_lab, postgres):
    lab = make_lab(2)
    lab.use(postgres.new_database(), mode="cordon", claim_seconds=10)
    with Watch(lab.inventory, "--slice", "auto") as survivor:
        with Watch(lab.inventory, "--slice", "auto", wrapper=Watch.ELSEWHERE) as victim:
            survivor.said("has joined; the fleet has 2 controllers, and this one takes 1 of 2 machines")
            (host,) = next(share for name, share in shares(lab).items() if name.endswith("(pid 1)"))
            lab.inject(host, "--line", xid(31))
            wait_until(lambda: lab.events("signal"))
            victim.kill()
        lab.inject(host, "--line", OFF_BUS)
        survivor.said("(pid 1) has gone; the fleet has 1 controller, and this one takes 2 of 2 machines")
        survivor.said("cordon done")
    assert [(each["machine"], each["kind"]) for each in lab.events("signal")] == [
        (host, "app_fault"),
        (host, "off_bus"),
    ]
    assert [each["subject"] for each in lab.events("verdict")] == [host]
    assert (lab.status()[host]["state"], lab.events("gap"), shares(lab)) == ("cordoned", [], {})
