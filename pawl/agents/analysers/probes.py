"""A probe that fails although the program may be well: it asks in the wrong place, or too soon."""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy

from pawl.actions.k8s.probe_set import ProbeSet
from pawl.agents.case import Case, Repair
from pawl.agents.likeness import peers_of
from pawl.agents.mending import about, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, dig, pod_spec_of, running_containers
from pawl.domain.plans import Cause
from pawl.sensing.ailments import Ailment
from pawl.sensing.ports import PROBES

HANDLERS = ("httpGet", "tcpSocket", "grpc")
START_ALLOWANCE = 60
"""Seconds that a relaxed probe gives a program to start."""
_PROBE_FAILED = re.compile(r"(readiness|liveness|startup) probe(?: failed| errored)?", re.IGNORECASE)


def analyse_probes(case: Case) -> Iterator[Cause]:
    """Finds a probe that fails although the program may be healthy: it asks the wrong port or path, or too soon."""
    for workload in case.view.workloads:
        for container in running_containers(pod_spec_of(workload)):
            failures = [
                a for a in case.ailments(workload, "Unhealthy", "Killing") if a.container in ("", container["name"])
            ]
            for probe in PROBES:
                own = [a for a in failures if (m := _PROBE_FAILED.search(a.message)) and probe.startswith(m[1].lower())]
                if own and probe in container:
                    yield from _probe_cause(case, workload, container, probe, own)


def _probe_cause(case: Case, workload: Json, container: Json, probe: str, failures: list[Ailment]) -> Iterator[Cause]:
    ref, spec, which = Ref.of(workload), container[probe], probe.removesuffix("Probe")
    concern = about(*PROBES if which != "readiness" else (probe,), container=container["name"])
    changed = lately_changed(case, workload, concern)
    if not changed and case.is_on_an_ailing_node(workload):
        return
    handler = next((name for name in HANDLERS if name in spec), "")
    port, path, ports = dig(spec, handler, "port"), dig(spec, "httpGet", "path"), container.get("ports", [])
    kills = any(failure.reason == "Killing" for failure in failures)
    answers = any("statuscode:" in failure.message for failure in failures)
    if handler and ports and not answers and not any(port in (own["containerPort"], own.get("name")) for own in ports):
        what, confidence = f"asks port {port}, which its container does not declare", 0.75
        names = [(handler != "grpc" and own.get("name")) or own["containerPort"] for own in ports[:2]]
        options = [_with(spec, handler, port=name) for name in names]
    elif handler == "httpGet" and any(re.search(r"statuscode: 40[0-5]", failure.message) for failure in failures):
        what, confidence = f"asks for the path {path}, which the program does not serve", 0.8
        options = [_with(spec, "httpGet", path=other) for other in _other_paths(case, workload, container, probe)[:2]]
    elif kills and _allowance(spec) < START_ALLOWANCE / 2:
        what, confidence = f"kills the container after {_allowance(spec)} s, too soon for it to start", 0.7
        tries = -(-START_ALLOWANCE // spec.get("periodSeconds", 10))
        more_time = {"failureThreshold": tries} if which == "startup" else {"initialDelaySeconds": START_ALLOWANCE}
        options = [spec | more_time | {"timeoutSeconds": max(3, spec.get("timeoutSeconds", 1))}]
    elif changed and (kills or case.is_overdue(workload)):
        what, confidence, options = "fails since it was changed", 0.65, []
    else:
        return
    derived: list[Repair] = [
        (
            f"mend the {which} probe of {ref}",
            ProbeSet.model_validate({"container": container["name"], "probe": which, "spec": option}).on(ref),
        )
        for option in options
    ]
    yield template_cause(
        case,
        workload,
        f"the {which} probe of {ref} {what}",
        confidence + 0.15 * changed,
        failures[:2],
        concern,
        derived,
        next_step=f"find where {container['name']} answers health checks, and point its {which} probe there",
        is_a_guard=True,
    )


def _with(spec: Json, handler: str, **fields: object) -> Json:
    changed = deepcopy(spec)
    changed[handler] |= fields
    return changed


def _allowance(spec: Json) -> int:
    return int(spec.get("initialDelaySeconds", 0) + spec.get("periodSeconds", 10) * spec.get("failureThreshold", 3))


def _other_paths(case: Case, workload: Json, container: Json, probe: str) -> list[str]:
    """What the same program is asked elsewhere, then what this container's other probes ask."""
    peers = peers_of(case.view, workload, container)
    alike = Counter(dig(peer, probe, "httpGet", "path") for peer in peers if peer["image"] == container["image"])
    own = [dig(container, other, "httpGet", "path") for other in PROBES]
    paths = [*(path for path, _ in alike.most_common()), *own]
    return [path for path in dict.fromkeys(paths) if path not in (None, dig(container, probe, "httpGet", "path"))]
