"""Which lines differ between two versions of a file."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

MOST_COMPARISONS = 250_000
"""The product of both sides' line counts above which difflib may take seconds, so a simpler diff is used."""


class Hunk(NamedTuple):
    """One run of differing lines, as indexes from 0. One side is empty where lines were only added or removed."""

    old: range
    new: range


def is_file(value: object) -> bool:
    """Whether a value is text of several lines."""
    return isinstance(value, str) and "\n" in value.removesuffix("\n")


def lines_in(text: str) -> list[str]:
    """Splits at newlines and keeps them, so that the lines add up to the text."""
    return re.findall(r"[^\n]*+\n|[^\n]++", text)


def changed_lines(old: str, new: str) -> list[Hunk]:
    before, after = lines_in(old), lines_in(new)
    if len(before) * len(after) > MOST_COMPARISONS:
        return _in_one_pass(before, after)
    steps = SequenceMatcher(None, before, after).get_opcodes()
    return [Hunk(range(a, b), range(c, d)) for step, a, b, c, d in steps if step != "equal"]


def changed_passage(old: str, new: str) -> tuple[str, str]:
    """A passage of whole lines that occurs once in `old`, and its replacement in `new`. The texts must differ."""
    before, after, hunks = lines_in(old), lines_in(new), changed_lines(old, new)
    head, tail, context = hunks[0].old.start, len(before) - hunks[-1].old.stop, 0
    while True:
        start, kept = max(head - context, 0), max(tail - context, 0)
        passage = "".join(before[start : len(before) - kept])
        if passage == old or (passage and old.find(passage) == old.rfind(passage)):
            return passage, "".join(after[start : len(after) - kept])
        context = 2 * context or 1


def _in_one_pass(before: list[str], after: list[str]) -> list[Hunk]:
    """A diff in linear time. After each difference, it resumes at the nearest line that both sides have."""
    hunks, old, new = [], 0, 0
    while old < len(before) or new < len(after):
        if before[old : old + 1] == after[new : new + 1]:
            old, new = old + 1, new + 1
            continue
        removed, added = _distance_to_a_common_line(before, old, after, new)
        hunks.append(Hunk(range(old, old + removed), range(new, new + added)))
        old, new = old + removed, new + added
    return hunks


def _distance_to_a_common_line(before: list[str], old: int, after: list[str], new: int) -> tuple[int, int]:
    left, right = len(before) - old, len(after) - new
    seen_before: dict[str, int] = {}
    seen_after: dict[str, int] = {}
    for step in range(max(left, right)):
        if step < left:
            seen_before.setdefault(before[old + step], step)
        if step < right:
            seen_after.setdefault(after[new + step], step)
            if after[new + step] in seen_before:
                return seen_before[after[new + step]], step
        if step < left and before[old + step] in seen_after:
            return step, seen_after[before[old + step]]
    return left, right
