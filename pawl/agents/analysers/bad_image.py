"""An image that cannot be pulled, whether or not older pods still serve."""

from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.agents.revisions import image_repairs, images_of, images_of_neighbours, serving_revision, with_rollback
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.sensing.history import author_of
from pawl.sensing.pods import IMAGE_REASONS, trouble_of
from pawl.sensing.workloads import pods_in_the_way, status_of


def analyse_bad_image(case: Case) -> Iterator[Cause]:
    """Finds an image that cannot be pulled, whether or not older pods still serve."""
    view = case.view
    for workload in view.workloads:
        troubles = filter(None, (trouble_of(pod, view.taken_at) for pod in pods_in_the_way(view, workload)))
        images = images_of(workload["spec"]["template"])
        failing = {t.container: t for t in troubles if t.reason in IMAGE_REASONS and t.container in images}
        if not failing:
            continue
        ref, serving = Ref.of(workload), serving_revision(case, workload)
        named = ", ".join(images[container] for container in failing)
        stuck = ": the rollout is stuck, while older pods still serve" if serving else ""
        authors = (
            author_of(workload, ("spec", "template", "spec", "containers", f"[name={c}]", "image")) for c in failing
        )
        repairs = image_repairs(case, workload, list(failing))
        repairs = repairs or (images_of_neighbours(case, workload, *failing) if len(failing) == 1 else [])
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
