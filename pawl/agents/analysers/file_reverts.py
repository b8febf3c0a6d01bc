"""Reverts part of an edit to a file in a ConfigMap, so that the rest of the edit is kept."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from pawl.agents.analysers.matching import echoed, is_cosmetic, mentions

MAX_LINES = 2000
MAX_TRIED_ALONE = 3
_COMMENT = re.compile(r"\s*(#|//|;|--\s|\Z)")
_WORD = re.compile(r"[A-Za-z][\w.-]{3,80}")
_LINE_NUMBER = re.compile(r"(?:\bline:? |\.[a-z]{2,5}:)(\d{1,4})\b")


@dataclass(frozen=True)
class FileHunk:
    """Consecutive lines that differ between two versions of a file."""

    start: int
    """Where it begins in the present file, counted from 0."""
    old: list[str]
    new: list[str]

    @property
    def settings(self) -> list[str]:
        return [line for line in (*self.old, *self.new) if not _COMMENT.match(line)]

    def suspicion(self, said: list[str]) -> int:
        """Scores the hunk: 3 if the logs point at it, 2 if they share a word with it, 0 if cosmetic, or else 1."""
        words = {word for line in self.settings for word in _WORD.findall(line[:500])}
        numbers = {int(number) for line in said for number in _LINE_NUMBER.findall(line)}
        if any(self.start < number <= self.start + len(self.new) for number in numbers):
            return 3
        if any(mentions(line, word) for line in said for word in words):
            return 3
        if any(echoed(line, word) for line in said for word in words):
            return 2
        return int(not all(map(is_cosmetic, self.settings)))


def reversions(old: str | None, new: str | None, said: list[str]) -> list[tuple[str | None, str]]:
    """Candidate texts for the file, narrowest revert first, each with a description of the lines that it reverts.

    The last is `old` itself, with no description. `said` is what the file's readers log. Every line of every text comes
    from one of the two versions.
    """
    hunks = _hunks(old, new) if old and new else []
    suspicions = [(hunk.suspicion(said), hunk) for hunk in hunks if hunk.settings]
    suspects = [hunk for _, hunk in sorted(suspicions, key=lambda each: -each[0])]
    named = [hunk for suspicion, hunk in suspicions if suspicion == 3]
    # If there are too many hunks to try one by one, only those that the logs point at are tried.
    alone = (suspects if len(suspects) <= MAX_TRIED_ALONE else named)[:MAX_TRIED_ALONE]
    choices = [*([hunk] for hunk in alone), named, suspects]
    texts = {_without(new or "", chosen): _lines(chosen) for chosen in choices if 0 < len(chosen) < len(hunks)}
    return [*texts.items(), (old, "")]


def lines_changed(old: str | None, new: str | None) -> list[str]:
    """The old and the new form of each changed line, without comments."""
    return [line for hunk in _hunks(old or "", new or "") for line in hunk.settings]


def _hunks(old: str, new: str) -> list[FileHunk]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    if max(len(before), len(after)) > MAX_LINES:
        return []
    hunks = []
    for verb, old_start, old_end, start, end in SequenceMatcher(None, before, after).get_opcodes():
        was, now = before[old_start:old_end], after[start:end]
        if verb == "replace" and list(map(_first_word, was)) == list(map(_first_word, now)):
            # Neighbouring settings that each got a new value.
            hunks += [FileHunk(start + at, [was[at]], [line]) for at, line in enumerate(now) if line != was[at]]
        elif verb != "equal":
            hunks.append(FileHunk(start, was, now))
    return hunks


def _first_word(line: str) -> list[str]:
    return re.findall(r"[\w.-]+", line[:200])[:1]


def _without(text: str, hunks: list[FileHunk]) -> str:
    lines = text.splitlines(keepends=True)
    for hunk in sorted(hunks, key=lambda hunk: -hunk.start):
        lines[hunk.start : hunk.start + len(hunk.new)] = hunk.old
    return "".join(lines)


def _lines(hunks: list[FileHunk]) -> str:
    starts = sorted(hunk.start + 1 for hunk in hunks)
    return f"the change at line {starts[0]}" if len(starts) == 1 else f"{len(starts)} changes from line {starts[0]} on"
