"""Copy what the page offers, and paste it into a shell."""

import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.running.servers import environment

# A shell that took any of this for its own would make the file `pwned`, or fail.
HOSTILE = """-x 'a' "b" $(touch pwned) `touch pwned`; ~ * \\ 日本"""


def offered(within, label):
    return within.get_by_role("group", name=label, exact=True).locator("code")


def copied(page, within, label):
    """What the clipboard holds once the button has been pressed by keyboard."""
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    group = within.get_by_role("group", name=label, exact=True)
    group.get_by_role("button").press("Enter")
    expect(group).to_contain_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def paste(line, folder=None):
    variables = environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}", no_proxy="*")
    done = subprocess.run(["sh", "-c", line], cwd=folder, env=variables, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    assert not Path(folder or ".", "pwned").exists()
