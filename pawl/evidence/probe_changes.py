"""Tells a corrected probe, which the program still has to pass, from one that a broken program could pass too."""

import re
from collections.abc import Iterator

from pawl.domain.objects import Json, containers_of, dicts_in, dig
from pawl.domain.privileges import pod_specs_in
from pawl.domain.risk import PROBE_DEFAULTS, PROBE_HANDLERS, loosening, paired_containers
from pawl.evidence.changes import records_of
from pawl.evidence.evidence import Evidence
from pawl.evidence.pod_warnings import pod_warnings_of

ONLY_WAITS = {"readiness": ["timeoutSeconds"], "startup": list(PROBE_DEFAULTS), "liveness": []}
"""The fields that give the program longer to answer, and make no pod ready until it has."""
_DEFAULTS = {"scheme": "HTTP", "path": "/", "service": ""}
_SAID_IT_IS_UNWELL = re.compile(r"statuscode: 5\d\d|NOT_SERVING")
_SAID_IT_IS_MISTAKEN = re.compile(r"statuscode: 40[0-5]")
_TIMED_OUT = re.compile(r"Client\.Timeout|deadline exceeded|timed out|did not complete within")


def asks_less(_: Evidence, live: Json, changed: Json) -> bool:
    """Whether a probe is removed, or passes without the answer that it needed before."""
    return any(
        loosening(kind, old, new and new | {field: old.get(field) for field in ONLY_WAITS[kind]})
        for kind, old, new, _ports in _deciding_probes(live, changed)
    )


def asks_something_else(evidence: Evidence, live: Json, changed: Json) -> bool:
    """Whether a probe gets a request that no record holds, and whose answer need not be the program's health.

    Pawl cannot tell what a command tests. And a probe that may have been right is not mended by another.
    """
    for kind, old, new, foreign_ports in _deciding_probes(live, changed):
        messages = (each.message for each in pod_warnings_of(evidence.view, live))
        failures = "\n".join(each for each in messages if each.startswith(f"{kind.title()} probe failed"))
        for handler in (name for name in PROBE_HANDLERS if name in new and new[name] != old.get(name)):
            request = new[handler]
            goes_elsewhere = request.get("host") or request.get("port") in foreign_ports
            was_right = _may_have_been_right(failures, old.get(handler), request)
            earlier = (dig(each, f"{kind}Probe", handler) for each in dicts_in(records_of(evidence, live)))
            is_recorded = any(_DEFAULTS | each == _DEFAULTS | request for each in earlier if each)
            if (handler == "exec" or goes_elsewhere or was_right) and not is_recorded:
                return True
    return False


def _may_have_been_right(failures: str, old: Json | None, new: Json) -> bool:
    """Whether the program said that it is unwell, or never answered what the new request no longer asks.

    A timeout may come from a wrong port or scheme, but it shows no path to be wrong.
    """
    asks_the_same = old and all((_DEFAULTS | old)[key] == (_DEFAULTS | new)[key] for key in ("path", "service"))
    is_unanswered = _TIMED_OUT.search(failures) and not _SAID_IT_IS_MISTAKEN.search(failures)
    return bool(_SAID_IT_IS_UNWELL.search(failures) or (is_unanswered and not asks_the_same))


def _deciding_probes(live: Json, changed: Json) -> Iterator[tuple[str, Json, Json, list[int]]]:
    """Each probe that decides whether a pod is ready: its kind, old and new spec, and the other containers' ports."""
    for specs in zip(pod_specs_in(live), pod_specs_in(changed), strict=False):
        has_readiness = any(each.get("readinessProbe") for each in specs[0]["containers"])
        for old, new in paired_containers(*({"spec": {"template": {"spec": spec}}} for spec in specs)):
            others = (each for each in containers_of(specs[1]) if each != new)
            ports = [port["containerPort"] for each in others for port in each.get("ports", [])]
            for kind in ["readiness"] if has_readiness else ONLY_WAITS:
                if probe := old.get(f"{kind}Probe"):
                    yield kind, probe, new.get(f"{kind}Probe") or {}, ports
