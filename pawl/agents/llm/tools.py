"""A model's tools. They show what `kubectl get`, `describe`, `logs` and PromQL would, and can change nothing."""

import json
from collections.abc import Callable

from pawl.agents.llm import briefing
from pawl.agents.llm.schema import Look
from pawl.agents.llm.session import ModelSession
from pawl.config import valid_promql
from pawl.domain.conversation import EvidenceItem, EvidenceKind
from pawl.domain.errors import ClusterError, TelemetryError, UsageError
from pawl.domain.objects import Json, Ref, controller_of, dig, name_of, selects
from pawl.evidence.changes import timeline
from pawl.evidence.logs import collapsed
from pawl.evidence.logs.sources import LINES
from pawl.evidence.pods import is_serving, statuses_of

MAX_CHARACTERS = 6_000
Shown = tuple[EvidenceKind, str, list[str]]
"""What kind of evidence it is, where it came from, and its lines."""


def look_up(session: ModelSession, look: Look) -> EvidenceItem:
    """Runs one tool call. A failure is shown as hearsay, since its message repeats the model's own words."""
    options = look.model_dump(exclude={"tool", "target"}, exclude_none=True)
    name = " ".join([look.tool, look.target, *(f"{key}={value}" for key, value in options.items() if value)])
    try:
        nature, source, lines = TOOLS[look.tool](session, look)
    except (ClusterError, TelemetryError, UsageError) as error:
        nature, source, lines = EvidenceKind.HEARSAY, "a look that failed", [str(error)]
    return session.redactor.exhibit(name, nature, source, lines, MAX_CHARACTERS, look.skip or 0)


def _get(session: ModelSession, look: Look) -> Shown:
    discovery, (word, _, name) = session.collector.kube.discovery, look.target.partition("/")
    resource = discovery.resource(word)
    if resource.kind == "Secret" and session.collector.config.secret_times is False:
        raise UsageError("this Pawl is set not to look at Secrets")
    if name and resource.kind != "Secret":
        obj = _object(session, look)
        declared = {key: value for key, value in obj.items() if key != "status"}
        is_declared = not controller_of(obj) and resource.kind not in ("Endpoints", "Event")
        source = "the API server, without the status, which describe has"
        return EvidenceKind.RECORD if is_declared else EvidenceKind.STATE, source, [session.redactor.manifest(declared)]
    rows, more = discovery.table(resource, _namespace(session, look), name)
    source = "the API server, which has more rows" if more else "the API server"
    return EvidenceKind.STATE, source, ["  ".join(row) for row in rows]


def _describe(session: ModelSession, look: Look) -> Shown:
    obj = _object(session, look)
    events = sorted(session.collector.kube.discovery.events_of(obj), key=_when, reverse=True)
    told = [f"event at {_when(e)}, {e.get('count', 1)}x {e.get('reason')}: {e.get('message')}" for e in events]
    pods = [f"pod/{name_of(pod)}: {_condition(session, pod)}" for pod in _pods_of(session, look, obj)]
    status = session.redactor.as_yaml({"status": obj.get("status")})
    return EvidenceKind.STATE, "its pods, events and status; get has its spec", [*pods, *told[:20], status]


def _logs(session: ModelSession, look: Look) -> Shown:
    pods = _pods_of(session, look, _object(session, look))
    if not pods:
        raise UsageError(f"{look.target} has no pod")
    pod = min(pods, key=lambda each: is_serving(each, session.context.view.taken_at))
    stuck = [status["name"] for status in statuses_of(pod) if not status.get("ready")]
    container = look.container or next(iter(stuck), pod["spec"]["containers"][0]["name"])
    log = session.collector.kube.logs(Ref.of(pod), container, LINES, bool(look.previous)).text
    source = f"the last {LINES} lines of pod/{name_of(pod)}, container {container}, with repeats counted"
    return EvidenceKind.HEARSAY, source, collapsed(session.redactor.scrub(log))


def _promql(session: ModelSession, look: Look) -> Shown:
    if session.collector.telemetry is None:
        raise UsageError("no Prometheus is configured")
    try:
        query = valid_promql(look.target.replace("$namespace", session.context.view.namespace))
    except ValueError as error:
        raise UsageError(f"the query {error}") from error
    rows = session.collector.telemetry.prometheus.result_of(query)
    return EvidenceKind.STATE, "Prometheus", [_series(row) if isinstance(row, dict) else str(row) for row in rows]


def _changes(session: ModelSession, look: Look) -> Shown:
    wanted = look.target.lower().rpartition("/")[2]
    edits = [edit for edit in timeline(session.context.evidence) if wanted in ("", "all", edit.target.name)]
    return EvidenceKind.RECORD, "revisions, manifests and snapshots, newest first", list(briefing.changes(edits))


TOOLS: dict[str, Callable[[ModelSession, Look], Shown]] = {
    "get": _get,
    "describe": _describe,
    "logs": _logs,
    "promql": _promql,
    "changes": _changes,
}


def _namespace(session: ModelSession, look: Look) -> str:
    return (look.namespace or "$namespace").replace("$namespace", session.context.view.namespace)


def _object(session: ModelSession, look: Look) -> Json:
    discovery, (word, _, name) = session.collector.kube.discovery, look.target.partition("/")
    if not name:
        raise UsageError("give the target as KIND/NAME")
    return discovery.object(discovery.resource(word), _namespace(session, look), name)


def _pods_of(session: ModelSession, look: Look, obj: Json) -> list[Json]:
    selector = dig(obj, "spec", "selector")
    if obj["kind"] == "Pod" or not (selector and isinstance(selector, dict)):
        return [obj] if obj["kind"] == "Pod" else []
    selector = selector if {"matchLabels", "matchExpressions"} & {*selector} else {"matchLabels": selector}
    pods = session.collector.kube.list_all("Pod", _namespace(session, look))
    return [pod for pod in pods if selects(selector, pod["metadata"].get("labels", {}))]


def _when(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime"))


def _condition(session: ModelSession, pod: Json) -> str:
    restarts = sum(status.get("restartCount", 0) for status in statuses_of(pod))
    serves = "serves" if is_serving(pod, session.context.view.taken_at) else "does not serve"
    return f"{dig(pod, 'status', 'phase')}, {serves}, {restarts} restarts, on {pod['spec'].get('nodeName', 'no node')}"


def _series(row: Json) -> str:
    samples = row.get("values") or [row.get("value") or row.get("histogram", [0, None])]
    return f"{json.dumps(row['metric'])} {' '.join(str(value) for _, value in samples)}"
