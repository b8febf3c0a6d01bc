"""Which signals can show a plan's gain: those that it could cure, and could not silence without curing anything."""

from collections.abc import Iterator, Sequence

from pawl.domain.fields import apply
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, pod_spec_of
from pawl.domain.plans import Preview
from pawl.domain.risk import weakened_probes
from pawl.domain.signals import Kind, Reading
from pawl.sensing.capacity import Expectations, key_of
from pawl.sensing.evidence import Evidence
from pawl.sensing.pods import is_serving
from pawl.sensing.reach import Reach
from pawl.sensing.telemetry import Metrics
from pawl.sensing.view import View
from pawl.sensing.workloads import clean_template, recovers_by_itself, revisions_of


def curable(
    evidence: Evidence,
    metrics: Metrics,
    preview: Preview,
    reach: Reach,
    needed: Expectations,
    readings: Sequence[Reading],
    shrunk: set[Ref],
) -> set[str]:
    """The keys of the signals that may show a plan's gain.

    Those are the signals that the plan could cure, and could not silence without curing anything.
    """
    view = evidence.view
    recovering = {Ref.of(w) for w in view.workloads if reach.covers(Ref.of(w)) and recovers_by_itself(view, w)}
    unprobed = set(_with_weaker_probes(view, preview))
    capacity = {key_of("capacity", ref) for ref, _ in needed.replicas} | {
        key_of("endpoints", ref) for ref in needed.endpoints
    }
    # A rule's plan only restores values that have run before. Any other plan may change what is sent or counted.
    by_rule = bool(preview.plan.causes) and not preview.plan.by_model
    edits_a_client = not by_rule and any(_is_client(evidence, ref) for ref in metrics.meters & {*reach.changed})

    def is_blind_to_traffic(reading: Reading) -> bool:
        """Whether it is a bare count of errors, which also falls when the requests stop."""
        return any(gauge.gives(reading.key) and not gauge.traffic for gauge in metrics.gauges)

    def can_show_a_gain(reading: Reading) -> bool:
        if reading.kind is Kind.CHECK:
            return True
        if reading.subject in shrunk:
            return False  # The symptom would vanish along with the removed pods.
        if reading.kind is Kind.CAPACITY:
            return reading.key in capacity and reading.subject not in unprobed | recovering
        if reading.counts_requests:
            if edits_a_client or (not by_rule and is_blind_to_traffic(reading)):
                return False
        elif reading.subject in unprobed or (unprobed and reading.subject is None):
            return False  # The signal may only mirror the weakened probe.
        if reading.subject is None:
            return reading.kind is Kind.SLO or reading.counts_requests
        return reach.covers(reading.subject)

    return {reading.key for reading in readings if can_show_a_gain(reading)}


def _with_weaker_probes(view: View, preview: Preview) -> Iterator[Ref]:
    """The workloads that could turn ready only because the plan weakens their probes, and their Services."""
    after: dict[Ref, Json] = {}
    for write in preview.writes:
        if write.target.kind in WORKLOAD_KINDS and write.target in view.objects:
            after[write.target] = apply(after.get(write.target, view.objects[write.target]), write.changes)
    for ref, changed in after.items():
        live = view.objects[ref]
        same_readiness = any(_readiness_probes(live)) and _readiness_probes(live) == _readiness_probes(changed)
        if weakened_probes(live, changed) and not same_readiness and not _is_being_served(view, live, changed):
            yield from (ref, *map(Ref.of, view.services_of(live)))


def _readiness_probes(workload: Json) -> list[Json | None]:
    return [container.get("readinessProbe") for container in pod_spec_of(workload)["containers"]]


def _is_being_served(view: View, live: Json, changed: Json) -> bool:
    """Whether pods with the new template already serve, as when a stuck rollout is rolled back."""
    template = clean_template(changed["spec"]["template"])
    pods = [pod for revision in revisions_of(view, live) if revision.template == template for pod in revision.pods]
    return any(is_serving(pod, view.taken_at) for pod in pods)


def _is_client(evidence: Evidence, ref: Ref) -> bool:
    """Whether the workload calls a Service and has none of its own, as a load generator does."""
    calls = any(used.kind == "Service" for used in evidence.dependencies.direct(ref))
    return ref.kind in WORKLOAD_KINDS and calls and not evidence.view.services_of(evidence.view.objects[ref])
