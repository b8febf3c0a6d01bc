"""The slips that people make in manifests. A site is drawn by walking them, and no field is favoured."""

import math
import re
from collections.abc import Callable
from random import Random

from pawl.domain.objects import Value
from pawl.drills.mutants.edits import Edit, Manifests, Site, is_file, sites_of

UNNAMED = "xxxxxx"
"""Stands for the random part of the namespace's name while slips are drawn, so that the name cannot affect them."""
WORD = re.compile(r"[A-Za-z]{2,}")
IP_ADDRESS = re.compile(r"\d+(\.\d+){3}")
NUMBER = re.compile(r"(?<![A-Za-z\d])\d+")
QUANTITY = re.compile(r"(?<![A-Za-z\d.])\d+([A-Za-z]{1,2})\b")
NAME = re.compile(r"[\w-]+")
UNITS = (("Ki", "Mi", "Gi", "M", "m"), ("kb", "mb", "gb"), ("k", "m", "g"), ("K", "M", "G"), ("ms", "s", "m"))
OPPOSITES = (("true", "false"), ("yes", "no"), ("on", "off"), ("enable", "disable"), ("0.0.0.0", "127.0.0.1"))
POD_COUNTS = ("replicas", "minReplicas", "parallelism")
MOST_PODS = 4
REGISTRY = "localhost/"


class Slip(Value):
    """One mistake in one object. It has two edits if two values changed places."""

    kind: str
    edits: tuple[Edit, ...]

    @property
    def target(self) -> str:
        return self.edits[0].target

    def __str__(self) -> str:
        return " and ".join(map(str, self.edits))


def draw_slip(manifests: Manifests, random: Random) -> Slip:
    """Draws an object, a site in it, and one of the slips that are possible there.

    An object's chance grows with the square root of its size, so that neither workloads nor small objects prevail.
    """
    sites = [sites_of(manifests[target]) for target in sorted(manifests)]
    everywhere = [site for each in sites for site in each]
    while True:
        site = random.choice(random.choices(sites, [math.sqrt(len(each)) for each in sites])[0])
        slips = [Slip(kind=kind, edits=tuple(make(site, everywhere, random))) for kind, make in SLIPS.items()]
        if possible := [slip for slip in slips if slip.edits and all(_is_fair(e, manifests) for e in slip.edits)]:
            return random.choice(possible)


def _is_fair(edit: Edit, manifests: Manifests) -> bool:
    """Whether the edit changes something, and neither deletes data, starves the lab nor gives two objects one name."""
    kind, renames = edit.target.partition("/")[0], edit.path == ("metadata", "name")
    if (renames or not edit.path) and (kind == "persistentvolumeclaim" or f"{kind}/{edit.new}" in manifests):
        return False
    if str(edit.old).startswith(REGISTRY) and edit.operation == "set" and not str(edit.new).startswith(REGISTRY):
        return False  # The image would be pulled from somebody else's registry.
    if edit.operation != "set":
        return not renames
    return bool(edit.new != edit.old) and not (edit.path[-1] in POD_COUNTS and int(edit.new) > max(MOST_PODS, edit.old))


def _dropped_object(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    return [] if site.path else [site.edit("drop")]


def _dropped_field(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    return [site.edit("drop")] if site.path and not site.line else []


def _dropped_line(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    return [site.edit("drop")] if site.line else []


def _mistyped_key(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    key = site.path[-1] if site.path and not site.line else None
    typed = _mistype(key, random) if isinstance(key, str) else None
    return [site.edit("rename", typed)] if typed and typed != key else []


def _mistyped_value(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    typed = _mistype(_text(site), random)
    return [site.edit("set", typed)] if typed else []


def _wrong_number(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    if type(site.value) is int:
        return [site.edit("set", int(_miscount(str(abs(site.value)), random)))]
    text = _text(site)
    # A mistyped address would be somebody else's.
    numbers = list(NUMBER.finditer(IP_ADDRESS.sub(lambda address: " " * len(address[0]), text)))
    if not numbers:
        return []
    number = random.choice(numbers)
    return [site.edit("set", _replaced(text, number.span(), _miscount(number[0], random)))]


def _wrong_unit(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    text = _text(site)
    options = [
        _replaced(text, found.span(1), unit)
        for found in QUANTITY.finditer(text)
        for family in UNITS
        if found[1] in family
        for unit in ("", *family)
        if unit != found[1]
    ]
    return [site.edit("set", random.choice(options))] if options else []


def _swapped_value(site: Site, everywhere: list[Site], random: Random) -> list[Edit]:
    """The opposite value, another object's name, a value from a like field, or two neighbours in each other's place."""
    if isinstance(site.value, bool):
        return [site.edit("set", not site.value)]
    if not (_text(site) or isinstance(site.value, int)):
        return []
    alike = [s for s in everywhere if s.value != site.value and not (s.line or site.line) and _shape(s) == _shape(site)]
    alike = [s for s in alike if s.target == site.target or not s.target.startswith("secret/")]
    neighbours = [s for s in alike if (s.target, s.path[:-1]) == (site.target, site.path[:-1])]
    groups = [
        [[site.edit("set", text)] for text in _opposites(_text(site))],
        [[site.edit("set", text)] for text in _with_another_name(_text(site), everywhere)],
        [[site.edit("set", other.value)] for other in alike if other.path[-1] == site.path[-1]],
        [[site.edit("set", other.value), other.edit("set", site.value)] for other in neighbours],
    ]
    return random.choice(random.choice(possible)) if (possible := list(filter(None, groups))) else []


SLIPS: dict[str, Callable[[Site, list[Site], Random], list[Edit]]] = {
    "mistyped value": _mistyped_value,
    "mistyped key": _mistyped_key,
    "wrong number": _wrong_number,
    "wrong unit": _wrong_unit,
    "swapped value": _swapped_value,
    "dropped field": _dropped_field,
    "dropped line": _dropped_line,
    "dropped object": _dropped_object,
}


def _text(site: Site) -> str:
    return site.value if isinstance(site.value, str) and not is_file(site.value) else ""


def _shape(site: Site) -> tuple[type, bool, bool, bool]:
    """What two values share if one could be taken for the other."""
    text = _text(site)
    return type(site.value), bool(text), text[:1].isdigit(), "/" in text


def _replaced(text: str, span: tuple[int, int], part: str) -> str:
    return text[: span[0]] + part + text[span[1] :]


def _mistype(text: str, random: Random) -> str | None:
    words = [word for word in WORD.finditer(text) if word[0] != UNNAMED]
    if not words:
        return None
    found = random.choice(words)
    word, at = found[0], random.randrange(len(found[0]) - 1)
    spellings = [
        word[:at] + word[at + 1 :],
        word[: at + 1] + word[at:],
        word[:at] + word[at + 1] + word[at] + word[at + 2 :],
        word[:-1] if word[-1] in "sS" else word + ("S" if word.isupper() else "s"),
        word[0].swapcase() + word[1:],
    ]
    options = [_replaced(text, found.span(), spelling) for spelling in spellings if spelling != word]
    if separators := list(re.finditer(r"(?<=[A-Za-z])[-_](?=[A-Za-z])", text)):
        separator = random.choice(separators)
        options.append(_replaced(text, separator.span(), random.choice(["", "_" if separator[0] == "-" else "-"])))
    return random.choice(options)


def _miscount(digits: str, random: Random) -> str:
    number, at = int(digits), random.randrange(max(1, len(digits) - 1))
    transposed = int(digits[:at] + digits[at : at + 2][::-1] + digits[at + 2 :])
    # A thousandth is seconds where milliseconds were meant.
    options = {number + 1, number - 1, number * 10, number // 10, transposed, number // 1000}
    return str(random.choice(sorted(option for option in options if 0 <= option != number)))


def _opposites(text: str) -> list[str]:
    return [
        _replaced(text, found.span(), other)
        for pair in OPPOSITES
        for one, other in (pair, pair[::-1])
        for found in re.finditer(rf"(?<![\w.-]){re.escape(one)}(?![\w.-])", text)
    ]


def _with_another_name(text: str, everywhere: list[Site]) -> list[str]:
    objects = [site.target.split("/", 1) for site in everywhere if not site.path]
    return [
        _replaced(text, found.span(), other)
        for found in NAME.finditer(text)
        for kind, name in objects
        if name == found[0]
        for other_kind, other in objects
        if other_kind == kind and other != name
    ]
