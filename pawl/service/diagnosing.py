"""Detects and diagnoses, with no database and no client that could write."""

from concurrent.futures import ThreadPoolExecutor

from pawl.agents import pipeline
from pawl.domain.advice import Usage
from pawl.domain.errors import ClusterError
from pawl.domain.objects import name_of
from pawl.domain.reports import Report, merged
from pawl.domain.states import Outcome
from pawl.sensing.evidence import Evidence
from pawl.sensing.owners import open_transaction_in
from pawl.sensing.senses import Senses
from pawl.sensing.survey import Survey
from pawl.sensing.view import namespace_uid
from pawl.service.options import Options
from pawl.tools.connection import load_credentials
from pawl.tools.kube import KubeReader
from pawl.tools.model import Model

SIDE_BY_SIDE = 4
WORST_FIRST = (Outcome.UNHEALTHY, Outcome.UNKNOWN, Outcome.HEALTHY)


def diagnose(options: Options, namespace: str | None) -> Report:
    """Diagnoses one namespace, or all of them if none is given."""
    senses = senses_for(options)
    model = options.model_in(senses.config)
    if namespace is not None:
        namespace_uid(senses.kube, namespace)
        return _examine(senses, model, senses.gather(namespace))
    reports = _examine_all(senses, model)
    return Report(
        outcome=min((report.outcome for report in reports), key=WORST_FIRST.index, default=Outcome.UNKNOWN),
        severity=round(sum(report.severity for report in reports), 2),
        symptoms=[s.model_copy(update={"summary": f"{r.namespace}: {s.summary}"}) for r in reports for s in r.symptoms],
        causes=merged([cause for report in reports for cause in report.causes]),
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        usage=sum((report.usage for report in reports), Usage()),
    )


def senses_for(options: Options) -> Senses:
    config = options.load_config()
    return Senses(KubeReader(load_credentials(options.context)), config)


def _examine_all(senses: Senses, model: Model | None) -> list[Report]:
    """Diagnoses every namespace. One cluster-wide listing clears most, and the rest are each read in full."""
    namespaces = list(map(name_of, senses.kube.list_all("Namespace")))
    survey, stirrings = _survey(senses.kube), senses.stirrings()
    refused: list[str] = []

    def examine(namespace: str) -> Report:
        try:
            glance = senses.at_a_glance(survey.view_of(namespace), stirrings) if survey else None
            return _examine(senses, model, glance or senses.gather(namespace), one_of_many=True)
        except ClusterError as error:
            if error.status != 403:
                raise
            refused.append(namespace)
            return Report(namespace=namespace, outcome=Outcome.UNKNOWN)

    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        reports = list(pool.map(examine, namespaces))
    if refused:
        note = f"not allowed to list the workloads, pods or Services of {a_few_of(sorted(refused))}"
        reports.append(Report(outcome=Outcome.UNKNOWN, notes=[note]))
    return reports


def _survey(kube: KubeReader) -> Survey | None:
    """Lists the whole cluster at once. None if Pawl has rights only inside namespaces."""
    try:
        return Survey(kube)
    except ClusterError as error:
        if error.status != 403:
            raise
        return None


def a_few_of(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _examine(senses: Senses, model: Model | None, evidence: Evidence, one_of_many: bool = False) -> Report:
    namespace = evidence.view.namespace
    analysis = pipeline.assess(evidence, senses.config.weights)
    found, advice = analysis.detection, pipeline.advise(model, senses, analysis, to_plan=False)
    writing = open_transaction_in(senses.kube, namespace)
    busy = [f"{writing} is open in {namespace}, so what you see may yet be undone"] if writing else []
    dull = one_of_many and not evidence.view.workloads and found.outcome is Outcome.HEALTHY
    return Report(
        namespace=namespace,
        outcome=found.outcome,
        reason="the symptoms look about to pass by themselves" if found.passing and found.symptoms else "",
        severity=found.severity,
        symptoms=found.symptoms,
        causes=merged([*analysis.causes, *advice.causes]),
        notes=busy if dull else [*busy, *found.notes, *advice.notes],
        usage=advice.usage,
    )
