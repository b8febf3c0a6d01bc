"""Detects and diagnoses, with no database and no client that could write."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import filterfalse

from pawl.agents import pipeline
from pawl.agents.complaints import checked_ask, why_unknown
from pawl.domain.conversation import Advice, Usage
from pawl.domain.errors import UsageError
from pawl.domain.objects import Ref, name_of
from pawl.domain.reports import Coverage, Detection, Gap, Report, a_few_of, rank_causes
from pawl.domain.states import Outcome
from pawl.evidence.cluster_state import read_cluster_state
from pawl.evidence.collector import Collector
from pawl.evidence.coverage import NOT_ALLOWED, coverage_of
from pawl.evidence.evidence import Evidence
from pawl.evidence.managed_by import open_transaction_in
from pawl.evidence.survey import ClusterSurvey
from pawl.service.options import Options
from pawl.service.selection import Targets, select
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.llm import ChatModel

CONCURRENCY = 4
WORST_FIRST = (Outcome.UNHEALTHY, Outcome.UNKNOWN, Outcome.HEALTHY)


def diagnose(options: Options, targets: Targets, ask: str | None = None) -> Report:
    """Diagnoses namespaces, or some objects in them. `ask` is a complaint in a person's words."""
    words = checked_ask(ask)
    if words and len(targets.namespaces) != 1:
        raise UsageError("a question is about one namespace: name it")
    collector = collector_for(options)
    model = options.model_in(collector.config)
    if not targets.namespaces and not targets.is_narrowed:
        return _examine_all(collector, model).model_copy(update={"context": collector.kube.context})
    chosen = select(collector.kube, targets)

    def examine_one(name: str) -> Report:
        return examine(collector, model, collector.gather(name), words, len(targets.namespaces) != 1, chosen[name])

    if len(targets.namespaces) == 1:
        return examine_one(targets.namespaces[0])
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        return _merged(list(pool.map(examine_one, chosen)), []).model_copy(update={"context": collector.kube.context})


def collector_for(options: Options) -> Collector:
    config = options.load_config()
    return Collector(KubeReader(load_credentials(options.context)), config)


def _examine_all(collector: Collector, model: ChatModel | None) -> Report:
    """Diagnoses every namespace, from one cluster-wide list of each kind where Pawl has the right to that."""
    kube = collector.kube
    namespaces = list(map(name_of, kube.list_all("Namespace")))
    survey, active_signals = ClusterSurvey(kube), collector.active_signals()
    with_logs = survey.within_log_budget(namespaces)
    without_logs: list[str] = []

    def gather(namespace: str) -> Evidence:
        if not survey.has_core_kinds:
            return collector.gather(namespace)
        view = survey.view_of(namespace)
        if view.forbidden and namespace in with_logs:  # A role in the namespace may allow more.
            view = view.joined(read_cluster_state(kube, namespace, sorted(view.forbidden)))
        if survey.is_most_of_the_cluster(namespace):
            return collector.gather_for(view)
        healthy = collector.evidence_if_healthy(view, active_signals)
        if healthy is None:
            # The survey lists each kind at a different time, so a rollout can look like a fault in it.
            return collector.gather_for(view.joined(read_cluster_state(kube, namespace, survey.kinds_in(namespace))))
        if namespace not in with_logs:
            without_logs.append(namespace)
        return collector.gather_for(healthy.view) if namespace in with_logs and view.all("Pod") else healthy

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        reports = list(pool.map(lambda name: examine(collector, model, gather(name), one_of_many=True), namespaces))
    return _merged(reports, sorted(without_logs))


def _merged(reports: list[Report], without_logs: list[str]) -> Report:
    """One report for several namespaces. A cause that affects several is named once, from its own namespace."""
    unread = sorted(report.namespace for report in reports if any(map(_lacks_a_right, report.coverage.gaps)))
    gaps = [
        Gap(what=without_logs, why="there are too many pods to read the logs of every namespace. Use -n for"),
        Gap(what=unread, why="not allowed to list some workloads, pods or Services in", bars_health=True),
    ]
    gaps = [gap for gap in gaps if gap.what]
    own = [cause for report in reports for cause in report.causes if cause.namespace in ("", report.namespace)]
    named = {cause.ref for cause in own}
    coverage = Coverage.merged([report.coverage for report in reports])
    outcome = min((report.outcome for report in reports), key=WORST_FIRST.index, default=Outcome.UNKNOWN)
    unknown = Coverage(gaps=[*gaps, *filterfalse(_lacks_a_right, coverage.gaps)]).why_unknown
    return Report(
        outcome=outcome,
        reason=unknown if outcome is Outcome.UNKNOWN else "",
        severity=round(sum(report.severity for report in reports), 2),
        symptoms=[s.model_copy(update={"summary": f"{r.namespace}: {s.summary}"}) for r in reports for s in r.symptoms],
        causes=rank_causes([*own, *(cause for r in reports for cause in r.causes if cause.ref not in named)]),
        notes=[*_notes_with_namespaces(reports), *map(str, gaps)],
        usage=sum((report.usage for report in reports), Usage()),
        coverage=coverage.model_copy(update={"gaps": [*coverage.gaps, *gaps]}),
    )


def _lacks_a_right(gap: Gap) -> bool:
    return gap.bars_health and gap.why == NOT_ALLOWED


def _notes_with_namespaces(reports: list[Report]) -> list[str]:
    """Each note once, with the namespaces that it is about."""
    places: dict[str, list[str]] = {}
    for report in reports:
        for note in dict.fromkeys(report.notes):
            places.setdefault(note, []).append(report.namespace)
    return [f"{a_few_of(namespaces)}: {note}" for note, namespaces in places.items()]


def _reason_for(found: Detection, advice: Advice) -> str:
    if found.outcome is Outcome.UNKNOWN:
        return why_unknown(found, advice)
    if found.symptoms and advice.why_no_repair:
        return advice.why_no_repair
    return "the symptoms look about to pass by themselves" if found.passing and found.symptoms else ""


def examine(
    collector: Collector,
    model: ChatModel | None,
    evidence: Evidence,
    ask: str = "",
    one_of_many: bool = False,
    selected: Sequence[Ref] = (),
) -> Report:
    namespace = evidence.view.namespace
    analysis = pipeline.assess(evidence, collector.config.weights, pipeline.Priors(selected=selected))
    found, advice = pipeline.advise(model, collector, analysis, ask)
    writing = open_transaction_in(collector.kube, namespace)
    busy = [f"{writing} is open in {namespace}, so what you see may yet be undone"] if writing else []
    is_empty = one_of_many and not evidence.view.pod_owners and found.outcome is Outcome.HEALTHY
    coverage = found.coverage
    if one_of_many:  # Each neighbour is counted in its own report.
        others = [f"{each} in {namespace}" for each in coverage.other_symptoms]
        kept = {"gaps": coverage.gaps, "selected": coverage.selected, "other_symptoms": others}
        coverage = coverage_of(replace(evidence, neighbours={})).model_copy(update=kept)
    return Report(
        context=collector.kube.context,
        namespace=namespace,
        outcome=found.outcome,
        reason=_reason_for(found, advice),
        severity=found.severity,
        symptoms=found.symptoms,
        causes=rank_causes([*analysis.causes, *advice.causes]),
        preview=advice.change if ask else None,
        notes=busy if is_empty else [*busy, *found.notes, *advice.notes],
        usage=advice.usage,
        coverage=coverage,
    )
