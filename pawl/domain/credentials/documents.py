"""Credentials in a whole YAML or JSON file, where only a parser can tell which name a value belongs to."""

from collections.abc import Iterator

import yaml

from pawl.domain.credentials import Span
from pawl.domain.credentials.names import Meaning, credential_in, describes_a_credential, meaning_of

MAX_DEPTH = 50
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parsed_from(text: str) -> Iterator[Span]:
    """Finds credentials in a whole YAML or JSON file, where only a parser can tell which name a value belongs to.

    Other text yields nothing. No value is constructed, and no alias is expanded.
    """
    for root in _documents_in(text):
        for node, meaning in _scalars(root, None, set()):
            start, end = node.start_mark.index, node.end_mark.index
            if node.style in ("|", ">"):
                start = text.find("\n", start, end) + 1 or end
            elif node.style and text[start] == node.style:
                start, end = start + 1, end - 1
            if part := credential_in(node.value, meaning):
                yield (start + part[0], start + part[1]) if text[start:end] == node.value else (start, end)


def _documents_in(text: str) -> list[yaml.Node]:
    depth = 0
    try:
        # The parser needs no stack, but building the tree does.
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                return []
        return list(yaml.compose_all(text, _LOADER))
    except (yaml.YAMLError, UnicodeError):
        return []


def _scalars(
    node: yaml.Node, meaning: Meaning | None, seen: set[tuple[int, Meaning | None]], depth: int = 0
) -> Iterator[tuple[yaml.ScalarNode, Meaning]]:
    if (id(node), meaning) in seen or depth > MAX_DEPTH:
        return
    seen.add((id(node), meaning))
    if isinstance(node, yaml.ScalarNode):
        yield from [(node, meaning)] if meaning else []
    elif isinstance(node, yaml.SequenceNode):
        flags = ["", *(_text_of(item) for item in node.value)]
        for item, flag in zip(node.value, flags, strict=False):
            own = meaning_of(flag) if flag.startswith("-") and not ("=" in flag or _text_of(item)[:1] == "-") else None
            yield from _scalars(item, own or meaning, seen, depth + 1)
    else:
        fields = [(_text_of(key), value) for key, value in node.value]
        label = next((_text_of(value) for key, value in fields if key in ("name", "key")), "")
        for key, value in fields:
            yield from _scalars(value, _meaning_within(meaning, key, label), seen, depth + 1)


def _meaning_within(outer: Meaning | None, key: str, label: str) -> Meaning | None:
    if key in ("value", "default"):
        return meaning_of(label) or outer
    # Under `passwords`, a key is whose password it is. Under `auth`, it is a setting.
    inherits = outer in (Meaning.PASSWORD, Meaning.SEVERAL) and not describes_a_credential(key)
    return (outer if key == "key" else None) or meaning_of(key) or (outer if inherits else None)


def _text_of(node: yaml.Node) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else ""
