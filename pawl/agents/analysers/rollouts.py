"""Analysers of bad rollouts and images that cannot be pulled, with the repairs that a workload's revisions offer."""

import re
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cache

from pawl.actions.k8s.pod_template import IMAGE_PATTERN, ImageSet
from pawl.actions.k8s.workloads import RolloutUndo
from pawl.agents.analysers.changes import Difference, differences
from pawl.agents.analysers.matching import is_a_typo, is_cosmetic, repository_of, the_only
from pawl.agents.context import DiagnosisContext, Repair, cause, has_data
from pawl.domain.diff import Change
from pawl.domain.objects import Json, Ref, containers_of, dig, epoch_seconds
from pawl.domain.plans import Basis, Cause
from pawl.domain.signals import SignalKind
from pawl.evidence.changes import differ_only_in_release_labels, is_release_label
from pawl.evidence.history import author_of, earlier_versions_of, edited_at
from pawl.evidence.pods import IMAGE_REASONS, is_serving, problem_of
from pawl.evidence.workloads import (
    Revision,
    clean_template,
    pods_blocking_rollout,
    revisions_of,
    status_of,
    wanted_replicas,
)

MAX_IMAGES = 3


def images_of(template: Json) -> dict[str, str]:
    return {c["name"]: c["image"] for c in containers_of(dig(template, "spec", default={})) if c.get("image")}


def serving_revision(context: DiagnosisContext, workload: Json) -> Revision | None:
    """An earlier revision with pods that still serve, if there is one."""
    present = clean_template(workload["spec"]["template"])
    earlier = (revision for revision in revisions_of(context.view, workload) if revision.template != present)
    return next((r for r in earlier if any(is_serving(pod, context.view.taken_at) for pod in r.pods)), None)


def image_repairs(context: DiagnosisContext, workload: Json, containers: list[str]) -> list[Repair]:
    """Repairs that return the containers to earlier images and keep all other changes, best attested first."""
    ref, present = Ref.of(workload), images_of(workload["spec"]["template"])
    serving, earlier_versions = (
        serving_revision(context, workload),
        earlier_versions_of(workload, context.evidence.history),
    )
    sources = [
        *([(serving.template, f"revision {serving.number}, which still serves")] if serving else []),
        *((dig(f.obj, "spec", "template"), f.source) for f in earlier_versions if f.known_good),
        *((revision.template, f"revision {revision.number}") for revision in revisions_of(context.view, workload)),
        *((dig(f.obj, "spec", "template"), f.source) for f in earlier_versions if not f.known_good),
    ]
    repairs: dict[tuple[str, ...], Repair] = {}
    for template, source in sources:
        old = {name: image for name, image in images_of(template).items() if re.fullmatch(IMAGE_PATTERN, image)}
        if all(old.get(name, present[name]) != present[name] for name in containers):
            chosen = tuple(old[name] for name in containers)
            calls = [ImageSet(container=name, image=old[name]).on(ref) for name in containers]
            repairs.setdefault(chosen, (f"return {ref} to {', '.join(chosen)}, from {source}", *calls))
    return list(repairs.values())[:MAX_IMAGES]


def images_of_neighbours(context: DiagnosisContext, workload: Json, container: str) -> list[Repair]:
    """A repair that borrows an image from another serving pod in the namespace, if just one fits.

    It has to differ from this one by a typing mistake or, where the workload keeps no data, by its tag.
    """
    ref, wanted = Ref.of(workload), images_of(workload["spec"]["template"])[container]
    serving = [pod for pod in context.view.all("Pod") if is_serving(pod, context.view.taken_at)]
    running = {image for pod in serving for image in images_of(pod).values()} - {wanted}
    retagged = [] if has_data(workload) else [i for i in running if repository_of(i) == repository_of(wanted)]
    image = the_only(image for image in running if is_a_typo(wanted, image)) or the_only(retagged)
    if image is None:
        return []
    action = ImageSet(container=container, image=image)
    return [(f"give {ref} the image {image}, which its neighbours run", action.on(ref))]


def with_rollback(workload: Json, serving: Revision, repairs: list[Repair]) -> list[Repair]:
    """Adds a rollback to the revision that still serves, unless the first image repair has the same result."""
    ref, mended = Ref.of(workload), deepcopy(clean_template(workload["spec"]["template"]))
    images = {call.params["container"]: call.params["image"] for call in repairs[0][1:]}
    for container in containers_of(mended["spec"]):
        container["image"] = images.get(container["name"], container["image"])
    if mended == serving.template:
        return repairs
    # A revision's number changes whenever it is rolled out again. Its name stays.
    rollback = f"return {ref} to the template of revision {serving.number}", RolloutUndo(revision=serving.name).on(ref)
    place = 0 if differ_only_in_release_labels(mended, serving.template) else 1
    return [*repairs[:place], rollback, *repairs[place:]]


def analyse_bad_image(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds an image that cannot be pulled, whether or not older pods still serve."""
    view = context.view
    for workload in context.workloads:
        problems = filter(None, (problem_of(pod, view.taken_at) for pod in pods_blocking_rollout(view, workload)))
        images = images_of(workload["spec"]["template"])
        failing = {t.container: t for t in problems if t.reason in IMAGE_REASONS and t.container in images}
        if not failing:
            continue
        ref, serving = Ref.of(workload), serving_revision(context, workload)
        named = ", ".join(images[container] for container in failing)
        stuck = ": the rollout is stuck, while older pods still serve" if serving else ""
        authors = (
            author_of(workload, ("spec", "template", "spec", "containers", f"[name={c}]", "image")) for c in failing
        )
        repairs = image_repairs(context, workload, list(failing))
        repairs = repairs or (images_of_neighbours(context, workload, *failing) if len(failing) == 1 else [])
        yield cause(
            ref,
            f"{ref} cannot pull its image {named}{stuck}",
            0.95,
            [
                *failing.values(),
                f"{status_of(view, workload).serving} of its pods are ready",
                *(f"the image {author}" for author in filter(None, authors)),
            ],
            with_rollback(workload, serving, repairs) if serving and repairs else repairs,
            next_step=f"no other image is on record for {ref}: check its name, the registry and the credentials",
            explains=[ref],
        )


MAX_TRIED_ALONE = 3
BEHIND_THE_CONFIGMAP = 0.55


def analyse_bad_rollout(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a changed pod template whose pods crash, never become ready or fail requests, for no clearer reason."""
    suspects = [w for w in context.workloads if wanted_replicas(w) and not context.only_measures(w)]

    @cache
    def history_of(ref: Ref) -> list[Difference]:
        return differences(context, context.view.objects[ref], lambda change: not is_release_label(change))

    @cache
    def templates() -> dict[Ref, str]:
        return {Ref.of(workload): repr(workload["spec"]["template"]) for workload in suspects}

    def latest_of_others(latest: Difference) -> Iterator[Difference]:
        # A workload that had one of these changes too now holds its new value.
        values = [repr(change.new) if isinstance(change.new, str) else "" for change in latest.changes]
        alike = (ref for ref, template in templates().items() if any(value in template for value in values))
        return (history_of(ref)[0] for ref in alike if ref != Ref.of(latest.workload) and history_of(ref))

    for workload in suspects:
        # Comparing templates is slow, and in a large namespace few workloads pass this.
        if _may_be_failing_since_a_rollout(context, workload) and (history := history_of(Ref.of(workload))):
            latest, *older = _likeliest_first(context, history)
            yield from _rollout_cause(context, latest, older, latest_of_others(latest))


def _likeliest_first(context: DiagnosisContext, history: list[Difference]) -> list[Difference]:
    """Puts the rollout before the last one first, if that fits the onset too and the evidence is for it."""
    latest, *older = history
    if latest.record.healthy or not older or context.is_untimely(older[0].record.replaced_at):
        return history
    said, before = context.logged_by(latest.workload), older[0].only(lambda change: change.field not in latest.fields)
    is_harmless = all(map(is_cosmetic, latest.fields))
    is_quoted = before.named_in(said) and not latest.named_in(said)
    onset = context.evidence.onset
    came_later = onset is not None and onset + 1 < latest.record.replaced_at
    return [before, latest, *older] if before and (is_harmless or is_quoted or came_later) else history


def _may_be_failing_since_a_rollout(context: DiagnosisContext, workload: Json) -> bool:
    if context.is_unready(workload):
        return True
    if not (context.evidence.metric_symptoms or any(s.kind is not SignalKind.CAPACITY for s in context.symptoms)):
        return False
    # However long ago it was made, a change since all was well is a suspect where the failures begin.
    is_on_record = context.evidence.history.last_good_version(Ref.of(workload)) is not None
    return context.is_timely(context.changed_at(workload)) or (is_on_record and context.fails_by_itself(workload))


def _rollout_cause(
    context: DiagnosisContext, latest: Difference, older: list[Difference], others: Iterable[Difference]
) -> Iterator[Cause]:
    view, workload, ref = context.view, latest.workload, Ref.of(latest.workload)
    problems = list(filter(None, (problem_of(pod, view.taken_at) for pod in pods_blocking_rollout(view, workload))))
    said = context.logged_by(workload)
    telling = latest.only(lambda change: not is_cosmetic(change.field))
    quoted = telling.only(lambda change: "env" in change.path).named_in(said)
    confidence = _rollout_confidence(context, latest, telling, quoted)
    if confidence is None or any(problem.reason in IMAGE_REASONS for problem in problems):
        return
    if latest.record.serves and not quoted and _has_newer_config(context, workload):
        # The old pods may serve only because they started before the edit. Going back to them would hide it.
        confidence = min(confidence, BEHIND_THE_CONFIGMAP)
    repairs = [*_narrowest_first(context, latest, telling, quoted), *(each.restoring() for each in older)]
    if release := [shared for other in others if (shared := _shared(other, telling))]:
        # Where the others fail too, or are silent only because no request reaches them, one at a time shows no gain.
        needed = context.evidence.dependencies.needs(ref)
        involved = any(context.is_failing(other.workload) or Ref.of(other.workload) in needed for other in release)
        leads = involved and not _images(latest) and (not quoted or bool(_shared(quoted, *release)))
        repairs.insert(0 if leads else 1, _as_one([_shared(telling, *release), *release]))
    effect = f"fail ({problems[0].reason})" if problems else "may be failing requests"
    yield cause(
        ref,
        f"the pods of {ref} {effect} since a rollout changed {(quoted or telling or latest).named}",
        confidence + 0.2 * bool(quoted) - 0.25 * (not telling),
        [*problems[:1], *(quoted or latest).told(), *context.own_errors(workload)[:2]],
        repairs,
        explains=[ref],
        basis=Basis.CHANGE,
    )


def _rollout_confidence(
    context: DiagnosisContext, latest: Difference, telling: Difference, quoted: Difference
) -> float | None:
    workload, new_image = latest.workload, bool(_images(latest))
    changed_at = context.changed_at(workload)
    if context.is_unready(workload):
        return 0.85 if latest.record.serves else 0.35 + 0.25 * (not context.is_untimely(changed_at)) + 0.15 * new_image
    if context.fails_by_itself(workload):
        return 0.65 if new_image else 0.62 if latest.record.healthy else 0.47
    if quoted or (new_image and not context.logs_show_failures):
        return 0.42
    # It logs a dependency's failure, but the change may be in how it calls that dependency.
    return 0.4 if telling and context.logged_by(workload) else None


def _narrowest_first(
    context: DiagnosisContext, latest: Difference, telling: Difference, quoted: Difference
) -> Iterator[Repair]:
    if quoted:
        yield quoted.restoring()
    if images := _images(latest):
        containers = [change.path[-2].removeprefix("[name=").removesuffix("]") for change in images.changes]
        yield from image_repairs(context, latest.workload, containers)[:1]
    parts = [part for part in telling.parts() if part != images]
    if len(parts) + bool(images) <= MAX_TRIED_ALONE:
        yield from (part.restoring() for part in parts)
    elif images:
        yield telling.only(lambda change: change not in images.changes).restoring()
    yield from (each.restoring() for each in (telling, latest) if each and each != images)


def _images(difference: Difference) -> Difference:
    return difference.only(lambda change: change.field.endswith("].image"))


def _has_newer_config(context: DiagnosisContext, workload: Json) -> bool:
    """Whether a ConfigMap that the workload reads was edited after its serving pods had started."""
    view = context.view
    started = [epoch_seconds(pod["metadata"]["creationTimestamp"]) for pod in view.pods_of(workload)]
    read = [
        view.objects.get(ref)
        for ref in context.evidence.dependencies.direct(Ref.of(workload))
        if ref.kind == "ConfigMap"
    ]
    edits = [(edited_at(each), epoch_seconds(each["metadata"]["creationTimestamp"])) for each in filter(None, read)]
    return any(at > max(created, min(started, default=at)) and not context.is_untimely(at) for at, created in edits)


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
