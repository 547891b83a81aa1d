"""Read the manual's pages, and check a command without running it."""

import re
import shlex
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from typer.main import get_command

from phaseline.cli import app

ROOT = Path(__file__).parents[2]
INDEX = "docs/README.md"
PAGES = ["README.md", "CHANGELOG.md", *sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md"))]
COMMAND_LINE = get_command(app)
MAKE_TARGETS = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()


@cache
def text_of(page):
    return (ROOT / page).read_text()


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def inline(page, *types):
    return [child for token in tokens(page) for child in token.children or () if child.type in types]


def code_spans(page):
    return [span.content for span in inline(page, "code_inline")]


def examples(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


def shell_blocks(page):
    """The commands of each `sh` block, and the output that a `text` block right after it shows."""
    return [
        (_commands(token.content), after.content if after and after.info == "text" else "")
        for token, after in pairwise([*tokens(page), None])
        if token.type == "fence" and token.info == "sh"
    ]


def shell_commands(page):
    return [command for commands, _ in shell_blocks(page) for command in commands]


def _commands(block):
    """A command goes on after a backslash, and within quotes."""
    commands, unfinished = [], ""
    for line in block.replace("\\\n", "").splitlines():
        try:
            words = shlex.split(unfinished + line, comments=True)
        except ValueError:
            unfinished += f"{line}\n"
        else:
            commands += [unfinished + line] if words else []
            unfinished = ""
    assert not unfinished, f"a quote is left open in {block}"
    return commands


def subcommand(words):
    """The command that the words after `phaseline` name, and its arguments."""
    command = COMMAND_LINE
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        assert words[0] in command.commands, f"there is no command {words[0]}"
        command, words = command.commands[words[0]], words[1:]
    return command, words


def flags_of(command):
    """With those of its subcommands."""
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))
