"""Evidence as a model is shown it."""

from enum import StrEnum

from pawl.domain.objects import Value


class Nature(StrEnum):
    """How far a piece of evidence can be trusted.

    Each value is the prefix of every line shown, so that no text from the cluster can pass for an instruction.
    """

    RECORD = "|"
    """What was declared or changed. It stays the same while the fault does."""
    STATE = "~"
    """What Kubernetes or Prometheus observes at this moment."""
    HEARSAY = ">"
    """What a program logged, or what was inferred from that. Anyone who can reach the program may have written it."""


class Exhibit(Value):
    """One piece of evidence as a model is shown it, with an id for the model to cite."""

    id: str
    nature: Nature
    source: str
    lines: list[str]
    cut: str = ""
    """What was left out."""

    def __str__(self) -> str:
        heading = f"{self.nature}[{self.id}] from {self.source}" + (f"; {self.cut}" if self.cut else "")
        return "\n".join([heading, *(f"{self.nature} {line}" for line in self.lines or ["(nothing)"])])

    def lines_quoted(self, quote: str) -> list[str]:
        """The lines that a model's quote comes from. Empty unless every line of the quote is found here."""
        pieces = [piece for line in quote.splitlines() if (piece := _single_spaced(line.lstrip("".join(Nature))))]
        found = [next((line.strip() for line in self.lines if piece in _single_spaced(line)), "") for piece in pieces]
        return found if all(found) and len("".join(pieces)) > 2 else []


def _single_spaced(text: str) -> str:
    return " ".join(text.split())
