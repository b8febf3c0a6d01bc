"""How this process was called, as far as that changes what any command prints."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from pawl.domain.errors import UsageError

WHERE = ("--kubeconfig", "--context", "--config")
QUOTED_OR_KUBECTL = re.compile(r"""'[^']*'|"'"|(^|\| )kubectl(?= )""")


@dataclass
class Invocation:
    program: str = "pawl"
    format: str = "json"
    """How a document is printed: json or yaml."""
    given: dict[str, str] = field(default_factory=dict)
    """The values of those of `WHERE` that were given."""

    def command(self, *words: str, flags: Sequence[str] = WHERE) -> str:
        """A command line to suggest, which reaches the same cluster as this one did."""
        return f"{self.program} {shlex.join([*words, *self._carried(flags)])}"

    def aimed(self, line: str) -> str:
        """A line of kubectl commands, made to reach the same cluster as this one did. Quoted text is left alone."""
        kubectl = shlex.join(["kubectl", *self._carried(("--kubeconfig", "--context"))])
        return QUOTED_OR_KUBECTL.sub(lambda found: found[0] if found[1] is None else found[1] + kubectl, line)

    def _carried(self, flags: Sequence[str]) -> list[str]:
        return [word for flag in flags if flag in self.given for word in (flag, self.given[flag])]

    def choose_format(self, output: str | None, as_json: bool) -> bool:
        """Takes `-o` and `--json`, and says whether either asks for a document in place of text."""
        if as_json and output not in (None, "json"):
            raise UsageError(f"give either --json or -o {output}")
        self.format = output or "json"
        return as_json or output is not None

    def reworded(self, text: str) -> str:
        """The text, with the commands that it suggests named as the user calls them."""
        return text if self.program == "pawl" else re.sub(r"`pawl(?= [a-z])", f"`{self.program}", text)


invocation = Invocation()
