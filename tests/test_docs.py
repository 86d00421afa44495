"""The commands in the docs, run as written."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md")))]
# A block of commands, and the output that is shown under it, if any.
BLOCK = re.compile(r"```(sh|python)\n([^`]*)```\n(?:\n```text\n([^`]*)```)?")
# These would install or start what the tests already have.
SETTING_UP = ("pip ", "make ")


@pytest.mark.browser
@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/api.md"])
def test_commands_print_what_the_page_shows(server, tmp_path, page):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = BLOCK.findall((ROOT / page).read_text("utf-8"))
    calls = [block for block in blocks if not block[1].startswith(SETTING_UP)]
    assert calls
    for language, command, shown in calls:
        script = command.replace("http://127.0.0.1:8000", server.url).replace("curl ", "curl --fail ")
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        program = [sys.executable] if language == "python" else ["bash", "-eo", "pipefail"]
        printed = subprocess.check_output([*program, "-c", script], cwd=tmp_path, env=environment, text=True)
        assert not shown or printed.strip() == shown.strip()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text("utf-8"))
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_python_example_runs():
    (example,) = re.findall(r"```python\n([^`]*)```", (ROOT / "docs/without-a-server.md").read_text("utf-8"))
    names = {}
    exec(example, names)
    assert names["result"].k == 2
