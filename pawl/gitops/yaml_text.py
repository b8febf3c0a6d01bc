"""Reads YAML as Kubernetes does, and rewrites a document in place, so that all else in its file stays as it is."""

import base64
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

import yaml
from yaml import CollectionNode, MappingNode, Node, ScalarNode, SequenceNode

Splice = tuple[int, int, str]
"""A range of the text, and what replaces it."""
UNFOLDED = 1_000_000
MAX_ALIASED = 10_000_000
"""The characters that a file's aliases may stand for. A few lines of them can fill any memory."""


class _Loader(yaml.CSafeLoader):
    """To Kubernetes, a date, binary data or a lone `=` is a string."""


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:binary", lambda _, node: _text_of(node))
_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def documents_in(text: str) -> list[Any]:
    """The documents as JSON values. Raises ValueError if the text is not YAML, or is past a limit."""
    try:
        _check_aliases(text)
        return list(json.loads(json.dumps(list(yaml.load_all(text, _Loader)), default=str)))
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError("it is not valid YAML") from error


def strings_in(text: str) -> Iterator[tuple[str, str]]:
    """Each key at any depth, in lower case, with its string or each of its list's.

    Parsers differ in which of two equal keys wins, and whether a merged one does, so this has them all.
    """
    documents_in(text)
    nodes: list[Node] = list(yaml.compose_all(text, _Loader))
    while nodes:
        node = nodes.pop()
        for key, value in node.value if isinstance(node, MappingNode) else ():
            for item in value.value if isinstance(value, SequenceNode) else [value]:
                if isinstance(item, ScalarNode) and not item.tag.endswith(":null"):
                    yield _text_of(key).casefold(), _text_of(item)
            nodes.append(value)
        nodes += node.value if isinstance(node, SequenceNode) else []


def _text_of(node: Node) -> str:
    return base64.b64decode(node.value).decode(errors="replace") if node.tag.endswith(":binary") else str(node.value)


def _check_aliases(text: str) -> None:
    """Counts what the aliases stand for from the parser's events, before any is expanded."""
    size, sizes, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            size += 1
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
        if isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        if size > len(text) + MAX_ALIASED:
            raise ValueError(f"it has aliases that stand for over {MAX_ALIASED:,} characters")


def with_document(text: str, number: int, new: Any) -> str | None:
    """The text with one document changed to `new`. None if that cannot be done in place, as within an alias."""
    documents = documents_in(text)
    if documents:
        root = list(yaml.compose_all(text, yaml.SafeLoader))[number]
        splices = _splices(text, root, documents[number], new) or [(_start(root), _end(text, root), as_block(new))]
    else:
        splices = [(len(text), len(text), as_block(new) + "\n")]
    edited = text
    splices.sort(key=lambda splice: splice[:2])
    for start, end, replacement in reversed(splices):
        edited = edited[:start] + replacement.replace("\n", "\r\n" if "\r\n" in text else "\n") + edited[end:]
    try:
        return edited if documents_in(edited) == [*documents[:number], new, *documents[number + 1 :]] else None
    except ValueError:
        return None


def keys_at(text: str, offset: int) -> list[str]:
    """The keys that lead to a line, by indentation alone, so that it also works in a template."""
    keys, indent = list[str](), UNFOLDED
    for line in reversed(text[: _line_end(text, offset)].splitlines()):
        if (found := re.match(r"""([ -]*)["']?([\w./-]+)["']?:(\s|$)""", line)) and len(found[1]) < indent:
            keys, indent = [found[2], *keys], len(found[1])
        if indent == 0 or line.startswith("---"):
            break
    return keys


def _splices(text: str, node: Node, old: Any, new: Any) -> list[Splice] | None:
    """None if the node has to be written anew, together with its key or dash."""
    if old == new:
        return []
    if isinstance(node, ScalarNode):
        if old is None or node.style in ("|", ">") or isinstance(new, dict | list) or "\n" in str(new):
            return None
        style = node.style if isinstance(new, str) else None
        written = yaml.safe_dump([new], default_style=style, width=UNFOLDED, allow_unicode=True)[2:-1]
        return [(_start(node), _end(text, node), written)]
    if not (old and new and type(old) is type(new)):
        return None
    assert isinstance(node, CollectionNode)
    if node.flow_style:
        start, end = _start(node), _end(text, node)
        flow = yaml.safe_dump(new, default_flow_style=True, sort_keys=False, width=UNFOLDED, allow_unicode=True)
        return [(start, end, json.dumps(new, ensure_ascii=False) if '"' in text[start:end] else flow.strip())]
    follows_a_dash = text[: _start(node)].rstrip(" ").endswith("-")
    if follows_a_dash and (isinstance(old, list) or next(iter(old)) not in new):
        return None  # Its first line cannot be removed or moved down.
    return list(_in_map(text, node, old, new) if isinstance(node, MappingNode) else _in_list(text, node, old, new))


def _in_map(text: str, node: MappingNode, old: Any, new: Any) -> Iterator[Splice]:
    for key, value in node.value:
        if key.value in old and key.value not in new:
            yield _removal(text, _start(key), _end(text, value))
        elif key.value in old:
            splices = _splices(text, value, old[key.value], new[key.value])
            entry = _start(key), _end(text, value), as_block({key.value: new[key.value]}, key.start_mark.column)
            yield from [entry] if splices is None else splices
    if added := {key: value for key, value in new.items() if key not in old}:
        yield _insertion(text, _line_end(text, _end(text, node)), added, node.value[0][0].start_mark.column)


def _in_list(text: str, node: CollectionNode, old: list[Any], new: list[Any]) -> Iterator[Splice]:
    dashes = [text.rfind("-", 0, _start(item)) for item in node.value]
    column, ends = dashes[0] - text.rfind("\n", 0, dashes[0]) - 1, [_end(text, item) for item in node.value]
    matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False)
    for _, first, last, new_first, new_last in matcher.get_opcodes():
        if last - first == new_last - new_first:
            for index, item in enumerate(new[new_first:new_last], start=first):
                splices = _splices(text, node.value[index], old[index], item)
                yield from [(dashes[index], ends[index], as_block([item], column))] if splices is None else splices
            continue
        yield from (_removal(text, dashes[index], ends[index]) for index in range(first, last))
        if added := new[new_first:new_last]:
            yield _insertion(text, _line_end(text, ends[last - 1]) if last else dashes[0] - column, added, column)


def _removal(text: str, start: int, end: int) -> Splice:
    return text.rfind("\n", 0, start) + 1, _line_end(text, end), ""


def _insertion(text: str, at: int, value: Any, column: int) -> Splice:
    newline = "" if text[:at].endswith("\n") else "\n"
    return at, at, f"{newline}{' ' * column}{as_block(value, column)}\n"


def as_block(value: Any, column: int = 0) -> str:
    dumped = yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=UNFOLDED, allow_unicode=True)
    return re.sub(r"\n(?=.)", "\n" + " " * column, dumped.removesuffix("\n"))


def _start(node: Node) -> int:
    return int(node.start_mark.index)


def _end(text: str, node: Node) -> int:
    """Where a node's last value ends. A block's own end lies after the comments that follow it."""
    while isinstance(node, CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _line_end(text: str, offset: int) -> int:
    return text.find("\n", offset) + 1 or len(text)
