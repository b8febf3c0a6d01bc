"""Finds the changes that no symptom could show to be wrong: those a CronJob has yet to run with, and lost routes."""

from collections.abc import Iterator

from pawl.agents.analysers.differences import Difference, split
from pawl.agents.analysers.harm import seldom_harms
from pawl.agents.context import RECENT
from pawl.domain.objects import Json, Ref, dig
from pawl.domain.reports import Gap
from pawl.domain.signals import SignalKind
from pawl.evidence.changes import differences_between
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import ROUTING_KINDS, backends_of, health_of
from pawl.evidence.history import Version
from pawl.evidence.networking import serving_behind
from pawl.evidence.references import references_of
from pawl.evidence.runs import last_passed_at

_WHEN_IT_RUNS = (
    "concurrencyPolicy",
    "failedJobsHistoryLimit",
    "schedule",
    "startingDeadlineSeconds",
    "successfulJobsHistoryLimit",
    "suspend",
    "timeZone",
)


def unproven_runs(evidence: Evidence, after_a_repair: bool) -> list[Gap]:
    """A gap for each CronJob that has not passed since a change that could break it.

    That is an ordinary state for a nightly one. But a recent change may have come with the fault that was just
    repaired, so `after_a_repair` it keeps the incident from counting as resolved.
    """
    view, gaps = evidence.view, []
    for cronjob in view.all("CronJob"):
        if dig(cronjob, "spec", "suspend") or health_of(view, cronjob).is_degraded:
            continue
        if changed := list(_changed_since_its_last_run(evidence, cronjob)):
            is_recent = any(view.taken_at - version.written_at < RECENT for version in changed)
            why = f"{Ref.of(cronjob)} in {view.namespace} is unproven, since no run has passed after a change to"
            what = [str(version.ref) for version in changed]
            gaps.append(Gap(what=what, why=why, bars_health=after_a_repair and is_recent))
    return gaps


def lost_routes(evidence: Evidence) -> list[Gap]:
    """A gap for the known-good routes that were deleted lately, and left a working Service without one.

    Their requests now get a 404, which no log shows as a failure. Only an SLO or a check could tell if that matters.
    """
    view, history = evidence.view, evidence.history
    if any(each.kind in (SignalKind.SLO, SignalKind.CHECK) for each in evidence.metrics.readings.values()):
        return []

    def leaves_a_service_unreached(route: Json) -> bool:
        targets = {each.target for each in references_of(route, view) if each.target.group_kind == "Service"}
        return any(serving_behind(view, view.objects[ref]) for ref in targets & view.objects.keys() - backends.keys())

    routes = (versions[-1] for ref, versions in history.versions.items() if ref.group_kind in ROUTING_KINDS)
    deleted = [each.ref for each in routes if not each.obj and view.taken_at - each.seen_at < RECENT]
    backends = backends_of(view) if deleted else {}
    lost = [str(ref) for ref in deleted if (route := history.last_good(ref)) and leaves_a_service_unreached(route)]
    why = "a route was deleted while its Service still serves, and no SLO or check shows whether requests now fail"
    return [Gap(what=lost, why=why, bars_health=True)] if lost else []


def _changed_since_its_last_run(evidence: Evidence, cronjob: Json) -> Iterator[Version]:
    """The present versions of the CronJob, and of what only runs depend on, that differ from those it last ran with."""
    view, graph, passed_at = evidence.view, evidence.dependencies, last_passed_at(evidence.view, cronjob)
    edited = [each for each in evidence.history.versions.values() if each[1:] and each[-1].written_at > passed_at + 1]
    needed = graph.needed_by([Ref.of(cronjob)]) - graph.needed_by(map(Ref.of, view.workloads)) if edited else set()
    for first, *later in edited:
        present = later[-1]
        before = next((each for each in reversed(later) if each.written_at <= passed_at + 1), first).obj
        # A binding that is gone, or names another account, is no longer among what the CronJob needs.
        if before and needed & {present.ref, *(each.target for each in references_of(before, view) if each.reverse)}:
            changes = differences_between(before, present.obj) if present.obj else ()
            if not present.obj or any(_could_break_a_run(each) for change in changes for each in split(change)):
                yield present


def _could_break_a_run(difference: Difference) -> bool:
    is_about_when = difference.path[-1] in _WHEN_IT_RUNS
    return not ("metadata" in difference.path or is_about_when or seldom_harms(difference))
