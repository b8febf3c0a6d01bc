"""`pawl run` in several namespaces: one run in each, callers first, and one report of them all."""

from collections.abc import Callable, Sequence

from pawl.domain.conversation import Usage
from pawl.domain.errors import PawlError
from pawl.domain.reports import Coverage, Report, rank_causes
from pawl.domain.states import Outcome, State
from pawl.service.diagnosis import collector_for
from pawl.service.options import Options

MOST_PRESSING_FIRST = (
    Outcome.AWAITING_APPROVAL,
    Outcome.AWAITING_MERGE,
    Outcome.ESCALATED,
    Outcome.UNHEALTHY,
    Outcome.IMPROVED,
    Outcome.UNKNOWN,
    Outcome.RESOLVED,
    Outcome.HEALTHY,
)


def callers_first(options: Options, namespaces: Sequence[str]) -> list[str]:
    """Puts a failing caller before what it calls, which would otherwise look well and be recorded as good."""
    if len(namespaces) == 1:
        return list(namespaces)
    collector = collector_for(options)
    return sorted(namespaces, key=lambda name: -len(collector.gather(name).neighbours))


def run_in_each(namespaces: Sequence[str], run: Callable[[str], Report]) -> Report:
    """Runs in each namespace, and again in one that still failed when a repair was kept in another that it calls."""
    reports = [run(namespaces[0]), *(_reporting_errors(run, name) for name in namespaces[1:])]
    for at, report in reversed(list(enumerate(reports))):
        repaired = {later.namespace for later in reports[at + 1 :] if _kept_a_change(later)}
        if report.outcome.exit_code and not report.proposal and repaired & {*report.coverage.namespaces}:
            reports.append(_reporting_errors(run, report.namespace))
    return reports[0] if len(reports) == 1 else _merged(reports)


def _reporting_errors(run: Callable[[str], Report], namespace: str) -> Report:
    """Raising an error would lose the earlier runs' reports, with the changes that those made."""
    try:
        return run(namespace)
    except PawlError as error:
        return Report(namespace=namespace, outcome=Outcome.UNKNOWN, reason=f"the run stopped: {error}")


def _kept_a_change(report: Report) -> bool:
    return any(each.result.state is State.COMMITTED for each in report.attempts)


def _merged(reports: list[Report]) -> Report:
    """The most pressing of the namespaces' last reports, with every cause and attempt, and the others' outcomes."""
    last = list({report.namespace: report for report in reports}.values())
    first = min(last, key=lambda report: (MOST_PRESSING_FIRST.index(report.outcome), report.preview is None))
    others = [report for report in last if report is not first]
    # A cause comes with its repairs only from its own namespace.
    causes = [cause for report in reports for cause in report.causes if cause.namespace in ("", report.namespace)]
    named = {cause.ref for cause in causes}
    causes += [cause for report in reports for cause in report.causes if cause.ref not in named]
    elsewhere = [each.in_namespace(report.namespace) for report in others for each in report.symptoms]
    coverage: list[Coverage] = []
    for report in sorted(last, key=lambda report: -len(report.coverage.namespaces)):
        is_counted = any(report.namespace in each.namespaces for each in coverage)
        coverage.append(report.coverage.model_copy(update={"objects": {}, "signals": 0} if is_counted else {}))
    whole = {
        "reason": "; ".join([f"in {first.namespace}, {first.reason}", *map(_outcome_of, others)]),
        "symptoms": list({each.key: each for each in (*first.symptoms, *elsewhere)}.values()),
        "causes": rank_causes(causes, [call for report in reports for call in report.proven]),
        "attempts": list({each.transaction: each for report in reports for each in report.attempts}.values()),
        "pull_requests": [each for report in last for each in report.pull_requests],
        "notes": list(dict.fromkeys(note for report in last for note in report.notes)),
        "usage": sum((report.usage for report in reports), Usage()),
        "coverage": Coverage.merged(coverage),
    }
    merged = first.model_copy(update=whole)
    if merged.outcome is Outcome.RESOLVED and (doubt := merged.coverage.why_unresolved):
        return merged.model_copy(update={"outcome": Outcome.IMPROVED, "reason": f"{merged.reason}; but {doubt}"})
    return merged


def _outcome_of(report: Report) -> str:
    why = f" ({report.proposal or report.reason})" if report.outcome.exit_code else ""
    return f"{report.namespace} is {report.outcome}{why}"
