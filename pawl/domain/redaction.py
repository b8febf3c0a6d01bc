"""Hides credentials in whatever leaves Pawl. The journal is never redacted: an undo needs the exact value."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import partial
from itertools import accumulate
from typing import Any

from pawl.domain.credentials.names import CredentialVariables, Span, credential_kind, is_a_credential
from pawl.domain.credentials.search import merge_spans, spans_in_text, spans_in_value
from pawl.domain.diff import Change, apply, changed_lines, is_file, lines_in, read
from pawl.domain.errors import UsageError
from pawl.domain.field_paths import holder_of, parse_path
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import ActionCall, Plan, Write

MASK = "[hidden]"
MIN_SEARCHED_LENGTH = 6
"""A shorter credential would also match ordinary words, so it is hidden only where its name marks it."""
MAX_SEARCHED_VALUES = 200
"""How many of one field's credentials are searched for elsewhere in it. Each takes a pass over the text."""

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MANIFEST = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
_UNNAMED = re.compile(r"""binaryData|(args|command)["'\]]*\[\d+\]$|env["'\]]*\[\d+\]\W+value\W*$""")
"""The paths of edits that have no name by which to recognise a credential, so their values are always masked."""
_FLAG = re.compile(r"--?[\w.-]++")

Rewrite = Callable[[str, list[Span]], str]


class RedactedChange(Change):
    """A change as people and models see it. It cannot be applied."""

    lines: dict[str, list[int]] | None = None
    """For a file, `old` and `new` hold only the lines that differ. These are their numbers on each side, from 1."""


def printable(text: str) -> str:
    """Replaces characters that could control a terminal, or that PostgreSQL cannot store."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Printable text on a single line, so that untrusted text cannot pose as a further line written by Pawl."""
    return " ".join(printable(text).split())


def redact_text(text: str) -> str:
    return _masked(text, spans_in_text(text))


def redact_texts(document: Any) -> Any:
    """Redacts every string in one of Pawl's own documents, whose field names say nothing about credentials."""
    if isinstance(document, dict):
        return {key: redact_texts(item) for key, item in document.items()}
    if isinstance(document, list):
        return list(map(redact_texts, document))
    return redact_text(document) if isinstance(document, str) and not isinstance(document, Enum) else document


def redact(value: Any, name: str = "") -> Any:
    """`value` with credentials masked. `name` is the field, variable or key that holds it."""
    return _rewritten(value, name, _masked)


def credentials_in(value: Any, name: str = "") -> list[str]:
    """The values that `redact` would mask."""
    found: list[str] = []

    def collect(text: str, spans: list[Span]) -> str:
        found.extend(text[start:end].strip() for start, end in spans)
        return text

    _rewritten(value, name, collect)
    return found


def redact_change(change: Change) -> RedactedChange:
    # A variable's or key's own name says whether its value is a credential.
    name, sides = holder_of(change.path), (change.old, change.new)
    # An edit may take a credential's name away, or comment it out, and leave the value.
    known = list(dict.fromkeys(value for side in sides for value in credentials_in(side, name)))
    known = [value for value in known if len(value) >= MIN_SEARCHED_LENGTH]
    known.sort(key=lambda value: all(value in str(side) for side in sides), reverse=True)
    mask = partial(_masked_with, known[:MAX_SEARCHED_VALUES])
    old, new = (_rewritten(side, name, mask) for side in sides)
    if not (isinstance(old, str) and isinstance(new, str) and any(map(is_file, sides))):
        return RedactedChange(path=change.path, old=old, new=new)
    hunks, shown, numbers = changed_lines(*sides), {}, {}
    for side, text in zip(("old", "new"), sides, strict=True):
        lines = lines_in(mask(text, spans_in_value(text, name), keep_lines=True))
        numbers[side] = [index + 1 for hunk in hunks for index in getattr(hunk, side)]
        shown[side] = "".join(lines[number - 1] for number in numbers[side])
    return RedactedChange(path=change.path, old=shown["old"], new=shown["new"], lines=numbers)


def redact_parameters(params: Json) -> Json:
    """Redacts an action's parameters. A whole file is left out, since the diff has the lines that matter."""
    return dict(_without_files(redact(params)))


def masked_change(change: Change, target: Ref, variables: CredentialVariables) -> Change:
    """Hides binary data, and a ConfigMap value that only its variable's name marks as a credential.

    Like those of `masked_write` and `masked_call`, the result is for display and must not be applied.
    """
    if change.path[0] == "binaryData":
        return change.model_copy(update={"old": change.old and MASK, "new": change.new and MASK})
    old, new = (_masked_entry(side, target, change.path[-1], variables) for side in (change.old, change.new))
    return change.model_copy(update={"old": old, "new": new})


def masked_write(write: Write, variables: CredentialVariables) -> Write:
    changes, body = [masked_change(change, write.target, variables) for change in write.changes], write.body
    if write.target.group_kind == "ConfigMap":
        entries = [
            Change(path=(part, k), new=v) for part in ("data", "binaryData") for k, v in body.get(part, {}).items()
        ]
        hidden = [masked for each in entries if (masked := masked_change(each, write.target, variables)) != each]
        # The manifest holds the same values, or earlier ones.
        manifest = [Change(path=_MANIFEST, new=MASK)] if hidden and read(body, _MANIFEST) else []
        body = apply(body, [*hidden, *manifest])
    return write.model_copy(update={"changes": changes, "body": body})


def masked_call(call: ActionCall, variables: CredentialVariables) -> ActionCall:
    def masked(node: Any, key: str) -> Any:
        if isinstance(node, list):
            return [masked(item, key) for item in node]
        if not isinstance(node, dict):
            return _masked_entry(node, call.target, key, variables)
        if _UNNAMED.search(str(node.get("path"))):
            return node | {side: MASK for side in ("value", "old", "new") if node.get(side)}
        node = node | ({"binaryData": MASK} if "binaryData" in node else {})
        keys = dict.fromkeys(("value", "old", "new"), _label_of(node)) if _label_of(node) else {}
        return {name: masked(item, keys.get(name) or name) for name, item in node.items()}

    edits = {name: value for name, value in call.params.items() if name in ("value", "old", "new", "edits", "manifest")}
    keys = dict.fromkeys(("value", "old", "new"), str(call.params.get("key")))
    return call.model_copy(update={"params": call.params | {n: masked(v, keys.get(n, n)) for n, v in edits.items()}})


def _masked_entry(value: Any, target: Ref, key: object, variables: CredentialVariables) -> Any:
    names = variables.get(target.name, {}).get(str(key), []) if target.kind == "ConfigMap" else []
    return MASK if is_a_credential(value, names) else value


def mask_secrets(secrets: Sequence[str], text: str) -> str:
    """Masks each word of known secrets. A server's error may quote a key, with or without its scheme."""
    for word in (word for secret in secrets for word in secret.split() if len(word) > 7):
        text = text.replace(word, MASK)
    return text


def _without_files(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key in ("old", "new") else _without_files(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_files(item) if isinstance(item, dict) else item for item in value]
    return f"{MASK} (a file of {len(lines_in(value))} lines)" if is_file(value) else value


def _rewritten(value: Any, name: str, rewrite: Rewrite) -> Any:
    if isinstance(value, str):
        return rewrite(value, spans_in_value(value, name))
    if isinstance(value, list):
        return list(_rewritten_items(value, name, rewrite))
    if isinstance(value, dict):
        # An environment variable or a ConfigMap entry keeps its name beside its value, and an edit its path.
        label = _label_of(value) or name
        names = {"value": label, "old": label, "new": label}
        return {key: _rewritten(item, names.get(key, str(key)), rewrite) for key, item in value.items()}
    return value


def _label_of(entry: Json) -> str:
    if isinstance(entry.get("path"), str) and not entry.keys() & {"name", "key", "op"}:
        try:
            return holder_of(parse_path(entry["path"]))
        except UsageError:
            return str(entry["path"])
    return str(entry.get("name") or entry.get("key") or "")


def _rewritten_items(items: list[Any], name: str, rewrite: Rewrite) -> Iterator[Any]:
    """Rewrites a list's items. They may form a command, where only earlier words mark one as a credential."""
    words = [item if isinstance(item, str) and re.fullmatch(r"\S++", item) else "_" for item in items]
    in_command = spans_in_text(" ".join(words))[::-1]
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    for item, word, previous, start in zip(items, words, ["", *words], starts, strict=False):
        own, end = [], start + len(word)
        while in_command and in_command[-1][0] < end:
            first, last = in_command.pop()
            own.append((max(first - start, 0), min(last, end) - start))
            if last > end + 1:
                in_command.append((end + 1, last))
        if not isinstance(item, str):
            yield _rewritten(item, name, rewrite)
            continue
        is_a_flags_value = _FLAG.fullmatch(previous) and credential_kind(previous) and not item.startswith("--")
        alone = spans_in_value(item, previous if is_a_flags_value else name)
        yield rewrite(item, merge_spans([*alone, *(own if word == item else [])]))


def _masked_with(known: Iterable[str], text: str, spans: list[Span], keep_lines: bool = False) -> str:
    """Masks the spans, and also each `known` value wherever it occurs as a whole word."""
    repeats = [
        found.span()
        for value in known
        for found in re.finditer(re.escape(value), text)
        if not (_is_in_a_name(text, found.start() - 1) or _is_in_a_name(text, found.end()))
    ]
    return _masked(text, merge_spans([*spans, *repeats]), keep_lines)


def _is_in_a_name(text: str, at: int) -> bool:
    return 0 <= at < len(text) and text[at].isalnum()


def _masked(text: str, spans: list[Span], keep_lines: bool = False) -> str:
    pieces, position = [], 0
    for start, end in spans:
        hidden = text[start:end]
        if keep_lines:
            mask = re.sub(r"[^\n]+", MASK, hidden)
        elif len(hidden) < len(text):  # The layout around it stays.
            mask = hidden[: len(hidden) - len(hidden.lstrip())] + MASK + hidden.lstrip()[len(hidden.strip()) :]
        else:
            mask = MASK
        pieces += [text[position:start], mask]
        position = end
    return printable("".join([*pieces, text[position:]]))


def redacted_calls(plan: Plan) -> list[ActionCall]:
    calls = [masked_call(call, plan.credential_variables) for call in plan.calls]
    return [call.model_copy(update={"params": redact_parameters(call.params)}) for call in calls]
