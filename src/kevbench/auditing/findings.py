"""What an audit finds, and its verdict."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["leak", "note", "pass"]
    check: str
    text: str

    def __str__(self) -> str:
        return f"{'LEAK' if self.level == 'leak' else self.level}  {self.check}: {self.text}"


@dataclass(frozen=True, repr=False)
class Audit:
    task: str
    findings: list[Finding]

    @property
    def leaks(self) -> list[str]:
        """The checks that failed."""
        return list(dict.fromkeys(finding.check for finding in self.findings if finding.level == "leak"))

    @property
    def verdict(self) -> str:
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
