"""Someone who types the manual's commands, and compares what they print with what the manual shows."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

from tests.support.manual import PAGES, shell_blocks, shell_commands
from tests.support.running.servers import PHASELINE, environment, start, until, until_folded
from tests.support.services.programs import needs

NOT_RUN = {
    r"make ": "it installs the project, or runs these tests",
    r"pip install ": "the tests' environment has the package already",
    r"(\S+ +)*\S*phaseline up\b": "it would start a second server",
    r"phaseline notify (?!--test)": "it runs until it is stopped",
    r"(kubectl|temporal) ": "it needs a cluster",
    r"phaseline .* --clickhouse ": "it needs a ClickHouse server, and no Phaseline running",
    r"docker ": "it needs Docker",
    r"deploy/compose/make-secrets": "it writes into the checkout",
    r"sudo ": "it installs a service",
}
# What a command prints, by a part of that command, where the manual does not show it. All others need only succeed.
PRINTS = {
    "?wait=true": '"accepted":',
    "phaseline status edge/logs/main": "edge/logs/main: ",
    'dead-letters list --cause "hour ahead"': "hour ahead",
    "drop --cause JSON": "1 dropped",
    "phaseline verify": " 0 streams differ",
    "status emulator-5580": "nightly",
    "import export.ndjson.gz": "2 accepted",
    "cat audit": "1 accepted",
    "import status.json": "0 rejected",
    "--at 2026-01-05T10:00:00.5Z": "Starting",
    "FORMAT CSVWithNames": '"Running"',
}
FAILS_WITH = {'redrive --cause "hour ahead"': "hour ahead", "--max-time 2": "timed out"}
_COLLECTOR = "phaseline collect "
# These pages need a system to watch.
COLLECTING = [page for page in PAGES if any(command.startswith(_COLLECTOR) for command in shell_commands(page))]


def is_run(command):
    return not any(re.match(pattern, command) for pattern in NOT_RUN)


def _shows(output, shown):
    """Whether the output has these whole lines in this order, since the manual may show an excerpt."""
    lines = map(str.strip, output.splitlines())
    return all(line.strip() in lines for line in shown.splitlines())


class Reader:
    """`own` has the test's addresses, which take the place of the manual's."""

    def __init__(self, folder, server, own, kafka=None, **variables):
        needs("bash", "curl", "jq", "openssl")
        self.folder, self.server, self.kafka = folder, server, kafka
        self._own = {"http://127.0.0.1:8700": server.url, **own}
        programs = folder / ".venv/bin"
        programs.mkdir(parents=True)
        for name, line in (("phaseline", PHASELINE), ("python", [sys.executable])):
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(line)} "$@"\n')
            (programs / name).chmod(0o755)
        (programs / "activate").touch()
        (folder / ".curlrc").write_text('fail-with-body\nno-progress-meter\nshow-error\nnoproxy = "*"\n')
        path = f"{programs}:{os.environ['PATH']}"
        self._variables = {"PATH": path, "CURL_HOME": str(folder), "PHASELINE_URL": server.url, **variables}

    def here(self, text):
        addresses = re.findall(r"https?://[^/\s'\"]+|\b(?:[\d.]{7,}|localhost):\d+", text)
        assert all(any(own in address for own in self._own) for address in addresses), f"a foreign address in {text}"
        return re.sub("|".join(map(re.escape, self._own)), lambda found: self._own[found[0]], text)

    def types(self, command, fails=False, **placeholders):
        line = re.sub(r"\w+", lambda word: placeholders.get(word[0], word[0]), self.here(command))
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=self.folder,
            env=environment(**self._variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        output = done.stdout + done.stderr
        assert (done.returncode != 0) == (fails or any(part in command for part in FAILS_WITH)), f"{command}\n{output}"
        for part, expected in (*PRINTS.items(), *FAILS_WITH.items()):
            assert part not in command or expected in output, f"{command}\n{output}"
        if command.startswith("python "):  # These write to Kafka, and a person takes a moment to type on.
            until_folded(self.server)
        return output

    def _types_all(self, commands, shown):
        # A verdict that fails is a 503, which .curlrc turns into a failure of the block's last command.
        fails = '"passed": false' in shown
        output = "\n".join(self.types(command, fails and command is commands[-1]) for command in commands)
        assert ('"rejected":[{' in output) == ('"rejected":[{' in shown), output
        return output

    def _starts(self, command, terminals):
        collector = start(
            shlex.split(self.here(command)), self.folder / "collector.log", self.folder, **self._variables
        )
        terminals.callback(collector.wait, 90)
        terminals.callback(collector.terminate)
        return collector

    def _sees(self, commands, shown, collectors):
        """Only what a collector reports may take several tries."""
        assert all(each.poll() is None for each in collectors), (self.folder / "collector.log").read_text()
        output = self._types_all(commands, shown)
        assert collectors or _shows(output, shown), f"{commands}\n{output}"
        return _shows(output, shown)

    def follows(self, page):
        """A collector that has no end runs in another terminal, until the page is done."""
        collectors = []
        with ExitStack() as terminals:
            for block, shown in shell_blocks(page):
                endless = [each for each in block if each.startswith(_COLLECTOR) and "--until" not in each]
                collectors += [self._starts(command, terminals) for command in endless]
                commands = [command for command in filter(is_run, block) if command not in endless]
                until(partial(self._sees, commands, shown, collectors), f"{commands} to print {shown}")
