"""Reads a person's hint without a model: the objects that it names, and each `field=value`. It guesses nothing."""

import re
from dataclasses import dataclass, field

from pawl.agents.assignments import call_that_sets
from pawl.domain.errors import UsageError
from pawl.domain.objects import Ref
from pawl.domain.plans import Call
from pawl.domain.redaction import redact, redact_text
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import SNAPSHOT_KINDS
from pawl.tools.resources import kind_named

_NEGATION = re.compile(
    r"not|no|nor|neither|never|cannot|dont|except|ignore|leave|avoid|without|\w+n['\u2019]t", re.IGNORECASE
)
_BETWEEN_CLAUSES = re.compile(r"[.,;:!?\n\u2013\u2014]| - ")
_QUOTED = "|".join(f"{left}[^{right}]*{right}" for left, right in ('""', "''", "``", "\u2018\u2019", "\u201c\u201d"))
_PIECE = re.compile(
    rf"(?P<field>\w[\w./\[\]-]*)(?:=| = )(?:(?P<quoted>{_QUOTED})|(?P<bare>\S*?)(?=[.,;?!`]*(?:\s|$)|[,;][A-Z_]+=))"
    r"|(?P<word>\w[\w./-]*\w|\w)(?:['\u2019]\w+)?"
)


@dataclass
class Hint:
    """What could be parsed from a hint's text, and what could not."""

    named: list[Ref] = field(default_factory=list)
    """The objects that it names. Empty if it has a `field=value`, which is more specific."""
    calls: list[tuple[str, Call]] = field(default_factory=list)
    """The action for each `field=value`, beside that text with credentials masked."""
    unused: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def targets(self) -> list[Ref]:
        return [*self.named, *(call.target for _, call in self.calls)]


def read_hint(text: str, evidence: Evidence, suspects: list[Ref]) -> Hint:
    """Parses a hint without a model, and without guessing: the objects that it names, and each `field=value`.

    An assignment applies to the object named last before it, or to one named later, or else to a suspect.
    """
    hint, pieces = Hint(), list(_PIECE.finditer(text))
    negated = _in_negated_clauses(text, pieces, {ref.name for ref in evidence.view.objects})
    names = {n: refs for n, piece in enumerate(pieces) if (refs := _named_by(piece, n in negated, evidence, hint))}
    named = list(dict.fromkeys(ref for refs in names.values() for ref in refs))
    assignments = [(n, piece["field"], _value_of(piece)) for n, piece in enumerate(pieces) if piece["field"]]
    mistyped, asked = bool(hint.problems), []
    for place, name, value in assignments:
        shown, nearest = f"{name}={redact(value, name)}", [refs for n, refs in names.items() if n < place][-1:]
        try:
            if place in negated:
                raise UsageError("it stands in a clause with a negation")
            if mistyped or not (value or pieces[place]["quoted"]):
                raise UsageError("its object is in doubt" if mistyped else 'it has no value: write "" for an empty one')
            asked.append((name, shown, _call_for(name, value, evidence, [*nearest, named], suspects)))
        except UsageError as error:
            hint.problems.append(f"{shown}: {redact_text(str(error))}")
    for name, shown, call in asked:
        if sum((name, call.target) == (other, theirs.target) for other, _, theirs in asked) > 1:
            hint.problems.append(f"{shown}: the hint gives that field twice")
        else:
            hint.calls.append((shown, call))
    hint.named = [] if assignments else named
    return hint


def masked(text: str) -> str:
    """Masks the credentials in a hint, including values that only their field's name shows to be one."""

    def mask(piece: re.Match[str]) -> str:
        hidden = redact(_value_of(piece), piece["field"]) if piece["field"] else None
        return piece[0] if hidden is None or hidden == _value_of(piece) else f"{piece['field']}={hidden}"

    return redact_text(_PIECE.sub(mask, text))


def _value_of(piece: re.Match[str]) -> str:
    if piece["quoted"]:
        return piece["quoted"][1:-1]
    bare = piece["bare"]
    return bare[:-1] if bare.endswith(")") and "(" not in bare else bare


def _in_negated_clauses(text: str, pieces: list[re.Match[str]], names: set[str]) -> set[int]:
    """The indexes of the pieces in clauses with a negation. A comma before an object's name does not end a clause."""
    clauses: list[list[int]] = []
    for place, piece in enumerate(pieces):
        gap, word = text[pieces[place - 1].end() : piece.start()], (piece["word"] or "").lower()
        is_listed = gap.strip() == "," and word.rpartition("/")[2] in names
        if not place or word == "but" or (_BETWEEN_CLAUSES.search(gap) and not is_listed):
            clauses.append([])
        clauses[-1].append(place)
    return {n for clause in clauses if any(_NEGATION.fullmatch(pieces[n][0]) for n in clause) for n in clause}


def _named_by(piece: re.Match[str], is_negated: bool, evidence: Evidence, hint: Hint) -> list[Ref]:
    """The objects that a word names. A word that names none is recorded on `hint`, as unused or as a problem."""
    if not (word := piece["word"]):
        return []
    view, (prefix, _, name) = evidence.view, word.lower().rpartition("/")
    try:
        kinds: tuple[str, ...] = (kind_named(prefix),) if prefix else SNAPSHOT_KINDS
    except UsageError:
        kinds, prefix = (), ""
    found = [obj for ref, obj in view.objects.items() if ref.name == name and ref.kind in kinds]
    if prefix and not found:
        hint.problems.append(f"there is no {redact_text(word)} in this namespace")
    elif not found or is_negated:
        hint.unused.append(piece[0])
    else:
        return [Ref.of(view.workload_of(obj) or obj) for obj in found]
    return []


def _call_for(name: str, value: str, evidence: Evidence, names: list[list[Ref]], suspects: list[Ref]) -> Call:
    """The action for one assignment. Groups of candidates are searched nearest first, and exactly one may fit."""
    view, dependencies = evidence.view, evidence.dependencies
    groups = [] if any(names) else [(suspects, False), ([Ref.of(obj) for obj in view.all(*SNAPSHOT_KINDS)], False)]
    for named in filter(None, names):
        own = [ref for each in named for ref in dependencies.direct(each) if ref.kind != "Service"]
        services = [ref for each in named for ref in dependencies.callers_of(each) if ref.kind == "Service"]
        groups += [(named, False), ([*own, *services], False), (named, True)]
    for group, may_add in groups:
        objects = [view.objects[ref] for ref in dict.fromkeys(group) if ref in view.objects]
        calls = list(filter(None, (call_that_sets(obj, name, value, may_add) for obj in objects)))
        if len(calls) > 1:
            raise UsageError(f"it fits {', '.join(str(call.target) for call in calls[:5])}: name one as KIND/NAME")
        if calls:
            return calls[0]
    raise UsageError("no object that it could mean has such a field")
