"""Tells a correction of a command from a new command."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches

_SHELL_SYNTAX = frozenset("|;&$`<>()\n")


@dataclass(frozen=True)
class NewWord:
    """A word that a command did not have at that place."""

    text: str
    follows: str
    """The word before it. Empty for the first."""
    replaces: Sequence[str]
    """The words that stood there."""

    @property
    def is_a_respelling(self) -> bool:
        return bool(get_close_matches(self.text, self.replaces))

    @property
    def adds_shell_syntax(self) -> bool:
        return bool(_SHELL_SYNTAX.intersection(self.text) - set("".join(self.replaces)))


def new_words(old: Sequence[str], new: Sequence[str]) -> Iterator[NewWord]:
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for place in range(new_from, new_to) if change != "equal" else ():
            yield NewWord(new[place], new[place - 1] if place else "", old[old_from:old_to])


def swaps_two_words(old: Sequence[str], new: Sequence[str]) -> bool:
    return sorted(old) == sorted(new) and sum(one != other for one, other in zip(old, new, strict=True)) == 2
