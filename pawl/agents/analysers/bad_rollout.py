"""A new revision whose pods crash, never become ready, or fail requests."""

import json
from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.agents.revisions import image_repairs, images_of, rollback, serving_revision, template_changes
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_change
from pawl.sensing.history import author_of
from pawl.sensing.pods import IMAGE_REASONS, trouble_of
from pawl.sensing.workloads import Revision, pods_in_the_way, revisions_of, wanted_replicas


def analyse(case: Case) -> Iterator[Cause]:
    for workload in case.view.workloads:
        serving = serving_revision(case, workload)
        # A revision that differs only in its annotations is a restart.
        earlier = [
            r for r in revisions_of(case.view, workload) if r.template["spec"] != workload["spec"]["template"]["spec"]
        ]
        if earlier and wanted_replicas(workload):
            previous = serving if serving in earlier and serving else earlier[0]
            yield from _examine(case, workload, previous, still_serves=previous is serving)


def _examine(case: Case, workload: Json, previous: Revision, still_serves: bool) -> Iterator[Cause]:
    view, ref, template = case.view, Ref.of(workload), workload["spec"]["template"]
    troubles = list(filter(None, (trouble_of(pod, view.taken_at) for pod in pods_in_the_way(view, workload))))
    changes = template_changes(previous, workload)
    authors = list(filter(None, (author_of(workload, change.path) for change in changes)))
    if any(t.reason in IMAGE_REASONS for t in troubles) or any(author.manager == "pawl" for author in authors):
        return
    changed_at = max([revisions_of(view, workload)[0].created_at, *(author.at for author in authors)])
    old_images = images_of(previous.template)
    new_images = [name for name, image in images_of(template).items() if old_images.get(name, image) != image]
    blame = case.blame_on(workload)
    if troubles:
        confidence = (
            0.85 if still_serves else 0.35 + 0.25 * (not case.is_untimely(changed_at)) + 0.15 * bool(new_images)
        )
    elif (
        case.is_timely(changed_at)
        and case.evidence.metric_symptoms
        and (blame or (new_images and not case.logs_show_failures))
    ):
        confidence = 0.42 + 0.05 * bool(blame) + 0.18 * bool(blame and new_images)
    else:
        return
    narrow = image_repairs(case, workload, new_images)[:1] if new_images else []
    effect = f"fail ({troubles[0].reason})" if troubles else "may be failing requests"
    yield cause(
        ref,
        f"the pods of {ref} {effect} since {'its image' if new_images else 'its template'} changed",
        confidence,
        [
            *troubles[:1],
            *(f"{c.field}: {json.dumps(c.old)} -> {json.dumps(c.new)}"[:300] for c in map(redact_change, changes[:4])),
            *(f"it {author}" for author in authors[:1]),
            still_serves and f"the pods of revision {previous.number} still serve",
            *blame[:2],
        ],
        [*narrow, *rollback(workload, previous, narrow)],
    )
