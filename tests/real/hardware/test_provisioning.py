"""A reimage from a flash host that is reached by SSH, with a playbook that needs the run's vault."""

from support.commands import BIN, execute

PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.copy: {content: "{{ secret }} {{ more }}", dest: "{{ fleethealth_host_root }}/etc/provisioned"}
"""


def test_the_playbook_gets_the_runs_vault_and_variables_and_only_its_machine(make_lab):
    lab = make_lab(2)
    (lab.folder / "provision.yml").write_text(PLAYBOOK)
    (lab.folder / "password").write_text("hunter2")
    (lab.folder / "secrets.yml").write_text("secret: swordfish")
    vault = f"--vault-password-file={lab.folder}/password"
    execute(BIN / "ansible-vault", "encrypt", vault, lab.folder / "secrets.yml")
    lab.add_tool("node-2", "flash", f"printf network > '{lab.machine('node-1').reboot_flag}'")
    remote = {"flash_host": "node-2", "flash_host_root": None, "flash_become": True}
    lab.set("node-1", **remote, reimage="command", reimage_command="flash", provision_playbook="provision.yml")
    variables = ("-e", f"@{lab.folder}/secrets.yml", "-e", "more=words")
    said = lab.play("fleethealth.gpu.reimage", "-b", "-l", "node-1", vault, *variables).stdout
    assert lab.machine("node-1").path("/etc/provisioned").read_text() == "swordfish words"
    assert (lab.machine("node-2").path("/etc/provisioned").exists(), lab.done()) == (False, {"node-1": ["reimage"]})
    assert "hunter2" not in said
