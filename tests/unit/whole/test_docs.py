"""The manual against the code, and the shell's completion."""

import re
import runpy

import pytest
import yaml
from click.testing import CliRunner

from fleethealth.cli.main import COMMAND_MODULES, main
from fleethealth.core.views.advice import KINDS
from support.commands import PROJECT

PAGES = [PROJECT / "README.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("roles/*/README.md")]


def test_the_tables_of_rules_steps_states_and_checks_are_current():
    script = runpy.run_path(str(PROJECT / "scripts/lifecycle_diagram.py"))
    for page, parts in script["PARTS"].items():
        assert all(part() in (PROJECT / "docs" / page).read_text() for part in parts), "run `make docs`"


def test_every_alert_has_its_runbook_and_every_command_its_line():
    runbook, commands = ((PROJECT / "docs" / page).read_text() for page in ("runbook.md", "commands.md"))
    rules = yaml.safe_load((PROJECT / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    assert [kind for kind in KINDS if f"\n## {kind}\n" not in runbook] == []
    assert [rule["alert"] for rule in rules if rule["alert"] not in runbook] == []
    assert [name for name in COMMAND_MODULES if f"`{name}" not in commands] == []


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)], (
                page,
                anchor,
            )
    assert [page for page in PROJECT.glob("docs/*.md") if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("wa", "plain,watch"),
        ("job sta", "plain,start"),
        ("run --sl", "plain,--slice"),
        ("run -i inv", "file,inv"),
        ("checkpoint pu", "plain,put"),
        ("checkpoint put st", "file,st"),
    ],
)
def test_the_shell_completes(line, offered):
    variables = {"COMP_WORDS": f"fleethealth {line}", "COMP_CWORD": str(len(line.split()))}
    said = CliRunner().invoke(
        main, prog_name="fleethealth", env={**variables, "_FLEETHEALTH_COMPLETE": "bash_complete"}
    )
    assert said.output.split() == [offered]
