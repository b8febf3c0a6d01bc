"""Detects and diagnoses, with no database and no client that could write."""

from concurrent.futures import ThreadPoolExecutor

from pawl.agents import pipeline
from pawl.domain.conversation import Usage
from pawl.domain.errors import ClusterError
from pawl.domain.objects import name_of
from pawl.domain.reports import Report, rank_causes
from pawl.domain.states import Outcome
from pawl.evidence.cluster_state import ClusterSurvey, namespace_uid
from pawl.evidence.collector import Collector
from pawl.evidence.evidence import Evidence
from pawl.evidence.managed_by import open_transaction_in
from pawl.service.options import Options
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.llm import ChatModel

CONCURRENCY = 4
WORST_FIRST = (Outcome.UNHEALTHY, Outcome.UNKNOWN, Outcome.HEALTHY)


def diagnose(options: Options, namespace: str | None) -> Report:
    """Diagnoses one namespace, or all of them if none is given."""
    collector = collector_for(options)
    model = options.model_in(collector.config)
    if namespace is not None:
        namespace_uid(collector.kube, namespace)
        return _examine(collector, model, collector.gather(namespace))
    reports = _examine_all(collector, model)
    return Report(
        outcome=min((report.outcome for report in reports), key=WORST_FIRST.index, default=Outcome.UNKNOWN),
        severity=round(sum(report.severity for report in reports), 2),
        symptoms=[s.model_copy(update={"summary": f"{r.namespace}: {s.summary}"}) for r in reports for s in r.symptoms],
        causes=rank_causes([cause for report in reports for cause in report.causes]),
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        usage=sum((report.usage for report in reports), Usage()),
    )


def collector_for(options: Options) -> Collector:
    config = options.load_config()
    return Collector(KubeReader(load_credentials(options.context)), config)


def _examine_all(collector: Collector, model: ChatModel | None) -> list[Report]:
    """Diagnoses every namespace. One cluster-wide listing clears most, and the rest are each read in full."""
    namespaces = list(map(name_of, collector.kube.list_all("Namespace")))
    survey, active_signals = _survey(collector.kube), collector.active_signals()
    refused: list[str] = []

    def examine(namespace: str) -> Report:
        try:
            glance = collector.evidence_if_healthy(survey.view_of(namespace), active_signals) if survey else None
            return _examine(collector, model, glance or collector.gather(namespace), one_of_many=True)
        except ClusterError as error:
            if error.status != 403:
                raise
            refused.append(namespace)
            return Report(namespace=namespace, outcome=Outcome.UNKNOWN)

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        reports = list(pool.map(examine, namespaces))
    if refused:
        note = f"not allowed to list the workloads, pods or Services of {a_few_of(sorted(refused))}"
        reports.append(Report(outcome=Outcome.UNKNOWN, notes=[note]))
    return reports


def _survey(kube: KubeReader) -> ClusterSurvey | None:
    """Lists the whole cluster at once. None if Pawl has rights only inside namespaces."""
    try:
        return ClusterSurvey(kube)
    except ClusterError as error:
        if error.status != 403:
            raise
        return None


def a_few_of(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _examine(collector: Collector, model: ChatModel | None, evidence: Evidence, one_of_many: bool = False) -> Report:
    namespace = evidence.view.namespace
    analysis = pipeline.assess(evidence, collector.config.weights)
    found, advice = analysis.detection, pipeline.advise(model, collector, analysis, to_plan=False)
    writing = open_transaction_in(collector.kube, namespace)
    busy = [f"{writing} is open in {namespace}, so what you see may yet be undone"] if writing else []
    dull = one_of_many and not evidence.view.workloads and found.outcome is Outcome.HEALTHY
    return Report(
        namespace=namespace,
        outcome=found.outcome,
        reason="the symptoms look about to pass by themselves" if found.passing and found.symptoms else "",
        severity=found.severity,
        symptoms=found.symptoms,
        causes=rank_causes([*analysis.causes, *advice.causes]),
        notes=busy if dull else [*busy, *found.notes, *advice.notes],
        usage=advice.usage,
    )
