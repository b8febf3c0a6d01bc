"""Analysers of a workload's replicas: none at all, too few for the load, one that fails alone, or all."""

import math
import re
from collections.abc import Iterator, Sequence

from pawl.actions.k8s.workloads import Evict, Restart, Scale
from pawl.agents.context import SLOWNESS, WORTH_NAMING, WORTH_TRYING, DiagnosisContext, cause, has_data
from pawl.domain.objects import Json, Ref, epoch_seconds, name_of
from pawl.domain.plans import Basis, Cause
from pawl.evidence.expectations import ran_lately, usual_replicas, why_needed
from pawl.evidence.history import author_of, edited_at, format_time, is_a_repair
from pawl.evidence.managed_by import UNDOER, taken_over_by
from pawl.evidence.networking import serving_behind
from pawl.evidence.workloads import pods_on_current_revision, wanted_replicas


def analyse_scaled_to_zero(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a workload at zero replicas that something needs."""
    for workload in context.view.all("Deployment", "StatefulSet"):
        if wanted_replicas(workload) or is_a_repair(workload, ("spec", "replicas")):
            continue
        if taken_over_by(context.view, workload):
            continue
        ref, reasons = Ref.of(workload), why_needed(context.evidence, workload)
        confidence, hints = (0.92, reasons) if reasons else _suspicion(context, workload)
        if not hints:
            continue
        author = author_of(workload, ("spec", "replicas"))
        by_pawl = author is not None and author.manager == UNDOER
        if not by_pawl and context.came_after_onset(stopped_at := _stopped_at(context, workload)):
            summary = f"{ref} was scaled to zero at {format_time(stopped_at)}, after the trouble began"
            yield cause(ref, summary, 0.5, hints, next_step=f"ask whoever stopped {ref} whether it may run again")
            continue
        count, source = usual_replicas(context.evidence, workload)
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


def _suspicion(context: DiagnosisContext, workload: Json) -> tuple[float, list[str]]:
    """The confidence and evidence that this workload is needed, where requests fail and no log or alert says why."""
    evidence = context.evidence
    idle = [
        Ref.of(service) for service in context.view.services_of(workload) if not serving_behind(context.view, service)
    ]
    if not evidence.metric_symptoms:
        return 0, []
    if not idle:
        return _suspicion_of_a_worker(context, workload)
    running = [Ref.of(other) for other in context.view.workloads if wanted_replicas(other)]
    callers = [ref for ref in running if evidence.dependencies.direct(ref) & set(idle)]
    hints = [f"{caller} is configured to call it" for caller in callers[:1]]
    hints += ["it was running until lately"] if ran_lately(evidence, workload) else []
    blamed_elsewhere = any(evidence.dependencies.errors_logged_about(Ref.of(s)) for s in context.view.all("Service"))
    return 0.3 + 0.125 * len(hints) - 0.2 * blamed_elsewhere, hints


def _suspicion_of_a_worker(context: DiagnosisContext, workload: Json) -> tuple[float, list[str]]:
    """The same for a workload without a Service, such as a queue's worker. Only the time of its stop is evidence."""
    stopped_at = _stopped_at(context, workload)
    if context.view.services_of(workload) or not (
        ran_lately(context.evidence, workload) and context.is_timely(stopped_at)
    ):
        return 0, []
    return 0.6, [f"it ran until {format_time(stopped_at)}, which fits the start of the symptoms"]


def _stopped_at(context: DiagnosisContext, workload: Json) -> float:
    stops = [
        e for e in context.view.events_of(workload) if e.get("reason") in ("ScalingReplicaSet", "SuccessfulDelete")
    ]
    return epoch_seconds(stops[-1]["lastTimestamp"]) if stops and stops[-1].get("lastTimestamp") else 0


SURGE_FACTOR = 1.8
MAX_FACTOR = 4
_SATURATED = re.compile(r"\b429\b|overload|too many requests|queue (is )?full|\bshed|\bbusy|saturat", re.IGNORECASE)


def analyse_load(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a Deployment whose pods are healthy, but too few for its traffic."""
    growth = context.evidence.traffic_growth or 1
    for workload in context.candidates("Deployment") if context.evidence.metric_symptoms else []:
        ref, present = Ref.of(workload), wanted_replicas(workload)
        slow = [log_pattern for log_pattern in context.own_errors(workload) if SLOWNESS.search(log_pattern.text)]
        if (
            not (slow and present and context.view.services_of(workload))
            or context.is_unready(workload)
            or has_data(workload)
            or context.is_on_a_bad_node(workload)
        ):
            continue
        usual, source = usual_replicas(context.evidence, workload)
        if usual > present and not is_a_repair(workload, ("spec", "replicas")):
            count, confidence, why = usual, 0.8, f"it had {usual} in {source}"
        elif growth >= SURGE_FACTOR:
            count, confidence = math.ceil(present * min(growth, MAX_FACTOR)), 0.7
            why = f"traffic has surged to {growth:.1f} times what it was"
        else:
            # A timeout alone has too many other causes.
            saturated = any(_SATURATED.search(log_pattern.text) for log_pattern in slow)
            count, confidence, why = 2 * present, 0.42 if saturated else 0.3, "calls to it time out or are shed"
        yield cause(
            ref,
            f"{ref} seems overloaded, with too few replicas: {why}",
            confidence,
            slow[:2],
            [(f"scale {ref} from {present} to {count}", Scale(replicas=count).on(ref))],
            explains=[ref],
        )


FAILING_RATE, HEALTHY_RATE = 0.5, 0.02


def analyse_lone_pod(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds one pod that fails requests, among others of the same template that do not."""
    for workload in context.candidates("Deployment"):
        ref, alike = Ref.of(workload), set(map(name_of, pods_on_current_revision(context.view, workload)))
        rates = sorted((rate for rate in context.evidence.error_rates if rate.pod in alike), key=lambda r: -r.now)
        if context.is_on_a_bad_node(workload):
            continue
        if len(rates) > 1 and rates[0].has_risen and rates[0].now >= FAILING_RATE and rates[1].now <= HEALTHY_RATE:
            pod = Ref(kind="Pod", namespace=ref.namespace, name=rates[0].pod)
            yield cause(
                ref,
                f"only {pod} of {ref} fails requests, so the trouble lies in that pod's own state",
                # A pod that has read a new setting may be the first of many, so a known change comes first.
                0.58,
                [*rates[:2], *context.own_errors(workload)[:1]],
                [(f"evict {pod}", Evict().on(pod))],
                explains=[ref],
            )


_REFUSED_REQUEST = re.compile(r"(?<![\w:.=-])4[01]\d(?![\w.])")
LAST_STEP = 0.45
"""The confidence in a restart: above a change nearby that only fits the time, and below any that evidence supports."""


def analyse_stuck_pods(context: DiagnosisContext, found: Sequence[Cause]) -> Iterator[Cause]:
    """Finds ready pods that fail requests, where the causes in `found` show nothing wrong in them or beneath them."""
    graph = context.evidence.dependencies
    leads = [
        each for each in found if each.confidence >= (WORTH_NAMING if each.basis is Basis.CHANGE else WORTH_TRYING)
    ]
    suspected = {ref for each in leads for ref in (each.ref, *each.explains)}
    if any(each.confidence > LAST_STEP for each in found):
        return
    for workload in filter(context.fails_by_itself, context.view.all("Deployment")):
        ref = Ref.of(workload)
        if has_data(workload) or not context.view.services_of(workload) or not context.could_explain(ref):
            continue
        if (blame := context.own_errors(workload)) and all(_REFUSED_REQUEST.search(each.text) for each in blame):
            continue  # It answers, and would give the same answer after a restart.
        if context.is_unready(workload) or context.is_on_a_bad_node(workload) or context.servers_that_say_why(ref):
            continue
        if (
            wanted_replicas(workload)
            and suspected.isdisjoint(graph.needed_by([ref]))
            and not _is_being_mended(context, workload)
        ):
            yield cause(
                ref,
                f"the pods of {ref} are ready and fail requests, and no change on record explains it",
                LAST_STEP,
                [*context.own_errors(workload)[:2], "a restart helps only if the trouble lies in the pods' own state"],
                [(f"restart {ref}", Restart().on(ref))],
                explains=[ref],
            )


def _is_being_mended(context: DiagnosisContext, workload: Json) -> bool:
    """Whether it, its Services or what it uses was edited once the trouble had begun. That may yet take effect."""
    view, used = context.view, context.evidence.dependencies.direct(Ref.of(workload))
    near = [workload, *view.services_of(workload), *(view.objects[ref] for ref in used & view.objects.keys())]
    return any(context.came_after_onset(edited_at(obj)) for obj in near)
