"""Pods that wait for a volume."""

from collections.abc import Iterator

from pawl.actions.k8s.volume_release import VolumeRelease
from pawl.agents.case import Case, cause
from pawl.agents.mending import about, lately_changed, naming, template_cause
from pawl.domain.objects import Json, Ref, dig, name_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.sensing.ailments import UNSCHEDULABLE, Ailment

CLAIM = "PersistentVolumeClaim"


def analyse_storage(case: Case) -> Iterator[Cause]:
    """Finds pods that wait for a missing or unbound PersistentVolumeClaim."""
    view = case.view
    for workload in view.workloads:
        for stuck in case.ailments(workload, UNSCHEDULABLE)[:1]:
            pod = view.find("Pod", stuck.subject.removeprefix("pod/")) or {}
            for name in _claims(pod["spec"]):
                claim = view.find(CLAIM, name)
                if claim is None and CLAIM not in view.forbidden:
                    yield _missing_claim(case, workload, name, stuck)
                elif claim and dig(claim, "status", "phase") == "Pending":
                    yield from _pending_claim(case, workload, claim, stuck)


def _missing_claim(case: Case, workload: Json, name: str, stuck: Ailment) -> Cause:
    ref, view = Ref.of(workload), case.view
    specs = [*(pod["spec"] for pod in view.all("Pod")), *map(pod_spec_of, view.workloads)]
    used = {claim for spec in specs for claim in _claims(spec)}
    spare = [name_of(c) for c in view.all(CLAIM) if dig(c, "status", "phase") == "Bound" and name_of(c) not in used]
    summary = f"{ref} mounts the volume claim {name}, which does not exist"
    next_step = f"find which claim holds the data of {ref}; unused ones: {', '.join(spare) or 'none'}"
    # A claim with a like name may be a backup, and one that the workload left long ago holds stale data.
    if not lately_changed(case, workload, naming(name)):
        return cause(ref, summary, 0.93, [stuck], next_step=next_step, explains=[ref])
    return template_cause(case, workload, summary, 0.93, [stuck], naming(name), next_step=next_step)


def _pending_claim(case: Case, workload: Json, claim: Json, stuck: Ailment) -> Iterator[Cause]:
    view, ref, wanting = case.view, Ref.of(workload), Ref.of(claim)
    said = [event.get("message") for event in view.events_of(claim)[-1:]]
    if lately_changed(case, workload, about("persistentVolumeClaim")):
        summary = f"{ref} was changed to mount the volume claim {wanting.name}, which is not bound"
        yield template_cause(case, workload, summary, 0.9, [stuck, *said], about("persistentVolumeClaim"))
        return
    for volume in view.all("PersistentVolume"):
        former = dig(volume, "spec", "claimRef", default={})
        was_its = (former.get("namespace"), former.get("name")) == (wanting.namespace, wanting.name)
        if was_its and dig(volume, "status", "phase") == "Released":
            held = Ref.of(volume)
            yield cause(
                held,
                f"{held} is Released and still held for an earlier claim {wanting.name}, so the new one cannot bind",
                0.93,
                [stuck, *said],
                [(f"let the new claim {wanting.name} bind to {held}", VolumeRelease().on(held))],
                explains=[ref],
            )
            return
    wanted, classes = claim["spec"].get("storageClassName"), list(map(name_of, view.all("StorageClass")))
    no_class = wanted and wanted not in classes and "StorageClass" not in view.forbidden
    if no_class or "unbound" in stuck.message:
        yield cause(
            wanting,
            f"{wanting} is pending: "
            + (f"its storage class {wanted} does not exist" if no_class else "no volume fits it"),
            0.9 if no_class else 0.6,
            [stuck, *said, f"storage classes: {', '.join(classes) or 'none seen'}"],
            next_step=f"a claim's class cannot be changed: provide a volume for {wanting}, or make the claim again",
            explains=[ref],
        )


def _claims(pod_spec: Json) -> list[str]:
    return [
        name for volume in pod_spec.get("volumes", []) if (name := dig(volume, "persistentVolumeClaim", "claimName"))
    ]
