"""Finds the changes that no symptom could yet show to be wrong, so that a report names them.

A change is unproven if what depends on it has not started or run since, if it took away an address whose requests
nothing measures, or if pods failed with it and were then only replaced.
"""

import json
from collections.abc import Collection, Iterator

from pawl.agents.analysers.differences import Difference, split
from pawl.agents.analysers.harm import seldom_harms
from pawl.agents.context import INSTALL_SECONDS, RECENT
from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.domain.plans import DryRun
from pawl.domain.reports import Gap
from pawl.domain.signals import SignalKind
from pawl.evidence.changes import differences_between
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import ROUTING_KINDS, health_of
from pawl.evidence.history import Version
from pawl.evidence.known_good import ADMISSION_KINDS, started_at
from pawl.evidence.networking import serving_behind
from pawl.evidence.pods import is_leaving, is_serving
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import references_of
from pawl.evidence.runs import has_a_run_under_way, last_passed_at
from pawl.evidence.versions import created_at
from pawl.evidence.workloads import pods_on_current_revision, status_of

_READ_AT_THE_START = ("ConfigMap", "Secret", "Role", "RoleBinding")
"""The kinds whose change a running program may never notice."""
_WHEN_IT_RUNS = (
    "concurrencyPolicy",
    "failedJobsHistoryLimit",
    "replicas",
    "schedule",
    "startingDeadlineSeconds",
    "successfulJobsHistoryLimit",
    "suspend",
    "timeZone",
)


def unproven_changes(evidence: Evidence) -> list[Gap]:
    """A gap for each CronJob, workload and address that a change may have broken with no symptom to show it."""
    finders = (_unproven_runs, _unproven_starts, _doomed_claims, _unmeasured_addresses)
    return [gap for find in finders for gap in find(evidence)]


def outlived_by_a_restart(evidence: Evidence, restarted: Collection[Ref]) -> list[Ref]:
    """The risky changes with which these workloads' pods failed. New pods may fail in the same way, given time."""
    found = []
    for ref in sorted(evidence.dependencies.needed_by(restarted) & evidence.history.versions.keys(), key=str):
        good, versions = evidence.history.last_good_version(ref), evidence.history.versions[ref]
        if good and (ref in restarted or ref.group_kind == "ConfigMap"):
            has_failed = any(each.failing_at for each in versions if each.number > good.number)
            found += [ref] if has_failed and _is_risky(evidence, good, versions[-1]) else []
    return found


def loaded_with_no_way_back(evidence: Evidence, change: DryRun) -> Iterator[str]:
    """Objects to replacing pods for good with ones that would be the first to load someone else's risky edit.

    If that edit is bad and the new pods become ready all the same, no undo can bring back the pods that worked.
    """
    view, repaired = evidence.view, {write.target for write in change.writes}
    for write in (each for each in change.writes if each.endangered):
        pods = [pod for name in write.endangered if (pod := view.find("Pod", name))]
        needed = evidence.dependencies.direct(write.target) & view.objects.keys()
        configmaps = {ref for ref in needed if ref.group_kind == "ConfigMap"} - repaired
        for ref in _changed_since(evidence, configmaps, max(map(started_at, pods), default=view.taken_at)):
            yield (
                f"the new pods of {write.target} would load an edit of {ref} that its serving pods have never run, "
                "and those pods could not be brought back"
            )


def _unproven_runs(evidence: Evidence) -> Iterator[Gap]:
    """That a CronJob has not passed since a change is an ordinary state for a nightly one.

    But a recent change may have come with a fault that was just repaired, and a run that has met it may be stuck.
    Without a record of healthy times a deletion leaves no trace, so then only a run that passed vouches for it.
    """
    view, graph = evidence.view, evidence.dependencies
    for cronjob in view.all("CronJob"):
        ref = Ref.of(cronjob)
        if dig(cronjob, "spec", "suspend") or health_of(view, cronjob).is_degraded:
            continue
        own_settings = {each for each in graph.direct(ref) if each.group_kind in _READ_AT_THE_START}
        needed = own_settings | graph.needed_by([ref]) - graph.needed_by(map(Ref.of, view.workloads))
        passed_at = last_passed_at(view, cronjob)
        if changed := _changed_since(evidence, needed, passed_at):
            latest = max(changed.values())
            is_recent = view.taken_at - latest < RECENT
            yield Gap(
                what=list(map(str, changed)),
                why=f"{ref} in {view.namespace} is unproven, since no run has passed after a change to",
                bars_health=is_recent and has_a_run_under_way(view, cronjob, latest),
                bars_resolved=is_recent,
            )
        elif not (passed_at or any(each.healthy_at for each in evidence.history.versions.get(ref, ()))):
            why = f"no run has ever passed, and Pawl has no earlier record to compare with, in {view.namespace}"
            yield Gap(what=[str(ref)], why=why, bars_resolved=True)


def _unproven_starts(evidence: Evidence) -> Iterator[Gap]:
    """The recent changes that a workload's pods will meet only when they are next replaced."""
    view, graph, long_ago = evidence.view, evidence.dependencies, evidence.view.taken_at - RECENT
    if not _edited_after(evidence, long_ago):
        return
    starts = []
    for workload in view.workloads:
        ref = Ref.of(workload)
        pods = [pod for pod in view.pods_of(workload) if is_serving(pod, view.taken_at)]
        if not pods or status_of(view, workload).rolling:
            continue
        starts.append(since := max(long_ago, *map(started_at, pods)))
        accounts = (each.target for each in graph.references_of(ref) if each.target.kind == "ServiceAccount")
        needed = {each for each in graph.direct(ref) if each.group_kind in _READ_AT_THE_START}
        needed |= graph.needed_by(accounts)
        needed |= set() if pods_on_current_revision(view, workload) else {ref}  # It is paused, or updated by hand.
        if changed := _changed_since(evidence, needed, since):
            why = f"{ref} in {view.namespace} is unproven, since no pod has started with a change to"
            yield Gap(what=list(map(str, changed)), why=why, bars_resolved=True)
    policies = set(map(Ref.of, view.all(*ADMISSION_KINDS)))
    if starts and (changed := _changed_since(evidence, policies, max(starts))):
        why = f"no pod in {view.namespace} has been admitted since a change to"
        yield Gap(what=list(map(str, changed)), why=why, bars_resolved=True)


def _doomed_claims(evidence: Evidence) -> Iterator[Gap]:
    """A deleted claim stays for as long as a pod uses it. That is no symptom, since a restart would lose its data."""
    view = evidence.view
    deleted = [claim for claim in view.all("PersistentVolumeClaim") if "deletionTimestamp" in claim["metadata"]]
    staying = (pod for pod in view.all("Pod") if deleted and not is_leaving(pod))
    in_use = {name for pod in staying for _, name in values_at(pod, "spec.volumes[].persistentVolumeClaim.claimName")}
    if doomed := [str(Ref.of(claim)) for claim in deleted if name_of(claim) in in_use]:
        why = "a claim that is in use has been deleted, and its data may go as soon as its pods end"
        yield Gap(what=doomed, why=why, bars_health=True)


def _edited_after(evidence: Evidence, moment: float) -> dict[Ref, float]:
    """When each object was last written or deleted, of those that were after the moment. Times are whole seconds."""
    written = {ref: versions[-1].written_at for ref, versions in evidence.history.versions.items()}
    for secret in evidence.view.all("Secret"):
        written[Ref.of(secret)] = (evidence.secret_times or {}).get(name_of(secret), 0)
    return {ref: at for ref, at in written.items() if at > moment + 1}


def _changed_since(evidence: Evidence, needed: set[Ref], moment: float) -> dict[Ref, float]:
    """The needed objects that may do harm which they did not do at that moment, each with the time of its change."""
    view, changed = evidence.view, {}
    for ref, at in _edited_after(evidence, moment).items():
        versions = evidence.history.versions.get(ref, ())
        earlier = [each for each in versions if each.written_at <= moment + 1] or versions[:-1][:1]
        if earlier and (before := earlier[-1].obj):
            # A binding that is gone, or names another account, is no longer among what is needed.
            governed = (each.target for each in references_of(before, view) if each.reverse)
            is_changed = not needed.isdisjoint({ref, *governed}) and _is_risky(evidence, earlier[-1], versions[-1])
        else:
            is_changed = ref in needed and ref in view.objects and _is_an_unknown_change(evidence, ref, at)
        if is_changed:
            changed[ref] = at
    return changed


def _is_an_unknown_change(evidence: Evidence, ref: Ref, at: float) -> bool:
    """Whether an object with no earlier version on record was edited lately, or is a new limit on pods."""
    is_new = at <= created_at(evidence.view.objects[ref]) + INSTALL_SECONDS
    return evidence.view.taken_at - at < RECENT and (not is_new or ref.group_kind in ADMISSION_KINDS)


def _is_risky(evidence: Evidence, before: Version, present: Version) -> bool:
    """Whether someone other than Pawl has deleted the object, or edited it in a way that often does harm."""
    if not (before.obj and present.obj):
        return present.obj is None
    changes = differences_between(before.obj, present.obj)
    by_others = (change for change in changes if not evidence.own_work.holds(present.ref, change))
    return any(_could_do_harm(each) for change in by_others for each in split(change))


def _could_do_harm(difference: Difference) -> bool:
    is_about_when = difference.path[0] == "spec" and difference.path[-1] in _WHEN_IT_RUNS
    return not ("metadata" in difference.path or is_about_when or seldom_harms(difference))


def _unmeasured_addresses(evidence: Evidence) -> Iterator[Gap]:
    """Requests to an address that is gone reach no pod, so no log here shows them. Only an SLO or a check could."""
    view = evidence.view
    if any(each.kind in (SignalKind.SLO, SignalKind.CHECK) for each in evidence.metrics.readings.values()):
        return
    if lost := [str(ref) for ref in _edited_after(evidence, view.taken_at - RECENT) if _lost_an_address(evidence, ref)]:
        why = "a host, path or port that worked is gone, and no SLO or check shows whether requests now fail"
        yield Gap(what=lost, why=why, bars_health=True)
    elif routes := [str(Ref.of(route)) for route in view.all(*ROUTING_KINDS)]:
        yield Gap(what=routes, why="no SLO or check measures the requests through")


def _lost_an_address(evidence: Evidence, ref: Ref) -> bool:
    """Whether a known-good route or Service had an address that none has now, though what it led to still serves.

    A Service counts only if nothing here calls its pods. Otherwise those callers show whether it is missed.
    """
    view, graph = evidence.view, evidence.dependencies
    if ref.group_kind not in (*ROUTING_KINDS, "Service") or not (good := evidence.history.last_good(ref)):
        return False
    if _addresses_of(good) <= {each for obj in view.all(ref.group_kind) for each in _addresses_of(obj)}:
        return False
    if ref.group_kind == "Service":
        fronts = [Ref.of(each) for workload in view.workloads_behind(good) for each in view.services_of(workload)]
        return bool(serving_behind(view, good)) and not any(map(graph.callers_of, [ref, *fronts]))
    backends = (view.objects.get(each.target) for each in references_of(good, view) if each.target.kind == "Service")
    return any(serving_behind(view, service) for service in backends if service)


def _addresses_of(obj: Json) -> set[str]:
    """What a request has to name, in order to be taken by this Service or route."""
    spec = obj.get("spec", {})
    if obj["kind"] == "Service":
        found = [[name_of(obj), port["port"], port.get("protocol")] for port in spec.get("ports", [])]
    elif obj["kind"] == "Ingress":
        found = [
            [spec.get("ingressClassName"), rule.get("host"), path.get("path"), path.get("pathType")]
            for rule in spec.get("rules", [])
            for path in dig(rule, "http", "paths", default=[])
        ]
        found += [[spec.get("ingressClassName")]] if spec.get("defaultBackend") else []
    else:
        found = [
            [parent, host, match]
            for parent in spec.get("parentRefs") or [None]
            for host in spec.get("hostnames") or [None]
            for rule in spec.get("rules", [])
            for match in rule.get("matches") or [None]
        ]
    return {json.dumps(each, sort_keys=True) for each in found}
