"""A changed pod template whose pods crash, never become ready, or fail requests, for no reason that is better known."""

import re
from collections.abc import Iterator

from pawl.agents.case import Case, Repair, cause
from pawl.agents.mending import differences, named, restoring, told
from pawl.agents.revisions import image_repairs
from pawl.agents.switches import mentions
from pawl.domain.fields import Change
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Cause
from pawl.sensing.pods import IMAGE_REASONS, trouble_of
from pawl.sensing.templates import EarlierTemplate
from pawl.sensing.workloads import pods_in_the_way, wanted_replicas

_COSMETIC = re.compile(r"LOG_?(LEVEL|FORMAT)|\.labels\b|\.requests\b|terminationGrace|imagePullPolicy", re.IGNORECASE)


def analyse(case: Case) -> Iterator[Cause]:
    suspects = [w for w in case.view.workloads if wanted_replicas(w) and not case.only_measures(w)]
    changed = [(w, found) for w in suspects if (found := differences(case, w, bool))]
    for workload, found in changed:
        changes = found[0][1]
        release = [
            (other, *theirs[0]) for other, theirs in changed if other is not workload and _shared(changes, theirs[0][1])
        ]
        yield from _examine(case, workload, found, release)


def _examine(
    case: Case,
    workload: Json,
    found: list[tuple[EarlierTemplate, list[Change]]],
    release: list[tuple[Json, EarlierTemplate, list[Change]]],
) -> Iterator[Cause]:
    view, ref, (record, changes) = case.view, Ref.of(workload), found[0]
    troubles = list(filter(None, (trouble_of(pod, view.taken_at) for pod in pods_in_the_way(view, workload))))
    if any(trouble.reason in IMAGE_REASONS for trouble in troubles):
        return
    changed_at, blame, said = case.changed_at(workload), case.blame_on(workload), case.said_by(workload)
    telling = [change for change in changes if not _COSMETIC.search(change.field)]
    quoted = [change for change in telling if any(_is_quoted(change, line) for line in said)]
    images = [change.path[-2].removeprefix("[name=")[:-1] for change in changes if change.field.endswith("].image")]
    if troubles or case.is_overdue(workload):
        serves = record.healthy and "serves" in record.source
        confidence = 0.85 if serves else 0.35 + 0.25 * (not case.is_untimely(changed_at)) + 0.15 * bool(images)
    elif not (case.is_timely(changed_at) and case.evidence.metric_symptoms):
        return
    elif blame or quoted or (images and not case.logs_show_failures):
        confidence = (
            0.42
            + 0.05 * bool(blame)
            + 0.18 * bool(blame and images)
            + 0.15 * bool(blame and record.healthy and not images)
        )
    elif telling and said:
        confidence = 0.4  # It blames a dependency, but how it calls that dependency may be what changed.
    else:
        return
    confidence += 0.2 * bool(quoted) - 0.25 * (not telling)
    narrow = [
        *(restoring(workload, record, quoted) for _ in quoted[:1]),
        *image_repairs(case, workload, images)[: bool(images)],
    ]
    rest = [
        each
        for each in (telling, changes)
        if each and not (images and each == [c for c in changes if c.path[-1] == "image"])
    ]
    repairs = [
        *narrow,
        *(restoring(workload, record, each) for each in rest),
        *(restoring(workload, *older) for older in found[1:]),
    ]
    if release:
        together = _as_one(workload, record, changes, release)
        # Where the others fail too, or are silent only because no request reaches them, one at a time shows no gain.
        first = any(
            case.is_hurt(other) or Ref.of(other) in case.evidence.dependencies.needs(ref) for other, _, _ in release
        )
        repairs.insert(0 if first and not images else 1, together)
    effect = f"fail ({troubles[0].reason})" if troubles else "may be failing requests"
    yield cause(
        ref,
        f"the pods of {ref} {effect} since a rollout changed {named(quoted or telling or changes)}",
        confidence,
        [*troubles[:1], *told(workload, record, quoted or changes), *blame[:2]],
        repairs,
        explains=[ref],
    )


def _is_quoted(change: Change, line: str) -> bool:
    """The line names the variable, or repeats its new value."""
    if "env" not in change.path[:-1]:
        return False
    name = change.path[change.path.index("env") + 1].removeprefix("[name=")[:-1]
    value = change.new.get("value") if isinstance(change.new, dict) else change.new
    return ("_" in name and mentions(line, name)) or (isinstance(value, str) and len(value) > 5 and value in line)


def _shared(ours: list[Change], theirs: list[Change]) -> list[Change]:
    """Those of their changes that we had too, whatever the containers are called."""
    signatures = [(change.path[5:] or change.path, change.new) for change in ours if not _COSMETIC.search(change.field)]
    return [change for change in theirs if (change.path[5:] or change.path, change.new) in signatures]


def _as_one(
    workload: Json,
    record: EarlierTemplate,
    changes: list[Change],
    release: list[tuple[Json, EarlierTemplate, list[Change]]],
) -> Repair:
    ours = _shared([change for _, _, theirs in release for change in theirs], changes)
    parts = [(workload, record, ours), *((other, its, _shared(changes, theirs)) for other, its, theirs in release)]
    everyone = ", ".join(str(Ref.of(each)) for each, _, _ in parts)
    return f"take back the release of {named(ours)} to {everyone}", *(
        call for part in parts for call in restoring(*part)[1:]
    )
