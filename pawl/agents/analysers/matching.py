"""Text matching for the analysers: which name a mistyped one stands for, and whether a log line mentions a setting."""

import re
from collections.abc import Iterable

from pawl.domain.objects import Json, containers_of, pod_spec_of
from pawl.evidence.cluster_state import ClusterState

_SEPARATOR = re.compile(r"[-_.]")
_FILLER = re.compile(r"\b(svc|service|server|host|url|addr|address|endpoint|app|pvc|claim|cm)\b")


def peers_of(view: ClusterState, workload: Json, container: Json) -> list[Json]:
    """The other workloads' containers: those built from the same repository, if there are any."""
    others = [c for other in view.workloads if other is not workload for c in containers_of(pod_spec_of(other))]
    return [other for other in others if repository_of(other["image"]) == repository_of(container["image"])] or others


def repository_of(image: str) -> str:
    return re.sub(r"(:[^/]*)?(@.*)?$", "", image)


def mistyped(name: str, candidates: Iterable[str]) -> str | None:
    """The one other candidate that differs from the name by a typing mistake, a letter in front, or a separator."""

    def is_alike(other: str) -> bool:
        shorter, longer = sorted((name, other), key=len)
        if len(longer) > 2 and len(longer) == len(shorter) + 1:
            return any(longer[:i] + longer[i + 1 :] == shorter for i, each in enumerate(longer) if not each.isdigit())
        return is_a_typo(name, other) or _SEPARATOR.sub("", other).lower() == _SEPARATOR.sub("", name).lower()

    return the_only(each for each in candidates if each != name and is_alike(each))


def only_meant(name: str, candidates: Iterable[str]) -> str | None:
    """The one candidate that differs from the name only by a typing mistake or by filler words."""
    words, names = _words(name), list(candidates)
    return mistyped(name, names) or the_only(c for c in names if words and _words(c) == words)


def only_shorter_form(name: str, candidates: Iterable[str]) -> str | None:
    """The one candidate that is this name without some of its words, as `api` is for `api-v2`."""
    return the_only(c for c in candidates if set() < {*_words(c)} < {*_words(name)})


def resembles(one: str, other: str) -> bool:
    """Whether one name mistypes the other, or has all its words."""
    fewer, more = sorted(({*_words(one)}, {*_words(other)}), key=len)
    return one == other or bool(mistyped(one, [other])) or set() < fewer <= more


def the_only(candidates: Iterable[str]) -> str | None:
    distinct = set(candidates)
    return distinct.pop() if len(distinct) == 1 else None


def is_a_typo(typed: str, meant: str) -> bool:
    """Whether two names differ in case, by one letter more or fewer, by two swapped, or by one inside a long word.

    A different digit, last letter or letter in front names another thing, as in `pool-2`, `zone-b` and `xlarge`.
    """
    if abs(len(typed) - len(meant)) > 1:
        return False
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


_SAYS_NOTHING = frozenset({"enabled", "enable", "on", "active", "value"})


def mentions(text: str, name: str) -> bool:
    """Whether a log line names the setting, in any of the usual spellings."""
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])", name)
    spelt = "[-_. ]?".join(words[:-1] if words and words[-1].lower() in _SAYS_NOTHING else words)
    return len(name) > 3 and bool(spelt and re.search(rf"(?<![a-z0-9]){spelt}(?![a-z0-9])", text, re.IGNORECASE))


def quotes(text: str, value: object) -> bool:
    """Whether the line repeats a short value whole."""
    if not isinstance(value, str | int) or not 1 < len(str(value)) <= 200:
        return False
    return bool(re.search(rf"(?<![\w.-]){re.escape(str(value))}(?![\w-])", text))
