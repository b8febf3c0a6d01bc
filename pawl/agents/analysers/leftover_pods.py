"""Analyser of pods that are left over from before their spec or their settings were mended."""

from collections.abc import Iterator

from pawl.actions.k8s.workloads import Evict, Restart
from pawl.actions.rollouts import stuck_pod_evictions
from pawl.agents.analysers.matching import quotes
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import DiagnosisContext, has_data
from pawl.domain.objects import Json, Ref
from pawl.evidence.changes import changes_between
from pawl.evidence.history import edited_at, format_time
from pawl.evidence.pods import is_serving, problem_of
from pawl.evidence.workloads import pods_on_current_revision, replaces_pods_itself, revisions_of, status_of


def analyse_leftover_pods(context: DiagnosisContext) -> Iterator[Candidate]:
    for workload in filter(replaces_pods_itself, context.workloads):
        yield from _holding_up_a_rollout(context, workload)
        if not has_data(workload):
            yield from _with_stale_settings(context, workload)


def _holding_up_a_rollout(context: DiagnosisContext, workload: Json) -> Iterator[Candidate]:
    """A StatefulSet waits for an unready pod even if that runs an earlier template: Kubernetes's "forced rollback"."""
    view, ref, now = context.view, Ref.of(workload), context.view.taken_at
    if ref.group_kind != "StatefulSet":
        return
    current, revisions = pods_on_current_revision(view, workload), revisions_of(view, workload)
    if not all(is_serving(pod, now) for pod in current):
        return
    said = " ".join([*context.said_about(workload), *status_of(view, workload).problems])
    for revision in revisions[1:]:
        failing = [pod for pod in revision.pods if problem_of(pod, now)]
        for pod in (write.target for write in stuck_pod_evictions(workload, failing, now)[:1]):
            # Its failure may have nothing to do with the template, and a new pod would then fail too.
            is_a_rollback = revisions[0].created_at < revision.created_at
            is_mended = any(quotes(said, e.old) for e in changes_between(revision.template, revisions[0].template))
            finding = Finding.STATEMENT if current or is_a_rollback or is_mended else Finding.LAST_RESORT
            summary = f"{ref} has a new template, and waits for the unready {pod}, which still runs the old one"
            evidence = [problem_of(view.objects[pod], now), f"{pod} is of revision {revision.number}"]
            repair: Repair = f"evict {pod}, so that it comes back with the present template", Evict().on(pod)
            yield Candidate(ref, summary, finding, evidence, [repair], "", [ref], quoted=finding is Finding.STATEMENT)


def _with_stale_settings(context: DiagnosisContext, workload: Json) -> Iterator[Candidate]:
    """A container that keeps running never reads its variables again, and seldom its files."""
    ref, view = Ref.of(workload), context.view
    for used in sorted(context.evidence.dependencies.direct(ref) & view.objects.keys(), key=str):
        if used.group_kind == "ConfigMap" and context.fails_without_the_edit(workload, view.objects[used]):
            summary = f"the failing pods of {ref} are stale, since {used} was edited after they started"
            edit = f"{used} was edited at {format_time(edited_at(view.objects[used]))}"
            repair: Repair = f"restart {ref}, so that it reads {used} again", Restart().on(ref)
            evidence = [*context.own_errors(workload)[:1], edit]
            yield Candidate(ref, summary, Finding.LAST_RESORT, evidence, [repair], "", [ref])
