"""Analyser of symptoms for which the operators have declared a runbook."""

from collections.abc import Iterator

from pawl import config
from pawl.actions.k8s.runbook import Runbook, is_for_one_pod
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import DiagnosisContext
from pawl.domain.plans import ActionCall
from pawl.domain.redaction import redact_text
from pawl.evidence.logs import LogPattern


def analyse_runbooks(context: DiagnosisContext) -> Iterator[Candidate]:
    """Finds symptoms for which the configuration declares a runbook."""
    for runbook, lines, repairs in _applicable(context):
        target, alert = runbook.workload, runbook.symptom.alert
        yield Candidate(
            target,
            f"{target} shows the symptom of its runbook {runbook.name}"
            + "".join(f": {redact_text(c.text)[:200]}" for c in lines[:1]),
            Finding.RUNBOOK,
            [alert and f"the alert {alert} holds", *lines[:2]],
            repairs,
            failing=list(dict.fromkeys([target, *(line.workload for line in lines)])),
            quoted=bool(lines),
        )


def calls_that_apply(context: DiagnosisContext) -> list[ActionCall]:
    return [call for _, _, repairs in _applicable(context) for repair in repairs for call in repair[1:]]


def _applicable(context: DiagnosisContext) -> Iterator[tuple[config.RunbookConfig, list[LogPattern], list[Repair]]]:
    for runbook in context.evidence.runbooks:
        target, symptom = runbook.workload, runbook.symptom
        users = context.evidence.dependencies.affected_by([target])
        logged = [log_pattern for log_pattern in context.evidence.logs.log_patterns if log_pattern.workload in users]
        lines = [log_pattern for log_pattern in logged if symptom.log and symptom.log.search(log_pattern.text)]
        firing = any(reading.alert == symptom.alert for reading in context.symptoms)
        shows = (lines or not symptom.log) and (firing or not symptom.alert)
        if not (shows and target in context.view.objects and context.could_explain(target)):
            continue
        text = f"{runbook.summary} (the runbook {runbook.name})"
        pods = dict.fromkeys(pod for line in lines if line.workload == target for pod in line.pods)
        if not is_for_one_pod(runbook):
            yield runbook, lines, [(text, Runbook(name=runbook.name).on(target))]
        elif pods:
            yield runbook, lines, [(f"{text} on {p}", Runbook(name=runbook.name, pod=p).on(target)) for p in pods]
