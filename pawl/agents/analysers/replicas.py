"""Analysers of the plain steps: pods for a workload at zero, more under load, an eviction, and a restart."""

import math
import re
from collections.abc import Iterator

from pawl.actions.k8s.workloads import Evict, Restart, Scale
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import INSTALL_SECONDS, RECENT, SLOW_START, SLOWNESS, DiagnosisContext, has_data
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, name_of
from pawl.domain.plans import RESTARTED_AT
from pawl.evidence.changes import REPLICAS
from pawl.evidence.expectations import usual_replicas, why_needed
from pawl.evidence.history import author_of, edited_at, format_time, is_a_repair
from pawl.evidence.logs import NO_SUCH_HOST
from pawl.evidence.managed_by import UNDOER, taken_over_by
from pawl.evidence.networking import serving_behind
from pawl.evidence.pods import created_at, statuses_of
from pawl.evidence.workloads import live_pods_of, pods_on_current_revision, wanted_replicas

SURGE, MOST_GROWTH = 1.5, 4
"""The growth in traffic that counts as a surge, and the most by which replicas grow at once."""
FAILING_RATE, HEALTHY_RATE = 0.5, 0.02
_SCALINGS = ("ScalingReplicaSet", "SuccessfulDelete")
_SATURATED = re.compile(r"\b429\b|overload|too many requests|queue (is )?full|\bshed|\bbusy|saturat", re.IGNORECASE)
_REFUSED_REQUEST = re.compile(r"(?<![\w:.=-])4[01]\d(?![\w.])")
_NOT_ANSWERED = re.compile(r"(?i)conn\w* ?refused|no route to host|unreach|(?<![\w:./=-])50[24](?![\w./])")
"""A server cannot be reached, or a gateway says that the one behind it failed or was too slow."""


def analyse_scaled_to_zero(context: DiagnosisContext) -> Iterator[Candidate]:
    """Finds a workload at zero replicas that something needs, or has callers while requests fail."""
    view, graph = context.view, context.evidence.dependencies
    for workload in view.all("Deployment", "StatefulSet"):
        if wanted_replicas(workload) or is_a_repair(workload, REPLICAS) or taken_over_by(view, workload):
            continue
        ref, reasons = Ref.of(workload), why_needed(context.evidence, workload)
        idle = [Ref.of(each) for each in view.services_of(workload) if not serving_behind(view, each)]
        callers = [c for each in idle for c in graph.callers_of(each) if view.pods_of(view.objects.get(c, workload))]
        hints = reasons or [f"{c} is configured to call it" for c in callers if context.evidence.metric_symptoms]
        if not hints:
            continue
        stops = [e.get("lastTimestamp") for e in view.events_of(workload) if e.get("reason") in _SCALINGS]
        author, stopped_at = author_of(workload, REPLICAS), epoch_seconds(stops[-1]) if stops and stops[-1] else 0
        count, source = usual_replicas(context.evidence, workload)
        summary = f"{ref} is scaled to zero, and {'is' if reasons else 'may be'} needed"
        text = f"scale {ref} to {count}, " + (f"from {source}" if source else "the least that serves")
        repairs: list[Repair] = [(text, Scale(replicas=count).on(ref))]
        if context.came_after_onset(stopped_at) and not (author and author.manager == UNDOER):
            summary, repairs = f"{ref} was scaled to zero at {format_time(stopped_at)}, after the trouble began", []
        finding = Finding.STATEMENT if reasons and repairs else Finding.LAST_RESORT
        evidence = [*hints[:3], source and f"it had {count} in {source}", author and f"the count {author}"]
        step = f"ask whoever stopped {ref} whether it may run again"
        yield Candidate(ref, summary, finding, evidence, repairs, step, [ref], quoted=bool(reasons))


def analyse_ready_pods(context: DiagnosisContext) -> Iterator[Candidate]:
    """Finds Deployments whose pods are ready and fail requests: one of them alone, under load, or all."""
    for workload in context.candidates("Deployment"):
        if wanted_replicas(workload) and not (context.is_on_a_bad_node(workload) or context.is_unready(workload)):
            yield from [*_lone_pod(context, workload), *_load(context, workload)] or _restart(context, workload)


def _lone_pod(context: DiagnosisContext, workload: Json) -> Iterator[Candidate]:
    ref, alike = Ref.of(workload), set(map(name_of, pods_on_current_revision(context.view, workload)))
    rates = sorted((rate for rate in context.evidence.error_rates if rate.pod in alike), key=lambda rate: -rate.now)
    if len(rates) > 1 and rates[0].has_risen and rates[0].now >= FAILING_RATE and rates[1].now <= HEALTHY_RATE:
        pod = Ref(kind="Pod", namespace=ref.namespace, name=rates[0].pod)
        summary = f"only {pod} of {ref} fails requests, so the trouble lies in that pod's own state"
        evidence = [*rates[:2], *context.own_errors(workload)[:1]]
        yield Candidate(ref, summary, Finding.LAST_RESORT, evidence, [(f"evict {pod}", Evict().on(pod))], "", [ref])


def _load(context: DiagnosisContext, workload: Json) -> Iterator[Candidate]:
    ref, present, growth = Ref.of(workload), wanted_replicas(workload), context.evidence.traffic_growth or 1
    slow = [each for each in context.own_errors(workload) if SLOWNESS.search(each.text)]
    if not (slow and context.evidence.metric_symptoms and context.view.services_of(workload)) or has_data(workload):
        return
    if growth >= SURGE:
        count = math.ceil(present * min(growth, MOST_GROWTH))
        why = f"traffic has surged to {growth:.1f} times what it was"
    elif any(_SATURATED.search(each.text) for each in slow):  # A timeout alone has too many other causes.
        count, why = 2 * present, "calls to it are shed"
    else:
        return
    repair = f"scale {ref} from {present} to {count}", Scale(replicas=count).on(ref)
    summary = f"{ref} seems overloaded, with too few replicas: {why}"
    yield Candidate(ref, summary, Finding.LAST_RESORT, slow[:2], [repair], "", [ref], quoted=True)


def _restart(context: DiagnosisContext, workload: Json) -> Iterator[Candidate]:
    ref, logged, graph = Ref.of(workload), context.own_errors(workload), context.evidence.dependencies
    if has_data(workload) or not (context.view.services_of(workload) and context.could_explain(ref)):
        return
    if not context.fails_by_itself(workload) or context.servers_that_say_why(ref):
        return
    down = [Ref.of(each) for each in context.workloads if logged and context.is_unready(each)]
    if any(each in down or each.kind == "Service" for each in graph.needs(ref) & graph.needed_by(down)):
        return  # What it calls is down, or something that works with it through a queue or a database.
    if logged and all(_REFUSED_REQUEST.search(each.text) or each.count == 1 for each in logged):
        return  # It warned once as it started, or it answers and would give the same answer after a restart.
    if logged and not any(each.workload == ref or graph.is_configured_to_call(each.workload, ref) for each in logged):
        return
    is_in_vain = _has_restarted_in_vain(context) or _is_being_mended(context, workload)
    if _new_pods_could_differ(context, workload) and not is_in_vain:
        summary = f"the pods of {ref} are ready and fail requests"
        evidence = [*logged[:2], "a restart helps only if the trouble lies in the pods' own state"]
        yield Candidate(ref, summary, Finding.LAST_RESORT, evidence, [(f"restart {ref}", Restart().on(ref))], "", [ref])


def _new_pods_could_differ(context: DiagnosisContext, workload: Json) -> bool:
    """Whether the pods are older than something that they use, or once worked and now fail by themselves."""
    evidence, ref = context.evidence, Ref.of(workload)
    started = min(map(created_at, live_pods_of(context.view, workload)), default=context.view.taken_at)
    if any(at > started + INSTALL_SECONDS for at in _renewals_of_what_it_uses(context, ref)):
        return True
    onset, logged = evidence.onset or evidence.logs.onset or math.inf, evidence.dependencies.errors_logged_by(ref)
    passed_on = sum(each.count for each in logged if _NOT_ANSWERED.search(each.text) or NO_SUCH_HOST.search(each.text))
    return started + SLOW_START < onset and 2 * passed_on <= sum(each.count for each in logged)


def _renewals_of_what_it_uses(context: DiagnosisContext, ref: Ref) -> Iterator[float]:
    """When its settings were last written, and when each Service that it calls and the servers behind it began."""
    view, evidence = context.view, context.evidence
    for used in evidence.dependencies.direct(ref):
        if used.group_kind == "Secret":
            yield (evidence.secret_times or {}).get(used.name, 0)
        elif (obj := view.objects.get(used)) and used.group_kind == "Service":
            pods = view.pods_behind(obj)
            restarted = (status for pod in pods for status in statuses_of(pod) if status.get("restartCount"))
            runs = (dig(each, "state", "running", "startedAt") for each in restarted)
            yield from (*map(created_at, (obj, *pods)), *map(epoch_seconds, filter(None, runs)))
        elif obj:
            yield edited_at(obj)


def _has_restarted_in_vain(context: DiagnosisContext) -> bool:
    """Whether a restart of Pawl's has lately not helped. To guess again would end in restarting everything."""
    since = context.view.taken_at - RECENT
    futile = (each for each in context.evidence.own_work.transactions if not each.stands and each.since > since)
    lasting = (write for each in futile for write in each.writes if write.no_inverse)
    return any(change.path[-1] == RESTARTED_AT for write in lasting for change in write.changes)


def _is_being_mended(context: DiagnosisContext, workload: Json) -> bool:
    """Whether it, its Services or what it uses was edited once the trouble had begun. That may yet take effect."""
    view, used = context.view, context.evidence.dependencies.direct(Ref.of(workload))
    near = [workload, *view.services_of(workload), *(view.objects[ref] for ref in used & view.objects.keys())]
    return any(context.came_after_onset(edited_at(obj)) for obj in near)
