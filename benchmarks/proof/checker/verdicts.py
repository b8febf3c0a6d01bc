"""The checker's findings: pass, fail or unknown, each with its reason."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Result = Literal["pass", "fail", "unknown"]
WORST_FIRST: tuple[Result, ...] = ("fail", "unknown", "pass")


@dataclass(frozen=True)
class Finding:
    result: Result
    reason: str


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "Verdict":
        return cls(tuple(dict.fromkeys(findings)) or (Finding("pass", "nothing happened that this applies to"),))

    @property
    def result(self) -> Result:
        return min((finding.result for finding in self.findings), key=WORST_FIRST.index)

    @property
    def reasons(self) -> list[str]:
        worst = self.result
        return [finding.reason for finding in self.findings if finding.result == worst]
