"""A model's tools. They show what `kubectl get`, `describe`, `logs` and PromQL would, and can change nothing."""

import json
from collections.abc import Callable

from pawl.agents.model import brief
from pawl.agents.model.answers import Look
from pawl.agents.model.sitting import Sitting
from pawl.config import valid_promql
from pawl.domain.errors import ClusterError, TelemetryError, UsageError
from pawl.domain.exhibits import Exhibit, Nature
from pawl.domain.objects import Json, Ref, controller_of, dig, name_of, selects
from pawl.sensing.logs import LINES, collapsed
from pawl.sensing.pods import is_serving, statuses_of
from pawl.sensing.timeline import timeline

ROOM = 6_000
Shown = tuple[Nature, str, list[str]]
"""What kind of evidence it is, where it came from, and its lines."""


def look_up(sitting: Sitting, look: Look) -> Exhibit:
    """Runs one tool call. A failure is shown as hearsay, since its message repeats the model's own words."""
    options = look.model_dump(exclude={"tool", "target"}, exclude_none=True)
    name = " ".join([look.tool, look.target, *(f"{key}={value}" for key, value in options.items() if value)])
    try:
        nature, source, lines = TOOLS[look.tool](sitting, look)
    except (ClusterError, TelemetryError, UsageError) as error:
        nature, source, lines = Nature.HEARSAY, "a look that failed", [str(error)]
    return sitting.clerk.exhibit(name, nature, source, lines, ROOM, look.skip or 0)


def _get(sitting: Sitting, look: Look) -> Shown:
    browser, (word, _, name) = sitting.senses.kube.browser, look.target.partition("/")
    resource = browser.resource(word)
    if resource.kind == "Secret" and sitting.senses.config.secret_times is False:
        raise UsageError("this Pawl is set not to look at Secrets")
    if name and resource.kind != "Secret":
        obj = _object(sitting, look)
        declared = {key: value for key, value in obj.items() if key != "status"}
        is_declared = not controller_of(obj) and resource.kind not in ("Endpoints", "Event")
        source = "the API server, without the status, which describe has"
        return Nature.RECORD if is_declared else Nature.STATE, source, [sitting.clerk.manifest(declared)]
    rows, more = browser.table(resource, _namespace(sitting, look), name)
    source = "the API server, which has more rows" if more else "the API server"
    return Nature.STATE, source, ["  ".join(row) for row in rows]


def _describe(sitting: Sitting, look: Look) -> Shown:
    obj = _object(sitting, look)
    events = sorted(sitting.senses.kube.browser.events_of(obj), key=_when, reverse=True)
    told = [f"event at {_when(e)}, {e.get('count', 1)}x {e.get('reason')}: {e.get('message')}" for e in events]
    pods = [f"pod/{name_of(pod)}: {_condition(sitting, pod)}" for pod in _pods_of(sitting, look, obj)]
    status = sitting.clerk.as_yaml({"status": obj.get("status")})
    return Nature.STATE, "its pods, events and status; get has its spec", [*pods, *told[:20], status]


def _logs(sitting: Sitting, look: Look) -> Shown:
    pods = _pods_of(sitting, look, _object(sitting, look))
    if not pods:
        raise UsageError(f"{look.target} has no pod")
    pod = min(pods, key=lambda each: is_serving(each, sitting.case.view.taken_at))
    stuck = [status["name"] for status in statuses_of(pod) if not status.get("ready")]
    container = look.container or next(iter(stuck), pod["spec"]["containers"][0]["name"])
    log = sitting.senses.kube.logs(Ref.of(pod), container, LINES, bool(look.previous))
    source = f"the last {LINES} lines of pod/{name_of(pod)}, container {container}, with repeats counted"
    return Nature.HEARSAY, source, collapsed(sitting.clerk.scrub(log))


def _promql(sitting: Sitting, look: Look) -> Shown:
    if sitting.senses.telemetry is None:
        raise UsageError("no Prometheus is configured")
    try:
        query = valid_promql(look.target.replace("$namespace", sitting.case.view.namespace))
    except ValueError as error:
        raise UsageError(f"the query {error}") from error
    rows = sitting.senses.telemetry.prometheus.result_of(query)
    return Nature.STATE, "Prometheus", [_series(row) if isinstance(row, dict) else str(row) for row in rows]


def _changes(sitting: Sitting, look: Look) -> Shown:
    wanted = look.target.lower().rpartition("/")[2]
    edits = [edit for edit in timeline(sitting.case.evidence) if wanted in ("", "all", edit.target.name)]
    return Nature.RECORD, "revisions, manifests and snapshots, newest first", list(brief.changes(edits))


TOOLS: dict[str, Callable[[Sitting, Look], Shown]] = {
    "get": _get,
    "describe": _describe,
    "logs": _logs,
    "promql": _promql,
    "changes": _changes,
}


def _namespace(sitting: Sitting, look: Look) -> str:
    return (look.namespace or "$namespace").replace("$namespace", sitting.case.view.namespace)


def _object(sitting: Sitting, look: Look) -> Json:
    browser, (word, _, name) = sitting.senses.kube.browser, look.target.partition("/")
    if not name:
        raise UsageError("give the target as KIND/NAME")
    return browser.object(browser.resource(word), _namespace(sitting, look), name)


def _pods_of(sitting: Sitting, look: Look, obj: Json) -> list[Json]:
    selector = dig(obj, "spec", "selector")
    if obj["kind"] == "Pod" or not (selector and isinstance(selector, dict)):
        return [obj] if obj["kind"] == "Pod" else []
    selector = selector if {"matchLabels", "matchExpressions"} & {*selector} else {"matchLabels": selector}
    pods = sitting.senses.kube.list_all("Pod", _namespace(sitting, look))
    return [pod for pod in pods if selects(selector, pod["metadata"].get("labels", {}))]


def _when(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime"))


def _condition(sitting: Sitting, pod: Json) -> str:
    restarts = sum(status.get("restartCount", 0) for status in statuses_of(pod))
    serves = "serves" if is_serving(pod, sitting.case.view.taken_at) else "does not serve"
    return f"{dig(pod, 'status', 'phase')}, {serves}, {restarts} restarts, on {pod['spec'].get('nodeName', 'no node')}"


def _series(row: Json) -> str:
    samples = row.get("values") or [row.get("value") or row.get("histogram", [0, None])]
    return f"{json.dumps(row['metric'])} {' '.join(str(value) for _, value in samples)}"
