"""Repairs that a workload's history offers."""

import re
from copy import deepcopy

from pawl.actions.k8s.image_set import REFERENCE, ImageSet
from pawl.actions.k8s.rollout_undo import RolloutUndo
from pawl.agents.case import Case, Repair, has_data
from pawl.agents.likeness import is_a_typo, repository_of, the_only
from pawl.domain.objects import Json, Ref, containers_of, dig
from pawl.sensing.history import formers_of
from pawl.sensing.pods import is_serving
from pawl.sensing.templates import differ_only_in_stamps
from pawl.sensing.workloads import Revision, clean_template, revisions_of

MAX_IMAGES = 3


def images_of(template: Json) -> dict[str, str]:
    return {c["name"]: c["image"] for c in containers_of(dig(template, "spec", default={})) if c.get("image")}


def serving_revision(case: Case, workload: Json) -> Revision | None:
    """An earlier revision with pods that still serve, if there is one."""
    present = clean_template(workload["spec"]["template"])
    earlier = (revision for revision in revisions_of(case.view, workload) if revision.template != present)
    return next((r for r in earlier if any(is_serving(pod, case.view.taken_at) for pod in r.pods)), None)


def image_repairs(case: Case, workload: Json, containers: list[str]) -> list[Repair]:
    """Repairs that return the containers to earlier images and keep all other changes, best attested first."""
    ref, present = Ref.of(workload), images_of(workload["spec"]["template"])
    serving, formers = serving_revision(case, workload), formers_of(workload, case.evidence.snapshot)
    sources = [
        *([(serving.template, f"revision {serving.number}, which still serves")] if serving else []),
        *((dig(f.obj, "spec", "template"), f.source) for f in formers if f.known_good),
        *((revision.template, f"revision {revision.number}") for revision in revisions_of(case.view, workload)),
        *((dig(f.obj, "spec", "template"), f.source) for f in formers if not f.known_good),
    ]
    repairs: dict[tuple[str, ...], Repair] = {}
    for template, source in sources:
        old = {name: image for name, image in images_of(template).items() if re.fullmatch(REFERENCE, image)}
        if all(old.get(name, present[name]) != present[name] for name in containers):
            chosen = tuple(old[name] for name in containers)
            calls = [ImageSet(container=name, image=old[name]).on(ref) for name in containers]
            repairs.setdefault(chosen, (f"return {ref} to {', '.join(chosen)}, from {source}", *calls))
    return list(repairs.values())[:MAX_IMAGES]


def images_of_neighbours(case: Case, workload: Json, container: str) -> list[Repair]:
    """A repair that borrows an image from another serving pod in the namespace, if just one fits.

    It has to differ from this one by a typing mistake or, where the workload keeps no data, by its tag.
    """
    ref, wanted = Ref.of(workload), images_of(workload["spec"]["template"])[container]
    serving = [pod for pod in case.view.all("Pod") if is_serving(pod, case.view.taken_at)]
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
    place = 0 if differ_only_in_stamps(mended, serving.template) else 1
    return [*repairs[:place], rollback, *repairs[place:]]
