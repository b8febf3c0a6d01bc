"""Whether a log line speaks of a setting."""

import re

_SAYS_NOTHING = frozenset({"enabled", "enable", "on", "active", "value"})
_COSMETIC = re.compile(
    r"LOG[_.-]?(LEVEL|FORMAT)|\.labels\b|\.requests\b|terminationGrace|imagePullPolicy", re.IGNORECASE
)


def mentions(text: str, name: str) -> bool:
    """Whether a log line names the setting, in any of the usual spellings."""
    words = _telling_words(name)
    return len(name) > 3 and bool(words) and _has_word(text, "[-_. ]?".join(words))


def echoed(text: str, name: str) -> bool:
    """Whether the line contains one word of the setting's name."""
    return any(_has_word(text, word) for word in _telling_words(name) if len(word) > 3)


def quotes(text: str, value: object) -> bool:
    """Whether the line repeats a short value whole."""
    if not isinstance(value, str | int) or not 1 < len(str(value)) <= 200:
        return False
    return bool(re.search(rf"(?<![\w.-]){re.escape(str(value))}(?![\w-])", text))


def is_cosmetic(name: str) -> bool:
    """Whether a setting or field seldom breaks anything, and so is suspected last."""
    return bool(_COSMETIC.search(name))


def _telling_words(name: str) -> list[str]:
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])", name)
    return words[:-1] if words and words[-1].lower() in _SAYS_NOTHING else words


def _has_word(text: str, pattern: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", text, re.IGNORECASE))
