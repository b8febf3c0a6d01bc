"""A workload that something needs, at zero replicas."""

from collections.abc import Iterator

from pawl.actions.k8s.scale import Scale
from pawl.agents.case import Case, cause
from pawl.domain.objects import Json, Ref, epoch_seconds
from pawl.domain.plans import Cause
from pawl.sensing.capacity import serving_behind
from pawl.sensing.history import author_of, clock, is_a_repair
from pawl.sensing.needs import ran_lately, usual_replicas, why_needed
from pawl.sensing.owners import UNDOER, taken_over_by
from pawl.sensing.workloads import wanted_replicas


def analyse_scaled_to_zero(case: Case) -> Iterator[Cause]:
    """Finds a workload at zero replicas that something needs."""
    for workload in case.view.all("Deployment", "StatefulSet"):
        if wanted_replicas(workload) or is_a_repair(workload, ("spec", "replicas")):
            continue
        if taken_over_by(case.view, workload):
            continue
        ref, reasons = Ref.of(workload), why_needed(case.evidence, workload)
        confidence, hints = (0.92, reasons) if reasons else _suspicion(case, workload)
        if not hints:
            continue
        author = author_of(workload, ("spec", "replicas"))
        by_pawl = author is not None and author.manager == UNDOER
        if not by_pawl and case.came_after_onset(stopped_at := _stopped_at(case, workload)):
            summary = f"{ref} was scaled to zero at {clock(stopped_at)}, after the trouble began"
            yield cause(ref, summary, 0.5, hints, next_step=f"ask whoever stopped {ref} whether it may run again")
            continue
        count, source = usual_replicas(case.evidence, workload)
        yield cause(
            ref,
            f"{ref} is scaled to zero, and {'is' if reasons else 'may be'} needed",
            confidence,
            [*hints, source and f"it had {count} in {source}", author and f"the count {author}"],
            [
                (
                    f"scale {ref} to {count}, " + (f"from {source}" if source else "the least that serves"),
                    Scale(replicas=count).on(ref),
                )
            ],
        )


def _suspicion(case: Case, workload: Json) -> tuple[float, list[str]]:
    """The confidence and evidence that this workload is needed, where requests fail and no log or alert says why."""
    evidence = case.evidence
    idle = [Ref.of(service) for service in case.view.services_of(workload) if not serving_behind(case.view, service)]
    if not evidence.metric_symptoms:
        return 0, []
    if not idle:
        return _suspicion_of_a_worker(case, workload)
    running = [Ref.of(other) for other in case.view.workloads if wanted_replicas(other)]
    callers = [ref for ref in running if evidence.dependencies.direct(ref) & set(idle)]
    hints = [f"{caller} is configured to call it" for caller in callers[:1]]
    hints += ["it was running until lately"] if ran_lately(evidence, workload) else []
    blamed_elsewhere = any(evidence.dependencies.complaints_about(Ref.of(s)) for s in case.view.all("Service"))
    return 0.3 + 0.125 * len(hints) - 0.2 * blamed_elsewhere, hints


def _suspicion_of_a_worker(case: Case, workload: Json) -> tuple[float, list[str]]:
    """The same for a workload without a Service, such as a queue's worker. Only the time of its stop is evidence."""
    stopped_at = _stopped_at(case, workload)
    if case.view.services_of(workload) or not (ran_lately(case.evidence, workload) and case.is_timely(stopped_at)):
        return 0, []
    return 0.6, [f"it ran until {clock(stopped_at)}, which fits the start of the symptoms"]


def _stopped_at(case: Case, workload: Json) -> float:
    stops = [e for e in case.view.events_of(workload) if e.get("reason") in ("ScalingReplicaSet", "SuccessfulDelete")]
    return epoch_seconds(stops[-1]["lastTimestamp"]) if stops and stops[-1].get("lastTimestamp") else 0
