"""Hides credentials in whatever leaves Pawl. The journal is never redacted: an undo needs the exact value."""

import re
from typing import Any

from pawl.domain.fields import Change

MASK = "[hidden]"

_WORD = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|credential)"
_SENSITIVE_NAME = re.compile(
    rf"{_WORD}|(?<![a-z])pass(?![a-z])|(?:(?<!by)pass|_(?:key|auth|cookie|salt|dsn))\]?$", re.IGNORECASE
)
_ASSIGNED = rf"""(?:{_WORD}[\w-]{{0,20}}|(?<![a-z])pass)["']?\s{{0,3}}[=:]\s{{0,3}}"""
_PATTERNS = [
    re.compile(r"(://[^/\s:@]{0,200}:)(?:[^\s/]{1,200}|[^\s@]{1,200})(?=@)"),
    re.compile(r"(\b(?:[Bb]earer|BEARER|Basic) )[\w.~+/=-]{8,}"),
    re.compile(rf"""({_ASSIGNED}(["']))(?:(?!\2).){{1,500}}""", re.IGNORECASE),
    re.compile(rf"""({_ASSIGNED})[^\s"',;&]+""", re.IGNORECASE),
    re.compile(rf"(--[\w-]{{0,30}}(?:{_WORD}|pass) )[^\s-]\S*", re.IGNORECASE),
    re.compile(r"()\b(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+|AKIA[A-Z0-9]{16}|gh[pousr]_\w{20,}|xox[abp]-[\w-]{10,})"),
    re.compile(r"(\b(?:requirepass|masterauth)[ \t]{1,8}|\b(?:PASSWORD|IDENTIFIED BY) '|<password>)[^\s'<]+"),
    re.compile(r"(\b[\w.-]{1,64}:)[^\s@]{1,200}(?=@(?:tcp|unix)\()"),
    re.compile(r"(://)[^/\s:@]{20,200}(?=@)"),
    re.compile(r"(hooks\.slack\.com/services/)\S+"),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]*"),
]
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal, and that PostgreSQL can store."""
    return _UNPRINTABLE.sub("\ufffd", text)


def redact_text(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{MASK}", text)
    return printable(text)


def redact(value: Any, name: str = "") -> Any:
    """`value` with credentials masked. `name` is the field, variable or key that holds it."""
    if isinstance(value, str):
        return MASK if _SENSITIVE_NAME.search(name) else redact_text(value)
    if isinstance(value, list):
        flags = ["", *(item if isinstance(item, str) and re.fullmatch(r"--[\w-]+", item) else "" for item in value)]
        return [redact(item, flag or name) for item, flag in zip(value, flags, strict=False)]
    if isinstance(value, dict):
        # An environment variable or a ConfigMap entry keeps its name beside its value.
        label = str(value.get("name") or value.get("key") or "")
        return {key: redact(item, label if key == "value" else key) for key, item in value.items()}
    return value


def redact_change(change: Change) -> Change:
    # A variable's or key's own name says whether its value is a credential.
    name = change.path[-2] if change.path[-1] == "value" else change.path[-1]
    return change.model_copy(update={"old": redact(change.old, name), "new": redact(change.new, name)})
