"""Analyser of what Kubernetes says about pods: one table from each statement to what it is about."""

import re
from collections.abc import Callable, Iterator

from pawl.agents.analysers import admission, containers, scheduling
from pawl.agents.analysers.statement import Statement
from pawl.agents.candidates import Candidate
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import WORKLOAD_KINDS, Ref
from pawl.evidence.health import health_of
from pawl.evidence.pod_warnings import CRASH, REFUSED, UNSCHEDULABLE
from pawl.evidence.pods import IMAGE_REASONS
from pawl.evidence.references import pod_subjects

Reader = Callable[[Statement], Iterator[Candidate]]
ANY_REASON = ()


def about(field: str, meaning: str, next_step: str) -> Reader:
    """Reads a statement that points at a field of the pod spec, and implies no value for it."""
    return lambda said: iter([said.blames(f"{said.ref} {meaning}, so look at its {field}", step=next_step)])


TABLE: tuple[tuple[tuple[str, ...], str, Reader], ...] = (
    ((UNSCHEDULABLE,), r"", scheduling.unschedulable),
    ((UNSCHEDULABLE,), r"", scheduling.unbound_claim),
    ((REFUSED,), r"exceeded quota: ([a-z0-9.-]+)", admission.quota),
    ((REFUSED,), r'(failed calling|admission) webhook "([^"]+)"', admission.webhook),
    ((REFUSED,), r'violates PodSecurity "(\w+)[^"]*": (.*)', admission.pod_security),
    (
        (REFUSED,),
        r"failed quota|(maximum|minimum) (cpu|memory) usage per|limit to request ratio",
        about("resources", "is refused by a quota or limit range", "give it the requests and limits that are allowed"),
    ),
    (tuple(IMAGE_REASONS), r"", containers.image),
    (ANY_REASON, r"(?i)OOM-?Killed|memory limit too low|minimum memory|cannot allocate memory", containers.memory),
    (
        ANY_REASON,
        r"has runAsNonRoot and image (will run as root|has non-numeric user)",
        about("securityContext", "forbids root and names no other user", "set runAsUser to a user of its image"),
    ),
    (("Unhealthy", "Killing"), r"(?i)(readiness|liveness|startup) probe", containers.probe),
    ((CRASH, "Failed", "RunContainerError"), containers.NO_PROGRAM, containers.program),
    (
        ("FailedMount", "FailedAttachVolume"),
        r"hostPath type check failed|Multi-Attach|mount failed",
        about("volumes", "cannot mount a volume", "provide the volume on its node, or correct it"),
    ),
)
"""The reasons of a warning, the words of its message, and what reads it."""


def analyse_statements(context: DiagnosisContext) -> Iterator[Candidate]:
    for obj in pod_subjects(context.view):
        if Ref.of(obj).group_kind not in WORKLOAD_KINDS and not health_of(context.view, obj).is_degraded:
            continue
        found: list[Candidate] = []
        for warning in context.pod_warnings(obj):
            for reasons, pattern, reader in TABLE:
                if (warning.reason in reasons or not reasons) and (words := re.search(pattern, warning.message)):
                    found += reader(Statement(context, obj, warning, words))
        yield from {each.summary: each for each in reversed(found)}.values()
