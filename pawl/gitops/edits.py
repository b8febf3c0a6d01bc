"""Guesses which edit of which file makes a change, likeliest first. Only rendering it shows whether it does."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path as File
from typing import Any

from pawl.domain.diff import Change, Path, apply, changed_lines, is_file, lines_in, read
from pawl.domain.objects import Json, Ref, dig
from pawl.gitops.rendering import KUSTOMIZATIONS, Renderer
from pawl.gitops.yaml_text import as_block, documents_in, keys_at, with_document

GUESSES = 8
"""How many edits of each kind are tried for one change."""
_ENCRYPTED = re.compile(r"ENC\[AES256_GCM,")


@dataclass(frozen=True)
class Edit:
    file: File
    text: str
    """The whole file afterwards."""


def edits_for(renderer: Renderer, target: Ref, change: Change) -> Iterator[Edit]:
    """Replaces the old value's text where it occurs, then edits a part that looks like the field, then overrides."""
    texts, wanted = _texts_of(renderer), _words(target.kind, target.name, *change.path)
    for old, new in _replacements(change.old, change.new):
        yield from _replacing(texts, old, new, isinstance(change.new, str), wanted)
    documents = list(_documents(renderer, texts, target))
    places = [
        (-len(wanted & _words(file.stem, *path, str(dig(document, "kind")))), file, number, edited)
        for file, number, document in documents
        for path, edited in _versions_of(document, target, change)
    ]
    for _, file, number, edited in sorted(places, key=lambda place: place[0])[:GUESSES]:
        yield from _setting(file, texts[file], number, edited)
    holders: list[tuple[File, int, Any, Path]]
    holders = [(*each, ("spec", "values")) for each in documents if dig(each[2], "kind") == "HelmRelease"]
    holders += [(*each, ()) for each in documents if each[0] in renderer.values_files[-1:]]
    overrides = sorted(_overrides(renderer.values, target, change), key=lambda c: -len(wanted & _words(*c.path)))
    for file, number, document, prefix in holders:
        for override in overrides[:GUESSES]:
            with suppress(LookupError):
                edited = apply(document, [_moved(override, (*prefix, *override.path))])
                yield from _setting(file, texts[file], number, edited)


def additions_for(renderer: Renderer, target: Ref, change: Change, rendered: Json | None) -> Iterator[Edit]:
    """Where no line can be edited: a missing object's manifest beside one like it, or one more patch of the overlay."""
    texts = _texts_of(renderer)
    if rendered is None:
        holders = [
            file for file, text in texts.items() if re.search(r"(?m)^metadata:", text) and file.suffix != ".json"
        ]
        holders.sort(
            key=lambda f: (f"kind: {target.kind}\n" not in texts[f], -len(_words(target.name) & _words(f.stem)))
        )
        for file in holders[:GUESSES]:
            yield Edit(file, f"{texts[file].rstrip()}\n---\n{as_block(change.new)}\n")
        return
    for file in [file for file in texts if file.name in KUSTOMIZATIONS][:1]:
        [overlay], operation = renderer.documents_in(file), _operation(rendered, change)
        patch = {"target": {"kind": target.kind, "name": target.name}, "patch": as_block([operation]) + "\n"}
        yield from _setting(file, texts[file], 0, overlay | {"patches": [*(overlay.get("patches") or []), patch]})


def _operation(obj: Json, change: Change) -> Json:
    """The change as a JSON patch's operation, on the first part of its path that the object lacks, if there is one."""
    pointer, after = "", apply(obj, [change])
    for depth, part in enumerate(change.path, start=1):
        old, new = (read(each, change.path[:depth]) for each in (obj, after))
        if part.startswith("["):
            part = str(read(after if old is None else obj, change.path[: depth - 1]).index(old or new))
        pointer += "/" + part.replace("~", "~0").replace("/", "~1")
        if old is None or new is None:
            break
    if new is None:
        return {"op": "remove", "path": pointer}
    # Kustomize trims a patch, so a value at its end would lose its last newline.
    return {"op": "add" if old is None else "replace", "value": new, "path": pointer}


def pieces_of(old: Any, new: Any) -> list[tuple[str, str]]:
    """The parts in which two values differ: passages of a file, words of a line, or else the values."""
    if not (isinstance(old, str) and isinstance(new, str)):
        return [(json.dumps(old, sort_keys=True), json.dumps(new, sort_keys=True))]
    if is_file(old) or is_file(new):
        before, after, pieces = lines_in(old), lines_in(new), []
        for removed, added in changed_lines(old, new):
            # Lines that are only added or only removed are found by a neighbour.
            above, below = (0, 0) if removed and added else (1, 0) if removed.start else (0, 1)
            sides = (lines[r.start - above : r.stop + below] for lines, r in ((before, removed), (after, added)))
            first, second = ("".join(side).removesuffix("\n") for side in sides)
            pieces.append((first, second))
        return pieces
    before, after = (re.findall(r"[\w.-]+|.", side, re.DOTALL) for side in (old, new))
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [("".join(before[a:b]), "".join(after[c:d])) for step, a, b, c, d in steps if step != "equal"]


def _texts_of(renderer: Renderer) -> dict[File, str]:
    """The files that may be edited. An edit of one that SOPS has encrypted would break its checksum."""
    texts = {}
    for file in renderer.inputs:
        with suppress(UnicodeDecodeError):
            texts[file] = file.read_bytes().decode()
    return {file: text for file, text in texts.items() if not _ENCRYPTED.search(text)}


def _replacements(old: Any, new: Any) -> list[tuple[str, str]]:
    """Texts to look for, each with what replaces it: the whole value, and then ever smaller parts of it."""
    if any(side is None or isinstance(side, dict | list) for side in (old, new)):
        return []
    old, new = (side if isinstance(side, str) else json.dumps(side) for side in (old, new))
    pieces = pieces_of(old, new)
    whole = [] if is_file(old) or is_file(new) else [(old, new)]
    words = [] if whole else [word for a, b in pieces if "\n" not in a + b for word in pieces_of(a, b)]
    return [pair for pair in dict.fromkeys([*whole, *pieces, *words]) if pair[0].strip()]


def _replacing(texts: dict[File, str], old: str, new: str, is_string: bool, wanted: set[str]) -> Iterator[Edit]:
    """In a block of YAML, each line of a passage has the block's indentation before it."""
    if "\n" in old + new:
        lines = (rf"\1{re.escape(line)}" if line else r"[ \t]*" for line in old.split("\n"))
        first = re.escape(old.lstrip("\n").partition("\n")[0])
        pattern = re.compile(rf"^(?=\n*([ \t]*?){first})" + r"\n".join(lines) + "$", re.MULTILINE)
    else:
        pattern = re.compile(rf"(?<![\w.])(){re.escape(old)}(?!\w|\.\w)")
    found = [(file, match) for file, text in texts.items() for match in pattern.finditer(text)]
    for file, match in sorted(found, key=lambda each: -_likeness(each[0], each[1], wanted))[:GUESSES]:
        before, after = match.string[: match.start()], match.string[match.end() :]
        written = "\n".join(line and match[1] + line for line in new.split("\n"))
        if is_string and before.endswith((": ", "- ")) and re.match(r"\r?\n|$| #|[,}]", after) and not _is_plain(new):
            yield Edit(file, before + json.dumps(new, ensure_ascii=False) + after)
        yield Edit(file, before + written + after)


def _is_plain(text: str) -> bool:
    """Whether YAML takes it for this very string without quotes."""
    with suppress(ValueError):
        return documents_in(text) == [text]
    return False


def _likeness(file: File, match: re.Match[str], wanted: set[str]) -> int:
    """How many words of the object and the field are on the line, in the keys above it, and in its document."""
    text, at = match.string, match.start()
    document = text[text.rfind("\n---", 0, at) + 1 : at]
    *_, above, line = ["", *document.split("\n")]
    identity = re.findall(r"^(?:kind|\s+name): *(\S+)", document, re.MULTILINE)[:2]
    parts = [[line], [line, above], keys_at(text, at), identity, [*identity, *file.parts[-2:]]]
    return 0 if line.lstrip().startswith("#") else sum(len(wanted & _words(*part)) for part in parts)


def _words(*texts: str) -> set[str]:
    return {word.lower() for text in texts for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)}


def _documents(renderer: Renderer, files: Iterable[File], target: Ref) -> Iterator[tuple[File, int, Any]]:
    """The documents that may have a part in the target. An overlay may have added to its name."""
    for file in files:
        with suppress(ValueError):  # A template is no YAML.
            for number, document in enumerate(renderer.documents_in(file) or [{}]):
                kind, name = dig(document, "kind"), str(dig(document, "metadata", "name"))
                is_target = kind == target.kind and name in target.name
                has_values = kind in (None, "Kustomization", "Component") or (kind, name) == (
                    "HelmRelease",
                    renderer.helm_release,
                )
                if isinstance(document, dict | list) and (is_target or has_values):
                    yield file, number, document


def _nodes(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, node
    items = [(f"[{index}]", item) for index, item in enumerate(node)] if isinstance(node, list) else []
    for part, child in node.items() if isinstance(node, dict) else items:
        yield from _nodes(child, (*path, part))


def _versions_of(document: Any, target: Ref, change: Change) -> Iterator[tuple[Path, Any]]:
    """The document with the change made at each place that may produce the field, and the words that lead there."""
    if isinstance(document, list):
        yield from _versions_of_a_json_patch(document, target, change)
        return
    for path, moved in _in_like_places(document, target, change):
        with suppress(LookupError):
            yield path, apply(document, [moved])
    for path, node in _nodes(document):
        if node is None and path:  # It removes a chart's default, or a field of a base.
            with suppress(LookupError):
                yield path, apply(document, [Change(path=path)])
        if isinstance(text := dig(node, "patch"), str):
            with suppress(LookupError, ValueError):
                for words, patch in _versions_of(documents_in(text)[0], target, change):
                    edit = (
                        Change(path=(*path, "patch"), new=with_document(text, 0, patch)) if patch else Change(path=path)
                    )
                    yield (*words, str(node.get("target"))), apply(document, [edit])


def _versions_of_a_json_patch(operations: list[Any], target: Ref, change: Change) -> Iterator[tuple[Path, Any]]:
    """Each operation is left out, and then given another value."""
    for number, operation in enumerate(operations):
        if isinstance(pointer := dig(operation, "path"), str):
            before, after, key = operations[:number], operations[number + 1 :], pointer.rpartition("/")[2]
            yield (pointer,), [*before, *after]
            for _, edited in _versions_of({key: operation["value"]}, target, change) if "value" in operation else ():
                yield (pointer,), [*before, operation | {"value": edited.get(key)}, *after]


def _in_like_places(document: Any, target: Ref, change: Change) -> Iterator[tuple[Path, Change]]:
    """The change, moved to each part of a document that has the name of a part of its path, and its old value."""
    if dig(document, "kind") == target.kind:
        yield change.path, change
        return
    for path, node in _nodes(document):
        for depth, part in enumerate(change.path, start=1):
            if path[-1:] == (part,) and read(node, change.path[depth:]) in (change.old, {}, []):
                moved = (*path, *change.path[depth:])
                yield moved, _moved(change, moved)


def _overrides(defaults: Any, target: Ref, change: Change) -> Iterator[Change]:
    """The values that a values file could set, where the fault lies in the chart's defaults or in another file."""
    for path, moved in _in_like_places(defaults, target, change):
        # Helm replaces a list whole, and a chart may give an empty default to a value that a list's item goes into.
        keys = path[: next((n for n, part in enumerate(path) if part.startswith("[")), len(path))]
        with suppress(LookupError):
            yield Change(path=keys, new=read(apply(defaults, [moved]), keys))
    for old, new in _replacements(change.old, change.new):
        for path, node in _nodes(defaults):
            if not isinstance(node, dict | list) and str(node) == old and not any(p.startswith("[") for p in path):
                yield Change(path=path, new=new if isinstance(change.new, str) else change.new)


def _moved(change: Change, path: Path) -> Change:
    return change.model_copy(update={"path": path})


def _setting(file: File, text: str, number: int, document: Any) -> Iterator[Edit]:
    if (edited := with_document(text, number, document)) and edited != text:
        yield Edit(file, edited)
