"""power_cycle and a network boot through real Redfish and IPMI servers."""

import pytest

from support.servers import bmcs


@pytest.fixture
def lab_with(make_lab, tmp_path, request):
    def make(bmc):
        lab = make_lab(1)
        server = bmc(lab.machine("node-1"), tmp_path)
        settings = server.__enter__()
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        folders = {"power_folder": str(tmp_path / "power"), "flash_folder": str(tmp_path / "flashes")}
        lab.set(**settings, **folders, bmc_user=bmcs.USER, bmc_password=bmcs.PASSWORD, flash_host_root=None)
        return lab

    return make


def play(lab, name, *settings, expect=0):
    arguments = [f"-efleethealth_{setting}" for setting in settings]
    ended = lab.play(f"fleethealth.gpu.{name}", "-vvv", "-l", "node-1", *arguments, expect=(expect,))
    assert bmcs.PASSWORD not in ended.stdout + ended.stderr
    return ended.stdout


@pytest.mark.parametrize("bmc", [bmcs.redfish, bmcs.ipmi])
def test_a_power_cycle_and_a_wrong_password(lab_with, bmc):
    lab = lab_with(bmc)
    assert "power-cycled, with a new boot id" in play(lab, "power_cycle")
    assert "check fleethealth_bmc_" in play(lab, "power_cycle", "bmc_password=mistaken", expect=2)
    assert (lab.done(), lab.machine("node-1").halted()) == ({"node-1": ["power_cycle"]}, None)


def test_redfish_checks_its_certificate_and_boots_the_installer_once(lab_with):
    lab = lab_with(bmcs.redfish)
    assert "is not trusted" in play(lab, "reimage", "reimage=redfish", "power_verify=true", expect=2)
    assert "new root filesystem" in play(lab, "reimage", "reimage=redfish")
    assert lab.done() == {"node-1": ["reimage"]}
