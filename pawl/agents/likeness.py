"""Finds what was meant, where a name or a value has to be worked out from its neighbours."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from pawl.domain.objects import Json, containers_of, pod_spec_of
from pawl.sensing.view import View

ALIKE = 0.6
_FILLER = re.compile(r"\b(svc|service|server|host|url|addr|address|endpoint|app|pvc|claim|cm)\b")


def likeness(one: str, other: str) -> float:
    """How similar two names are, from 0 to 1. Filler words such as `svc` and `host` are ignored."""
    short, long = sorted(("".join(_words(name)) for name in (one, other)), key=len)
    if not short:
        return 0
    return max(SequenceMatcher(None, short, long).ratio(), 0.8 * (len(short) > 2 and short in long))


def closest(name: str, candidates: Iterable[str]) -> list[str]:
    """The candidates that resemble the name, most similar first."""
    return sorted((c for c in candidates if likeness(name, c) >= ALIKE), key=lambda c: -likeness(name, c))


def peers_of(view: View, workload: Json, container: Json) -> list[Json]:
    """The other workloads' containers: those built from the same repository, if there are any."""
    others = [c for other in view.workloads if other is not workload for c in containers_of(pod_spec_of(other))]
    return [other for other in others if repository_of(other["image"]) == repository_of(container["image"])] or others


def repository_of(image: str) -> str:
    return re.sub(r"(:[^/]*)?(@.*)?$", "", image)


def only_meant(name: str, candidates: Iterable[str]) -> str | None:
    """The one candidate that differs from the name only by a typing mistake or by filler words."""
    words = _words(name)
    return the_only(c for c in candidates if is_a_typo(name, c) or (words and _words(c) == words))


def only_shorter_form(name: str, candidates: Iterable[str]) -> str | None:
    """The one candidate that is this name without some of its words, as `api` is for `api-v2`."""
    return the_only(c for c in candidates if set() < {*_words(c)} < {*_words(name)})


def the_only(candidates: Iterable[str]) -> str | None:
    distinct = set(candidates)
    return distinct.pop() if len(distinct) == 1 else None


def is_a_typo(typed: str, meant: str) -> bool:
    """Whether two names differ in case, by one letter more or fewer, by two swapped, or by one inside a long word.

    A different digit, last letter or letter in front names another thing, as in `pool-2`, `zone-b` and `xlarge`.
    """
    if typed.lower() == meant.lower():
        return typed != meant
    shorter, longer = sorted((typed, meant), key=len)
    if len(shorter) < len(longer):
        letters = [i for word in re.finditer("[A-Za-z]{3,}", longer) for i in range(word.start() + 1, word.end())]
        return any(longer[:i] + longer[i + 1 :] == shorter for i in letters)
    at = [i for i, letter in enumerate(typed) if letter != meant[i]]
    if not all((typed[i] + meant[i]).isalpha() for i in at):
        return False
    if len(at) == 1:
        return any(word.start() < at[0] < word.end() - 1 for word in re.finditer("[A-Za-z]{5,}", meant))
    return at == [at[0], at[0] + 1] and typed[at[0]] + typed[at[1]] == meant[at[1]] + meant[at[0]]


def _words(name: str) -> list[str]:
    return _FILLER.sub("", re.sub(r"[\W_]+", " ", name.lower())).split()
