"""What an audit finds, and its verdict."""

import shlex
from dataclasses import dataclass
from typing import Literal, NamedTuple

GIVEAWAY = "giveaway column"


class Finding(NamedTuple):
    """The outcome of one check: its `level`, the name of the `check`, and a `text` for the user."""

    level: Literal["leak", "note", "pass"]
    check: str
    text: str

    def __str__(self) -> str:
        return f"{'LEAK' if self.level == 'leak' else self.level}  {self.check}: {self.text}"


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `kevbench.audit`. Printing it shows each finding and the verdict.

    Attributes
    ----------
    task : str
        The name of the task.
    findings : list of Finding
        Each has a `level` ("leak", "note" or "pass"), the name of its `check`, and a `text`.
    """

    task: str
    findings: list[Finding]

    @property
    def leaks(self) -> list[str]:
        """The names of the checks that failed."""
        return list(dict.fromkeys(finding.check for finding in self.findings if finding.level == "leak"))

    @property
    def verdict(self) -> str:
        """A sentence that starts with PASSED or FAILED."""
        if self.leaks:
            return (
                f"FAILED: {self.task} leaks ({', '.join(self.leaks)}), so its scores overstate the skill "
                "on new data."
            )
        return (
            f"PASSED: no leak was found in {self.task}. That cannot rule out one that the data do not show."
        )

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.findings), "", self.verdict])


def option(name: str, column: object) -> str:
    """An option with a column's name, as it is typed in a shell: `--drop 'Source name'`."""
    return f"--{name} {shlex.quote(str(column))}"
