"""A changed pod template whose pods crash, never become ready, or fail requests, for no reason that is better known."""

from collections.abc import Iterator

from pawl.agents.case import Case, Repair, cause
from pawl.agents.mending import Difference, differences
from pawl.agents.mentions import is_cosmetic
from pawl.agents.revisions import image_repairs
from pawl.domain.fields import Change
from pawl.domain.objects import Json, Ref, epoch_seconds
from pawl.domain.plans import Cause
from pawl.sensing.history import edited_at
from pawl.sensing.pods import IMAGE_REASONS, trouble_of
from pawl.sensing.templates import is_a_stamp
from pawl.sensing.workloads import pods_in_the_way, wanted_replicas

MAX_TRIED_ALONE = 3
BEHIND_THE_CONFIGMAP = 0.55


def analyse_bad_rollout(case: Case) -> Iterator[Cause]:
    """Finds a changed pod template whose pods crash, never become ready or fail requests, for no clearer reason."""
    suspects = [w for w in case.view.workloads if wanted_replicas(w) and not case.only_measures(w)]
    histories = [found for workload in suspects if (found := differences(case, workload, lambda c: not is_a_stamp(c)))]
    for latest, *older in histories:
        others = [history[0] for history in histories if history[0] is not latest]
        yield from _rollout_cause(case, latest, older, others)


def _rollout_cause(
    case: Case, latest: Difference, older: list[Difference], others: list[Difference]
) -> Iterator[Cause]:
    view, workload, ref = case.view, latest.workload, Ref.of(latest.workload)
    troubles = list(filter(None, (trouble_of(pod, view.taken_at) for pod in pods_in_the_way(view, workload))))
    said = case.said_by(workload)
    telling = latest.only(lambda change: not is_cosmetic(change.field))
    quoted = telling.only(lambda change: "env" in change.path).named_in(said)
    confidence = _rollout_confidence(case, latest, telling, quoted)
    if confidence is None or any(trouble.reason in IMAGE_REASONS for trouble in troubles):
        return
    if latest.record.serves and not quoted and _has_newer_config(case, workload):
        # The old pods may serve only because they started before the edit. Going back to them would hide it.
        confidence = min(confidence, BEHIND_THE_CONFIGMAP)
    repairs = [*_narrowest_first(case, latest, telling, quoted), *(each.restoring() for each in older)]
    if release := [shared for other in others if (shared := _shared(other, telling))]:
        # Where the others fail too, or are silent only because no request reaches them, one at a time shows no gain.
        needed = case.evidence.dependencies.needs(ref)
        involved = any(case.is_hurt(other.workload) or Ref.of(other.workload) in needed for other in release)
        leads = involved and not _images(latest) and (not quoted or bool(_shared(quoted, *release)))
        repairs.insert(0 if leads else 1, _as_one([_shared(telling, *release), *release]))
    effect = f"fail ({troubles[0].reason})" if troubles else "may be failing requests"
    yield cause(
        ref,
        f"the pods of {ref} {effect} since a rollout changed {(quoted or telling or latest).named}",
        confidence + 0.2 * bool(quoted) - 0.25 * (not telling),
        [*troubles[:1], *(quoted or latest).told(), *case.blame_on(workload)[:2]],
        repairs,
        explains=[ref],
    )


def _rollout_confidence(case: Case, latest: Difference, telling: Difference, quoted: Difference) -> float | None:
    workload, new_image = latest.workload, bool(_images(latest))
    changed_at = case.changed_at(workload)
    if case.is_overdue(workload):
        return 0.85 if latest.record.serves else 0.35 + 0.25 * (not case.is_untimely(changed_at)) + 0.15 * new_image
    if not (case.is_timely(changed_at) and case.evidence.metric_symptoms):
        return None
    if case.fails_by_itself(workload):
        return 0.65 if new_image else 0.62 if latest.record.healthy else 0.47
    if quoted or (new_image and not case.logs_show_failures):
        return 0.42
    # It blames a dependency, but how it calls that dependency may be what changed.
    return 0.4 if telling and case.said_by(workload) else None


def _narrowest_first(case: Case, latest: Difference, telling: Difference, quoted: Difference) -> Iterator[Repair]:
    if quoted:
        yield quoted.restoring()
    if images := _images(latest):
        containers = [change.path[-2].removeprefix("[name=").removesuffix("]") for change in images.changes]
        yield from image_repairs(case, latest.workload, containers)[:1]
    parts = [part for part in telling.parts() if part != images]
    if len(parts) + bool(images) <= MAX_TRIED_ALONE:
        yield from (part.restoring() for part in parts)
    elif images:
        yield telling.only(lambda change: change not in images.changes).restoring()
    yield from (each.restoring() for each in (telling, latest) if each and each != images)


def _images(difference: Difference) -> Difference:
    return difference.only(lambda change: change.field.endswith("].image"))


def _has_newer_config(case: Case, workload: Json) -> bool:
    """Whether a ConfigMap that the workload reads was edited after its serving pods had started."""
    view = case.view
    started = [epoch_seconds(pod["metadata"]["creationTimestamp"]) for pod in view.pods_of(workload)]
    read = [
        view.objects.get(ref) for ref in case.evidence.dependencies.direct(Ref.of(workload)) if ref.kind == "ConfigMap"
    ]
    edits = [(edited_at(each), epoch_seconds(each["metadata"]["creationTimestamp"])) for each in filter(None, read)]
    return any(at > max(created, min(started, default=at)) and not case.is_untimely(at) for at, created in edits)


def _shared(difference: Difference, *others: Difference) -> Difference:
    """The changes that another workload had too, whatever their containers are called."""

    def signature(change: Change) -> object:
        return change.path[5:] or change.path, change.new

    theirs = [signature(change) for other in others for change in other.changes]
    return difference.only(lambda change: signature(change) in theirs)


def _as_one(release: list[Difference]) -> Repair:
    everyone = ", ".join(str(Ref.of(each.workload)) for each in release)
    calls = [call for each in release for call in each.restoring()[1:]]
    return f"take back the release of {release[0].named} to {everyone}", *calls
