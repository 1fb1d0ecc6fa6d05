"""Runs the examples of a page of the manual, and knows which of them have not been run."""

import glob
import re
import shlex
from pathlib import Path

from conftest import ROOT
from typer.testing import CliRunner

from kevbench.cli.app import app


class Page:
    """The page at `path`. Its `sh` and `python` blocks are examples; other blocks are files or output."""

    def __init__(self, path):
        self.text = (ROOT / path).read_text()
        commands = [line for block in self.blocks("sh") for line in _commands(block)]
        self.not_run = {*commands, *self.blocks("python")}

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.S | re.M)

    def follow(self, block, shorten=""):
        """Run the commands of an `sh` block, and return what each printed.

        `shorten` holds options that are added to `run` and `fit` to save time, such as `--trials 0`.
        """
        waiting = [line for line in _commands(self.blocks("sh")[block]) if line in self.not_run]
        return [self.run(line, shorten) for line in waiting]

    def run(self, start, shorten=""):
        """Run the first command that is still to run and begins with `start`, and return what it printed."""
        command, _, output_file = self.take(start).partition(" > ")
        program, *words = shlex.split(command)
        assert program == "kevbench"
        arguments = [each for word in words for each in _expanded(word)]
        if arguments[0] in ("run", "fit"):
            arguments += shlex.split(shorten)
        # Staying in this process saves each command its imports.
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        if output_file:
            Path(output_file).write_text(done.stdout)
        return done.stdout

    def execute(self, block, names=None):
        """Run a `python` block, and return its names."""
        names = {} if names is None else names
        exec(self.take_python(block), names)
        return names

    def take(self, start):
        """Return the first command still to run that begins with `start`, for the test to run by itself."""
        commands = [line for block in self.blocks("sh") for line in _commands(block)]
        line = next(line for line in commands if line in self.not_run and line.startswith(start))
        self.not_run.remove(line)
        return line

    def take_python(self, block):
        """Return a `python` block, for the test to run by itself or to save as a module."""
        code = self.blocks("python")[block]
        self.not_run.discard(code)
        return code

    def leave_out(self, start, because):
        """Excuse a command that no test can run."""
        assert because
        self.take(start)


def _commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [command for line in lines if (command := re.sub(r"(^|\s+)#.*", "", line).strip())]


def _expanded(word):
    return (sorted(glob.glob(word)) or [word]) if "*" in word else [word]  # noqa: PTH207
