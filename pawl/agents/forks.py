"""Applies a fork's edit to a diagnosis: parses its hint into objects and actions, and ranks those first.

The plans that result are proposed and judged like any other.
"""

import re
from dataclasses import dataclass, field

from pawl.actions.k8s.workloads import RolloutUndo
from pawl.actions.registry import action_for
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.ranking import reweighed
from pawl.domain.errors import UsageError
from pawl.domain.forks import Steering
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, containers_of, pod_spec_of
from pawl.domain.plans import ActionCall, Basis, Cause, Plan
from pawl.domain.redaction import redact, redact_text
from pawl.domain.signals import Reading
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import SPEC_KINDS
from pawl.evidence.workloads import revisions_of
from pawl.tools.kube.resources import kind_named

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_RESOURCE = re.compile(r"(?:^|\.)(?:(limit|request)s\.)?(cpu|memory)(?:_(limit|request))?$")

_Setter = tuple[str, Json]
"""An action's name, and its parameters."""


def call_that_sets(obj: Json, field: str, value: str, may_add: bool) -> ActionCall | None:
    """The action that sets a field of `obj`, or None if it has no such field.

    `field` is a name or a path. With `may_add`, it can be a variable or key that `obj` does not have yet.
    Raises UsageError if the field exists and the value is invalid for it.
    """
    if obj["kind"] in WORKLOAD_KINDS:
        setter = _on_workload(obj, field, value, may_add)
    elif obj["kind"] == "Service":
        setter = _on_service(obj, field, value)
    else:
        key = field.removeprefix("data.")
        known = obj["kind"] == "ConfigMap" and (may_add or key in obj.get("data", {}))
        setter = ("k8s.configmap_flag_set", {"key": key, "value": value}) if known else None
    if setter is None:
        return None
    return action_for(ActionCall(action=setter[0], target=Ref.of(obj), params=setter[1])).on(Ref.of(obj))


def _on_workload(workload: Json, field: str, value: str, may_add: bool) -> _Setter | None:
    spec, leaf, variable = pod_spec_of(workload), field.rpartition(".")[2], field.rpartition("env.")[2]
    holders = [c["name"] for c in containers_of(spec) if any(each["name"] == variable for each in c.get("env", []))]
    several = len(containers_of(spec)) > 1
    container = {"container": next(iter(holders), spec["containers"][0]["name"])} if several else {}
    if holders or (may_add and (variable != field or _VARIABLE.fullmatch(field))):
        return "k8s.env_set", {"name": variable, "value": value, **container}
    if resource := _RESOURCE.search(field):
        return "k8s.resources_set", {f"{resource[2]}_{resource[1] or resource[3] or 'limit'}": value, **container}
    setters: dict[str, _Setter] = {
        "replicas": ("k8s.scale", {"replicas": value}),
        "image": ("k8s.image_set", {"image": value, **container}),
        "dnsPolicy": ("k8s.dns_set", {"policy": value}),
        "revision": ("k8s.rollout_undo", {"revision": value}),
    }
    return setters.get(leaf)


def _on_service(service: Json, field: str, value: str) -> _Setter | None:
    selector, leaf = service["spec"].get("selector", {}), field.rpartition(".")[2]
    label, number = field.rpartition("selector.")[2], int(value) if value.isdecimal() and len(value) < 6 else value
    if label != field or label in selector:
        return "k8s.service_selector_set", {"selector": {**selector, label: value}}
    if leaf in ("targetPort", "target_port"):
        return "k8s.service_port_set", {"target_port": number}
    return ("k8s.service_port_set", {"new_port": number}) if leaf == "port" else None


_NEGATION = re.compile(
    r"not|no|nor|neither|never|cannot|dont|except|ignore|leave|avoid|without|\w+n['\u2019]t", re.IGNORECASE
)
_BETWEEN_CLAUSES = re.compile(r"[.,;:!?\n\u2013\u2014]| - ")
_QUOTED = "|".join(f"{left}[^{right}]*{right}" for left, right in ('""', "''", "``", "\u2018\u2019", "\u201c\u201d"))
_HINT_PIECE = re.compile(
    rf"(?P<field>\w[\w./\[\]-]*)(?:=| = )(?:(?P<quoted>{_QUOTED})|(?P<bare>\S*?)(?=[.,;?!`]*(?:\s|$)|[,;][A-Z_]+=))"
    r"|(?P<word>\w[\w./-]*\w|\w)(?:['\u2019]\w+)?"
)


@dataclass
class Hint:
    """What could be parsed from a hint's text, and what could not."""

    named: list[Ref] = field(default_factory=list)
    """The objects that it names. Empty if it has a `field=value`, which is more specific."""
    calls: list[tuple[str, ActionCall]] = field(default_factory=list)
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
    hint, pieces = Hint(), list(_HINT_PIECE.finditer(text))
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


def masked_hint(text: str) -> str:
    """Masks the credentials in a hint, including values that only their field's name shows to be one."""

    def mask(piece: re.Match[str]) -> str:
        hidden = redact(_value_of(piece), piece["field"]) if piece["field"] else None
        return piece[0] if hidden is None or hidden == _value_of(piece) else f"{piece['field']}={hidden}"

    return redact_text(_HINT_PIECE.sub(mask, text))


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
        kinds: tuple[str, ...] = (kind_named(prefix),) if prefix else SPEC_KINDS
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


def _call_for(name: str, value: str, evidence: Evidence, names: list[list[Ref]], suspects: list[Ref]) -> ActionCall:
    """The action for one assignment. Groups of candidates are searched nearest first, and exactly one may fit."""
    view, dependencies = evidence.view, evidence.dependencies
    groups = [] if any(names) else [(suspects, False), ([Ref.of(obj) for obj in view.all(*SPEC_KINDS)], False)]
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


NAMED_CONFIDENCE = 0.97
"""The confidence of a cause that a person has named."""
DICTATED_CONFIDENCE = 1
"""The confidence of a plan that a person wrote. The plans of analysers and of case memory never exceed 0.97."""


def apply_steering(steering: Steering, evidence: Evidence, symptoms: list[Reading], causes: list[Cause]) -> list[Cause]:
    """Applies a fork's edit to the causes. An edited cause replaces them, and a hint or a plan is ranked first."""
    hint = hint_of(steering, evidence, symptoms, causes)
    plans = list(filter(None, [steering.plan, _plan_of(hint)]))
    named = [*filter(None, [steering.cause]), *hint.named]
    pointed_at = [found for ref in named for found in _causes_for_named(ref, evidence, causes)]
    pointed_at.sort(key=lambda found: not found.repairs)
    others = [] if steering.cause else [found for found in causes if found.ref not in named]
    return limited_to(steering.only, [*map(_cause_for_plan, plans), *pointed_at, *others])


def limited_to(only: list[Ref] | None, causes: list[Cause]) -> list[Cause]:
    """Drops the causes and repairs that lie outside `only`. An empty `only` is no limit."""
    if not only:
        return causes
    kept = []
    for found in causes:
        repairs = [plan for plan in found.repairs if all(call.target in only for call in plan.calls)]
        if repairs or found.ref in only:
            kept.append(found.model_copy(update={"repairs": repairs}))
    return kept


def hint_of(steering: Steering, evidence: Evidence, symptoms: list[Reading], causes: list[Cause]) -> Hint:
    """Parses the edit's hint, and sets aside whatever it says about objects outside `only`."""
    likeliest = [*(found.ref for found in causes[:1]), *(symptom.subject for symptom in symptoms if symptom.subject)]
    hint = read_hint(steering.hint or "", evidence, steering.only or likeliest)
    if outside := [ref for ref in hint.targets if steering.only and ref not in steering.only]:
        hint.named = [ref for ref in hint.named if ref not in outside]
        hint.calls = [(words, call) for words, call in hint.calls if call.target not in outside]
        hint.problems += [f"{ref} is outside the branch's task" for ref in dict.fromkeys(outside)]
    return hint


def is_dictated(plan: Plan | None, causes: list[Cause]) -> bool:
    """Whether the plan came from a fork's edit. If so, no plan of the model's is tried before it."""
    if plan is None or not any(plan in found.repairs for found in causes):
        return False
    # A fork of an external agent's request inherits that request as its plan.
    return plan.confidence == DICTATED_CONFIDENCE or plan.outsider is not None


def unused_hint_notes(hint: Hint, has_model: bool) -> list[str]:
    """Tells the author which parts of the hint had no effect."""
    notes = [f"unused in the hint: {problem}" for problem in hint.problems]
    if not has_model and (words := redact_text(" ".join(hint.unused))):
        notes.append(f"unused in the hint, since without a model only objects and field=value count: {words}")
    return notes


def _plan_of(hint: Hint) -> Plan | None:
    summary = ", and ".join(f"set {words} on {call.target}" for words, call in hint.calls)
    return Plan(calls=[call for _, call in hint.calls], summary=summary) if hint.calls else None


def _cause_for_plan(plan: Plan) -> Cause:
    """Wraps a supplied plan in a cause, because the planner takes plans only from causes."""
    target = plan.calls[0].target
    summary = f"the branch was told to try this: {plan.summary}"
    found = Candidate(target, summary, Finding.STATEMENT, ["the branch's edit"]).as_cause(
        NAMED_CONFIDENCE, Basis.PERSON
    )
    return found.model_copy(update={"repairs": [plan.model_copy(update={"causes": [target]})]})


def _causes_for_named(ref: Ref, evidence: Evidence, causes: list[Cause]) -> list[Cause]:
    """The analysers' causes for an object that a person named, however unlikely they were.

    If none has a repair, the repair is to roll back to the previous revision.
    """
    word = f"a person points at {ref}"
    known = [
        reweighed(found, lambda _: NAMED_CONFIDENCE).model_copy(
            update={"evidence": [*found.evidence, word], "basis": Basis.PERSON, "unexplained": False}
        )
        for found in causes
        if found.ref == ref
    ]
    if any(found.repairs for found in known):
        return known
    obj = evidence.view.objects.get(ref)
    revised = obj and ref.kind in WORKLOAD_KINDS and len(revisions_of(evidence.view, obj)) > 1
    repairs = [(f"return {ref} to its previous revision", RolloutUndo().on(ref))] if revised else []
    advice = f"Pawl has no repair for {ref}: fork again, with a hint that gives field=value"
    lines = [line for found in known for line in found.evidence] or [word]
    return [Candidate(ref, word, Finding.STATEMENT, lines, repairs, advice).as_cause(NAMED_CONFIDENCE, Basis.PERSON)]
