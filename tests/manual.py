"""Runs the examples on a page of the manual, and compares what they print with what the page shows.

- The ``python`` blocks of a page run in order, in one namespace. What a block prints stands in a ``text``
  block right after it.
- In a ``console`` block, a line that starts with ``$`` is a command, and the lines under it are its output.
  A command with no lines under it only has to succeed. For one that fails, the output is its error.
- In either kind of output, ``...`` stands for any text, and the amount of white space does not matter.
- A block whose first line is a comment such as ``# rules.toml`` is also saved under that name.
"""

import doctest
import io
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
COMPARISON = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.DONT_ACCEPT_TRUE_FOR_1
ANSWERED = (0, 3)  # exit statuses; 3 is that of a run that did not settle


class Block(NamedTuple):
    """A fenced block of a page."""

    language: str
    text: str
    line: int  #: that of its opening fence
    shown: str  #: the output that stands under a Python block


def blocks(text):
    """The page's fenced blocks. Each ``text`` block is taken as the output of the Python block before it."""
    found = []
    tokens = MarkdownIt().parse(text)
    for before, token in pairwise([None, *tokens]):
        if token.type != "fence":
            continue
        if token.info == "text" and before and before.info == "python":
            found[-1] = found[-1]._replace(shown=token.content)
        else:
            found.append(Block(token.info, token.content, token.map[0] + 1, shown=""))
    return found


def check_page(name, text):
    """Runs the examples in the current folder, and raises ``AssertionError`` at the first that is wrong."""
    namespace = {"__name__": "__main__"}
    for block in blocks(text):
        where = f"{name}, line {block.line}"
        assert block.language != "text", f"{where}: output must stand right after its Python block"
        if file_name := re.match(r"# (\w+\.\w+)\n", block.text):
            Path(file_name[1]).write_text(block.text)
        if block.language == "python":
            code = compile("\n" * block.line + block.text, name, "exec")
            with redirect_stdout(io.StringIO()) as printed:
                exec(code, namespace)
            compare(where, block.shown, printed.getvalue())
        elif block.language == "console":
            check_commands(where, block.text)


def check_commands(where, text):
    """A command that ends in ``&`` runs until the end of its block."""
    before_any, *entries = re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.M)
    assert not before_any, f"{where}: a console block must start with a command"
    with ExitStack() as background:
        for entry in entries:
            command, _, shown = entry.partition("\n")
            words = shlex.split(command, comments=True)
            if words[0] == "pearlnet":
                words = [sys.executable, "-m", *words]
            if words[-1] == "&":
                assert not shown, f"{where}: the output of a background command cannot be checked"
                background.callback(background.enter_context(subprocess.Popen(words[:-1])).kill)
                continue
            done = subprocess.run(words, capture_output=True, text=True)
            is_answer = done.returncode in ANSWERED
            if shown.strip("\n ."):
                compare(f"{where}: {command}", shown, done.stdout if is_answer else done.stderr)
            else:
                assert is_answer, f"{where}: {command}: {done.stderr}"


def compare(where, shown, printed):
    checker = doctest.OutputChecker()
    if not checker.check_output(shown, printed, COMPARISON):
        difference = checker.output_difference(doctest.Example("", shown), printed, COMPARISON)
        raise AssertionError(f"{where}\n{difference}")
