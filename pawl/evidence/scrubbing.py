"""Masks the credentials found in specs wherever their bare values turn up, such as in logs and events."""

import base64
import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from urllib.parse import quote, unquote

from pydantic_core import from_json

from pawl.domain.credentials.names import credential_variables
from pawl.domain.objects import Json, annotations_of, dig, name_of
from pawl.domain.plans import Cause
from pawl.domain.redaction import MASK, MIN_SEARCHED_LENGTH, credentials_in
from pawl.evidence.history import LAST_APPLIED, last_applied

LONGEST_ENCODED = 200
LONGEST_REMEMBERED = 500
UNUSED_CONFIGMAP_BYTES = 500_000
"""How much is searched of the ConfigMaps that nothing quoted refers to. A megabyte takes most of a second."""
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*+")


def scrubber(objects: Sequence[Json], quoted: Sequence[Json] | None = None) -> Callable[[str], str]:
    """A function that masks, in any text, the credentials that these objects hold.

    `quoted` are those whose logs or events the text may come from. By default any may be.
    """
    searched = _worth_searching(objects, objects if quoted is None else quoted)
    fields: dict[Hashable, Json] = {}
    for obj in searched:
        _add_fields(fields, _with_manifest(obj))
    found = {value for field in [*fields.values(), *_referenced(objects)] for value in _credentials_in(field)}
    # A value that is part of an object's name or address cannot be masked without hiding the object.
    public = {part for name in map(name_of, objects) for part in (name, *name.split("-"))}
    public |= {"password", "secret"}  # Masking these weak passwords would hide a failed login's message.
    known = [v for v in found if len(v) >= MIN_SEARCHED_LENGTH and re.sub(r":\d+$", "", v) not in public]
    words = {form for value in known if not value.isdigit() for form in _spellings(value)}
    return partial(_scrub, sorted(words, key=lambda word: (-len(word), word)), set(filter(str.isdigit, known)))


def scrubbed_causes(causes: list[Cause], objects: Sequence[Json]) -> list[Cause]:
    """The causes with credentials masked. They quote events and termination messages, which may hold anything."""
    if not causes:
        return []
    said = repr([(cause.ref, cause.explains, cause.summary, cause.evidence) for cause in causes])
    scrub = scrubber(objects, [obj for obj in objects if name_of(obj) in said])
    variables = credential_variables(objects)

    def scrubbed(cause: Cause) -> Cause:
        texts = {"summary": scrub(cause.summary), "evidence": list(map(scrub, cause.evidence))}
        return cause.model_copy(
            update={**texts, "repairs": [plan.with_credential_variables(variables) for plan in cause.repairs]}
        )

    return list(map(scrubbed, causes))


def _worth_searching(objects: Sequence[Json], quoted: Sequence[Json]) -> list[Json]:
    """The objects, less the largest of the ConfigMaps that are neither quoted nor referred to by what is."""
    named = {name for obj in quoted for name in _NAME.findall(repr(obj.get("spec")))}
    named |= set() if quoted is objects else set(map(name_of, quoted))
    searched, unused = list[Json](), list[Json]()
    for obj in objects:
        (unused if obj.get("kind") == "ConfigMap" and name_of(obj) not in named else searched).append(obj)
    unused.sort(key=_size)
    totals = accumulate(map(_size, unused))
    return searched + [obj for obj, total in zip(unused, totals, strict=True) if total <= UNUSED_CONFIGMAP_BYTES]


def _size(configmap: Json) -> int:
    return sum(len(value) for part in ("data", "binaryData") for value in dig(configmap, part, default={}).values())


def _scrub(words: list[str], numbers: set[str], text: str) -> str:
    for word in words:
        text = text.replace(word, MASK)
    if numbers:  # A run of digits would also hide part of a timestamp.
        text = re.sub(r"(?<![\d.])\d++", lambda number: MASK if number[0] in numbers else number[0], text)
    return text


def _spellings(value: str) -> set[str]:
    """The forms in which a program may log a value: URL-encoded or decoded, in JSON, or in base64."""
    if len(value) > LONGEST_ENCODED:
        return {value}
    raw = value.encode(errors="replace")
    forms = {value, quote(raw, safe=""), unquote(value), json.dumps(value)[1:-1], base64.b64encode(raw).decode()}
    return {form for form in forms if len(form) >= MIN_SEARCHED_LENGTH}


def _referenced(objects: Sequence[Json]) -> Iterator[Json]:
    """Each version of a ConfigMap's value, under the name of each variable that marks it as a credential."""
    variables = credential_variables(objects)
    for obj in (obj for obj in objects if obj.get("kind") == "ConfigMap"):
        for key, names in variables.get(name_of(obj), {}).items():
            values = [dig(version, "data", key) for version in (obj, last_applied(obj))]
            yield from ({"name": name, "value": value} for name in names for value in values)


def _with_manifest(obj: Json) -> list[Json]:
    """The object and its last-applied manifest. One that could be parsed need not be searched as text too."""
    try:  # Unlike `last_applied`, this takes a manifest of any shape, which saves checking it.
        manifest = from_json(annotations_of(obj).get(LAST_APPLIED, "null"))
    except (TypeError, ValueError):
        return [obj]
    if not isinstance(manifest, dict):
        return [obj]
    others = {key: value for key, value in annotations_of(obj).items() if key != LAST_APPLIED}
    return [{**obj, "metadata": {**obj["metadata"], "annotations": others}}, manifest]


def _credentials_in(field: Json) -> Sequence[str]:
    is_short = all(isinstance(value, str) and len(value) <= LONGEST_REMEMBERED for value in field.values())
    return _credentials_in_strings(*field.items()) if is_short else credentials_in(field)


@lru_cache(maxsize=20_000)
def _credentials_in_strings(*items: tuple[str, str]) -> Sequence[str]:
    """Logs and causes are each scrubbed of the same objects' credentials."""
    return tuple(credentials_in(dict(items)))


def _add_fields(fields: dict[Hashable, Json], nodes: list[Json]) -> None:
    """Splits objects into the smallest parts that can be checked alone. Most recur, and checking one is slow."""
    for node in nodes:
        if "value" in node or isinstance(node.get("valueFrom"), dict):
            fields[repr(node)] = node  # Kept whole, since its `name` says whether the value is a credential.
            continue
        for key, value in node.items():
            if key in ("managedFields", "ownerReferences", "uid"):
                continue
            if isinstance(value, str):
                if len(value) >= MIN_SEARCHED_LENGTH:
                    fields[key, value] = {key: value}
            elif isinstance(value, dict):
                _add_fields(fields, [value])
            elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
                _add_fields(fields, value)
            elif isinstance(value, list):
                fields[repr({key: value})] = {key: value}
