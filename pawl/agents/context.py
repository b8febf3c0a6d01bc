"""What an analyser is given: the evidence, the symptoms, and the questions that all analysers ask of them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pawl.agents.focus import passed_over
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, epoch_seconds, name_of
from pawl.domain.signals import Reading
from pawl.evidence.changes import TimelineEntry, object_changes
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import ROUTING_KINDS, health_of
from pawl.evidence.history import authors_of, edited_at
from pawl.evidence.loaded_config import loaded_between
from pawl.evidence.logs import LogPattern
from pawl.evidence.nodes import problems_by_node
from pawl.evidence.pod_warnings import CRASH, PodWarning, pod_warnings_of
from pawl.evidence.pods import condition_of, created_at, is_leaving, is_serving, problem_of
from pawl.evidence.references import pod_spec_in
from pawl.evidence.workloads import live_pods_of, pods_blocking_rollout, revisions_of, status_of

LEAD_TIME = 180
"""A change usually shows as a symptom within this many seconds, and now and then only within five times as many."""
COMMON_LOG_WORKLOADS = 3
"""A log pattern that this many workloads share says nothing about any one of them."""
CLOCK_SLACK = 30
INSTALL_SECONDS = 5
"""Objects that are written within this many seconds of each other came together."""
RECENT = 3600
SLOW_START = 10
SLOWNESS = re.compile(r"timed? ?out|deadline|\b(429|503|504)\b|overload|too many requests|queue|\bshed", re.IGNORECASE)
_ONLY_A_STATUS = re.compile(r"""(HTTP/[\d.]+"?|\bstatus\w*\W{1,3}|\b(GET|POST|PUT|PATCH|DELETE) \S+( \S+)?) ?5\d\d\b""")


@dataclass(frozen=True)
class DiagnosisContext:
    """One reading of a namespace and its symptoms, with the queries that analysers share."""

    evidence: Evidence
    symptoms: list[Reading]

    @property
    def view(self) -> ClusterState:
        return self.evidence.view

    def candidates(self, *kinds: str) -> list[Json]:
        """The objects of these kinds in which to seek a cause. Except in a very large namespace, that is all."""
        return [obj for obj in self.view.all(*kinds) if Ref.of(obj) not in self._passed_over]

    @cached_property
    def workloads(self) -> list[Json]:
        """The workloads in which to seek a cause."""
        return self.candidates(*WORKLOAD_KINDS)

    def could_explain(self, ref: Ref) -> bool:
        """Whether some symptom lies downstream of `ref`, as far as anyone can tell."""
        if any(symptom.subject is None or symptom.alert for symptom in self.symptoms):
            return True
        behind = self.evidence.dependencies.direct(ref) if ref.group_kind == "Service" else ()
        return not self._upstream.isdisjoint({ref, *behind})

    def is_timely(self, changed_at: float, lead_time: float = LEAD_TIME) -> bool:
        """Whether a change at that moment fits the start of the symptoms."""
        onset = self.evidence.onset
        if onset is None:
            return self.view.taken_at - changed_at < RECENT
        return onset - lead_time <= changed_at <= onset + CLOCK_SLACK

    def is_untimely(self, changed_at: float) -> bool:
        """Whether a change at that moment misses the start of the symptoms, even with five times the lead time."""
        return not self.is_timely(changed_at, 5 * LEAD_TIME)

    def came_after_onset(self, changed_at: float, workloads: Iterable[Json] = ()) -> bool:
        """Whether a change was made once the trouble had begun. It is then not the cause, and may be someone's fix.

        If pods of `workloads` fail, their own failure dates the trouble, which may be a later one. A change also counts
        as earlier if Pawl has since repaired something else and the symptoms remain.
        """
        onset, work = self._onset_for(workloads), self.evidence.own_work.transactions
        outlasted = any(each.stands and each.since > changed_at for each in work)
        return onset is not None and changed_at > onset + CLOCK_SLACK and not outlasted

    def fails_without_the_edit(self, workload: Json, configmap: Json) -> bool:
        """Whether the workload's pods started before the ConfigMap's last edit, and fail for another reason than that.

        Either they cannot have seen it, or they failed already. A program that reloads its files may have seen it.
        """
        edited, name, now = edited_at(configmap), name_of(configmap), self.view.taken_at
        pods = live_pods_of(self.view, workload)

        def is_unseen(reads_once: bool) -> bool:
            spans = [loaded_between(pod, name, now, reads_once) for pod in pods]
            return bool(spans) and all(span and span[1] < edited for span in spans)

        logged = self.own_errors(workload)
        was_logged = bool(logged) and all(each.first_at + CLOCK_SLACK < edited for each in logged)
        failed_already = was_logged or self.came_after_onset(edited, [workload])
        return self.is_failing(workload) and is_unseen(reads_once=failed_already)

    def changed_at(self, workload: Json) -> float:
        """When the workload's newest revision was created or its spec was last written, whichever is later."""
        revisions = [revision.created_at for revision in revisions_of(self.view, workload)[:1]]
        return max([*revisions, *(author.at for author in authors_of(workload))], default=0)

    def runs_pods(self, obj: Json) -> bool:
        return bool(pod_spec_in(obj)[1] or self.view.pods_of(obj))

    def pod_warnings(self, workload: Json, *reasons: str) -> list[PodWarning]:
        return [each for each in pod_warnings_of(self.view, workload) if each.reason in reasons or not reasons]

    def logged_by(self, workload: Json) -> list[str]:
        """The workload's logged failures, and the last log line of each of its containers that does not serve."""
        ref = Ref.of(workload)
        last = [line for (speaker, _), line in self.evidence.logs.last_lines.items() if speaker == ref]
        return [*(log_pattern.text for log_pattern in self.evidence.dependencies.errors_logged_by(ref)), *last]

    def said_about(self, obj: Json) -> list[str]:
        """What Kubernetes says of an object of any kind and of its pods, and what their programs log."""
        warnings = [warning.message for warning in self.pod_warnings(obj)]
        return [health_of(self.view, obj).reason, *warnings, *self.logged_by(obj), self.own_words(obj)]

    def own_words(self, obj: Json) -> str:
        """The most telling line of a program that has stopped, is not ready or logs failures. "" if it has none."""
        ref, logs = Ref.of(obj), self.evidence.logs
        crashed = next((warning.container for warning in self.pod_warnings(obj, CRASH)), "")
        said = logs.own_words(ref, crashed) if health_of(self.view, obj).is_degraded else None
        said = said or next(iter(self.complaints_of(ref)), None)
        return " ".join(said.text.split()) if said else ""

    def complaints_of(self, ref: Ref) -> list[LogPattern]:
        """The logged failures of an owner's pods that say more than that a request was answered with an error."""
        logged = self.evidence.dependencies.errors_logged_by(ref)
        return [each for each in logged if each in self._telling and not _ONLY_A_STATUS.search(each.text)]

    def servers_that_say_why(self, ref: Ref) -> set[Ref]:
        """For a caller that logs nothing but error statuses, what it depends on that logs a failure of its own."""
        graph = self.evidence.dependencies
        if not graph.errors_logged_by(ref) or self.complaints_of(ref):
            return set()
        return {each for each in graph.needs(ref) if {*self.complaints_of(each)} - self._about_services}

    def is_unready(self, workload: Json) -> bool:
        """Whether the workload's pods have problems, or it has had no serving pod for a while and requests fail."""
        status, now = status_of(self.view, workload), self.view.taken_at
        blocking = pods_blocking_rollout(self.view, workload)
        waiting = [pod for pod in blocking if not is_serving(pod, now) and not is_leaving(pod)]
        slow = any(now - epoch_seconds(pod["metadata"]["creationTimestamp"]) > SLOW_START for pod in waiting)
        down = bool(self.evidence.metric_symptoms) and not status.serving
        return bool(status.problems) or (down and (slow or bool(self.pod_warnings(workload, CRASH))))

    def is_on_a_bad_node(self, workload: Json) -> bool:
        """Whether a pod of it is on an unhealthy node. Slowness and failed probes then say nothing of its settings."""
        return any(pod["spec"].get("nodeName") in self.node_problems for pod in self.view.pods_of(workload))

    def is_failing(self, workload: Json) -> bool:
        """Whether the workload's pods fail, or failed requests originate in it."""
        return self.is_unready(workload) or bool(self.pod_warnings(workload, CRASH) or self.fails_by_itself(workload))

    def fails_by_itself(self, workload: Json) -> bool:
        """Whether failures originate in this workload, and not in a dependency.

        Either the logs say so, or it logs no failure and is the last in the chain of calls whose error rate has risen.
        """
        ref, dependencies = Ref.of(workload), self.evidence.dependencies
        risen = {rate.workload for rate in self.evidence.error_rates if rate.has_risen}
        is_last = ref in risen and not dependencies.needs(ref) & risen and not dependencies.errors_logged_by(ref)
        return is_last or bool(self.own_errors(workload))

    def has_run(self, workload: Json) -> bool:
        """Whether its present template has ever had a pod, as far as events and history tell."""
        view, history = self.view, self.evidence.history
        newest = [view.find("ReplicaSet", revision.name) for revision in revisions_of(view, workload)[:1]]
        events = [event for maker in (workload, *newest) if maker for event in view.events_of(maker)]
        created = any(event.get("reason") == "SuccessfulCreate" for event in events)
        changed_at = self.changed_at(workload)
        is_old = self.is_untimely(changed_at) and changed_at < (self.evidence.onset or view.taken_at)
        return created or bool(history.last_good(Ref.of(workload))) or is_old

    def only_measures(self, workload: Json) -> bool:
        """Whether the workload is only a client that counts the requests behind an SLO.

        Changing it could end the symptom and cure nothing.
        """
        is_client = Ref.of(workload) in self.evidence.metrics.meters and not self.view.services_of(workload)
        calls = any(ref.group_kind == "Service" for ref in self.evidence.dependencies.direct(Ref.of(workload)))
        return is_client and calls and not self.is_unready(workload) and not self.own_errors(workload)

    def own_errors(self, workload: Json) -> list[LogPattern]:
        """The logged failures that originate in this workload. Empty if it mostly passes on a dependency's failure."""
        dependencies = self.evidence.dependencies
        logged = dependencies.errors_logged_by(Ref.of(workload))
        passed_on = [log_pattern for log_pattern in logged if log_pattern in self._about_services]
        own = [log_pattern for log_pattern in logged if log_pattern in self._telling and log_pattern not in passed_on]
        if passed_on and 2 * sum(c.count for c in passed_on) >= max((c.count for c in own), default=0):
            return []
        callers = [c for s in self.view.services_of(workload) for c in dependencies.errors_logged_about(Ref.of(s))]
        return [*own, *callers]

    def server_behind(self, workload: Json, log_pattern: LogPattern) -> Ref:
        """The workload that a logged failure is about.

        That is the one that the line names, or else the only StatefulSet among those called, or else the caller.
        """
        dependencies = self.evidence.dependencies
        called = [ref for ref in dependencies.direct(Ref.of(workload)) if ref.group_kind == "Service"]
        named = [service for service in called if log_pattern in dependencies.errors_logged_about(service)]
        behind = {ref for service in named or called for ref in dependencies.direct(service)}
        behind &= self.view.objects.keys()
        likely = behind if named or len(behind) == 1 else {ref for ref in behind if ref.group_kind == "StatefulSet"}
        return likely.pop() if len(likely) == 1 else Ref.of(workload)

    @cached_property
    def recorded_changes(self) -> dict[Ref, list[TimelineEntry]]:
        """Each object's changes, oldest first."""
        found: dict[Ref, list[TimelineEntry]] = {}
        for entry in object_changes(self.evidence, self._passed_over):
            found.setdefault(entry.target, []).append(entry)
        return found

    @cached_property
    def node_problems(self) -> dict[str, list[str]]:
        return problems_by_node(self.view)

    def _onset_for(self, workloads: Iterable[Json]) -> float | None:
        pods = [pod for workload in workloads for pod in pods_blocking_rollout(self.view, workload)]
        failing = (pod for pod in pods if problem_of(pod, self.view.taken_at))
        turned = ((condition_of(pod, "Ready").get("lastTransitionTime"), pod) for pod in failing)
        return min((epoch_seconds(at) if at else created_at(pod) for at, pod in turned), default=self.evidence.onset)

    @cached_property
    def _passed_over(self) -> set[Ref]:
        return passed_over(self.evidence, self.symptoms)

    @cached_property
    def _upstream(self) -> set[Ref]:
        """The subjects of the symptoms, and all that they depend on.

        No reference leads from a client through an ingress controller to its routes, so failing requests include those.
        """
        routes = self.view.all(*ROUTING_KINDS) if any(symptom.counts_requests for symptom in self.symptoms) else []
        subjects = (symptom.subject for symptom in self.symptoms if symptom.subject)
        return self.evidence.dependencies.needed_by([*subjects, *map(Ref.of, routes)])

    @cached_property
    def _about_services(self) -> set[LogPattern]:
        return set(filter(self.evidence.dependencies.is_about_a_service, self.evidence.logs.log_patterns))

    @cached_property
    def _telling(self) -> set[LogPattern]:
        """The log patterns that single out a workload. One that many log, and that names no Service, does not."""
        log_patterns = self.evidence.logs.log_patterns
        spread = Counter(log_pattern.template for log_pattern in log_patterns)
        return {each for each in log_patterns if spread[each.template] < COMMON_LOG_WORKLOADS} | self._about_services


def has_data(workload: Json) -> bool:
    """Whether the workload is a StatefulSet or mounts a PersistentVolumeClaim."""
    volumes = pod_spec_in(workload)[1].get("volumes", [])
    return workload["kind"] == "StatefulSet" or any("persistentVolumeClaim" in volume for volume in volumes)
