"""The runner of a release's tests lets no failure through, and no entry of its list go stale."""

import pytest

from compatibility.released_tests import run_pytest
from support.releases import Release, extract

TESTS = """
import pytest

@pytest.mark.parametrize("number", [1, 2])
def test_one(number):
    assert number == 1
"""
FAILING = "tests/unit/test_old.py::test_one[2]"


@pytest.mark.parametrize(
    ("listed", "status", "said"),
    [
        (f"{FAILING} # corrected result: two is not one", 0, "1 passed, 1 xfailed"),
        ("", 1, f"FAILED {FAILING}"),
        ("*::test_one[*] # layout: both", 1, "XPASS(strict)"),
        (f"{FAILING}x # layout: mistyped", 4, "there is no such test"),
        (f"{FAILING} # it is hard", 4, "a reason that begins with"),
    ],
    ids=["listed", "unlisted", "passes again", "unknown test", "no reason"],
)
def test_the_list_of_expected_failures_is_exact(tmp_path, listed, status, said):
    (tmp_path / "tests/unit").mkdir(parents=True)
    (tmp_path / "tests/unit/test_old.py").write_text(TESTS)
    (tmp_path / "list.txt").write_text(listed)
    done = run_pytest(tmp_path, tmp_path / "list.txt", capture_output=True, text=True)
    assert said in done.stdout + done.stderr
    assert done.returncode == status


def test_a_missing_commit_is_a_failure_that_names_the_fix(tmp_path):
    with pytest.raises(SystemExit, match="git fetch --unshallow"):
        extract(Release("0.0.1", "0" * 40, "0001"), tmp_path)
