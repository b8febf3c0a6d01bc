"""The tools with which a model, or an external agent through MCP, reads the cluster. None can write to it.

A tool's fields are its arguments. Its docstring and their descriptions are sent to the model, so they are brief.
"""

import json
from abc import abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar

from pydantic import Field

from pawl.agents.llm import briefing
from pawl.agents.llm.request_limits import allowed_request
from pawl.agents.llm.schema import Arguments
from pawl.agents.llm.session import ModelSession
from pawl.config import valid_promql
from pawl.domain.conversation import EvidenceItem, EvidenceKind
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Json, Ref, controller_of, dig, name_of, selects
from pawl.evidence.changes import timeline
from pawl.evidence.checks import as_check, describe
from pawl.evidence.history import format_time
from pawl.evidence.logs import collapsed
from pawl.evidence.logs.sources import LINES
from pawl.evidence.pods import created_at, is_serving, statuses_of
from pawl.evidence.reference_fields import Resolution, as_seen_from, subject_for
from pawl.evidence.related_objects import MAX_LOADED_NODES, load_of
from pawl.tools.http import NoResponseError

MAX_CHARACTERS = 6_000
SEARCHED_LINES = 5_000
EVENTS = 12
RANGE_STEPS = 15
BODY_CHARACTERS = 500
Shown = tuple[EvidenceKind, str, list[str]]
"""What kind of evidence it is, a remark on where it came from, and its lines."""
Target = Annotated[str, Field(min_length=1, max_length=400, description="KIND/NAME")]
Minutes = Annotated[float, Field(ge=0, le=43_200)]


class Look(Arguments):
    name: ClassVar[str]

    namespace: str | None = None
    skip: int = Field(default=0, ge=0, description="Lines, to read on.")

    @abstractmethod
    def read(self, session: ModelSession) -> Shown: ...

    def exhibit(self, session: ModelSession) -> EvidenceItem:
        """The redacted answer. Raises ClusterError, RefusedError, TelemetryError or UsageError."""
        if self.namespace not in (None, "", session.namespace):
            session = ModelSession.for_reading(session.collector, str(self.namespace))
        nature, source, lines = self.read(session)
        title = " ".join([self.name, *map(str, self.model_dump(include={"target", "query", "path"}).values())])
        return session.redactor.exhibit(title, nature, lines, source, MAX_CHARACTERS, self.skip)


class Get(Look):
    """List a KIND, or show the spec of KIND/NAME. Secrets show key names only, and nodes their load."""

    name = "get"
    target: str = Field(min_length=1, max_length=400)

    def read(self, session: ModelSession) -> Shown:
        kube, (word, _, name) = session.collector.kube, self.target.partition("/")
        resource = kube.discovery.resource(word)
        if resource.kind == "Secret" and session.collector.config.secret_times is False:
            raise UsageError("this Pawl is set not to look at Secrets")
        if name and resource.kind != "Secret":
            obj = _object(session, self.target)
            is_declared = not controller_of(obj) and resource.kind not in ("Endpoints", "Event")
            spec = session.redactor.manifest({key: value for key, value in obj.items() if key != "status"})
            return EvidenceKind.RECORD if is_declared else EvidenceKind.STATE, "", [spec, *_loads(session, [obj])]
        rows, more = kube.discovery.table(resource, session.namespace, name)
        lines = ["  ".join(row) for row in rows]
        if resource.kind == "Secret":
            lines += [_keys(each) for each in kube.secret_outlines(session.namespace) if name in ("", name_of(each))]
        if resource.kind == "Node":
            lines += _loads(session, kube.list_all("Node"))
        return EvidenceKind.STATE, "there are more rows" if more else "", lines


class Describe(Look):
    """Show an object's pods, events and status."""

    name = "describe"
    target: Target

    def read(self, session: ModelSession) -> Shown:
        obj = _object(session, self.target)
        pods, discovery = _pods_of(session, obj), session.collector.kube.discovery
        # What goes wrong with a workload is mostly told of its pods.
        subjects = [obj, *(pod for pod in pods[:1] if pod is not obj)]
        events = sorted((event for each in subjects for event in discovery.events_of(each)), key=_when, reverse=True)
        told = [
            f"{_when(e)} {e.get('count', 1)}x {e['involvedObject']['kind']} {e.get('reason')}: {e.get('message')}"
            for e in events[:EVENTS]
        ]
        status = session.redactor.as_yaml({"status": obj.get("status")})
        return EvidenceKind.STATE, "", [*(_pod(session, pod) for pod in pods), *told, *_loads(session, [obj]), status]


class Logs(Look):
    """Show a pod's log, with repeats counted. Of a workload, Job or Service, it picks a pod that does not serve."""

    name = "logs"
    target: Target
    container: str | None = None
    previous: bool = False
    search: str | None = Field(default=None, max_length=400, description="Only lines with this text. a|b for either.")
    since: Minutes | None = Field(default=None, description="Minutes ago.")
    until: Minutes | None = Field(default=None, description="Minutes ago.")

    def read(self, session: ModelSession) -> Shown:
        pod = next(iter(_pods_of(session, _object(session, self.target))), None)
        if pod is None:
            raise UsageError(f"{self.target} has no pod")
        stuck = [status["name"] for status in statuses_of(pod) if not status.get("ready")]
        container = self.container or next(iter(stuck), pod["spec"]["containers"][0]["name"])
        most = SEARCHED_LINES if self.search or self.since or self.until else LINES
        seconds = round(60 * self.since) if self.since else None
        log = session.collector.kube.logs(Ref.of(pod), container, most, self.previous, seconds)
        # It is redacted first, or a search could confirm guesses at a credential.
        lines = session.redactor.scrub(log.text).split("\n")
        if self.until:
            end = f"{datetime.now(UTC) - timedelta(minutes=self.until):%Y-%m-%dT%H:%M:%S}"
            lines = [line for line in lines if line < end]  # Each begins with the kubelet's timestamp.
        if self.search:
            lines = [line for line in lines if any(word in line.lower() for word in self.search.lower().split("|"))]
        source = f"pod/{name_of(pod)}, container {container}" + ("" if log.is_whole else ", only its latest lines")
        return EvidenceKind.HEARSAY, source, collapsed("\n".join(lines))


class Promql(Look):
    """Evaluate PromQL now, or over the last `minutes`. $namespace is filled in."""

    name = "promql"
    query: str = Field(min_length=1)
    minutes: Minutes | None = None

    def read(self, session: ModelSession) -> Shown:
        if session.collector.telemetry is None:
            raise UsageError("no Prometheus is configured")
        try:
            query = valid_promql(self.query.replace("$namespace", session.namespace))
        except ValueError as error:
            raise UsageError(f"the query {error}") from error
        prometheus = session.collector.telemetry.prometheus
        if not self.minutes:
            rows = prometheus.result_of(query)
            return EvidenceKind.STATE, "", [_series(row) if isinstance(row, dict) else str(row) for row in rows]
        step, values = max(1, round(60 * self.minutes / (RANGE_STEPS - 1))), dict[str, list[str]]()
        for at, moment in enumerate(prometheus.query_range(query, datetime.now(UTC).timestamp(), step, RANGE_STEPS)):
            for series in moment:
                values.setdefault(json.dumps(series.labels), ["-"] * RANGE_STEPS)[at] = f"{series.value:.4g}"
        lines = [f"{labels} {' '.join(samples)}" for labels, samples in values.items()]
        return EvidenceKind.STATE, f"every {step} s, up to now", lines


class Changes(Look):
    """Show the history of KIND/NAME, or of `all`: who changed which fields when, with old and new values."""

    name = "changes"
    target: str = "all"

    def read(self, session: ModelSession) -> Shown:
        wanted = self.target.lower().rpartition("/")[2]
        edits = [edit for edit in timeline(session.context.evidence) if wanted in ("", "all", edit.target.name)]
        return EvidenceKind.RECORD, "newest first", list(briefing.changes(edits))


class Graph(Look):
    """Show what an object refers to or calls, which of those references are broken, and what depends on it."""

    name = "graph"
    target: Target

    def read(self, session: ModelSession) -> Shown:
        view, graph = session.context.view, session.context.evidence.dependencies
        ref = session.ref_to(self.target)
        ref = Ref.of(subject_for(view, view.objects[ref])) if ref in view.objects else ref
        references = graph.references_of(ref)
        lines = [
            *(f"broken: {each}" for each in references if each.is_broken),
            *(
                f"{each.field} -> {as_seen_from(view.namespace, each.target)}"
                for each in references
                if each.resolution is Resolution.RESOLVES
            ),
            f"it depends on: {', '.join(sorted(map(str, graph.needs(ref)))) or 'nothing known'}",
            f"it is needed by: {', '.join(sorted(map(str, graph.affected_by([ref]) - {ref}))) or 'nothing known'}",
        ]
        return EvidenceKind.STATE, "", list(dict.fromkeys(lines))


class Request(Look):
    """Send one GET to service/NAME. The path is /, or one that a probe, a route or the person names."""

    name = "request"
    target: str = Field(min_length=1, max_length=400)
    port: int | None = None
    path: str = Field(default="/", max_length=2_000)

    def read(self, session: ModelSession) -> Shown:
        check = as_check(allowed_request(session, self.target, self.port, self.path))
        try:
            answer = session.collector.checks.answer_to(check)
        except NoResponseError as error:
            return EvidenceKind.HEARSAY, "", [f"{describe(check)} got no answer: {error}"]
        # It is cut only after redaction, or half a credential could show.
        body = " ".join(session.redactor.scrub(answer.body.decode(errors="replace")).split())
        source = "only the start of the body" if len(body) > BODY_CHARACTERS else ""
        return EvidenceKind.HEARSAY, source, [f"{describe(check)} answered {answer.status}", body[:BODY_CHARACTERS]]


LOOKS: tuple[type[Look], ...] = (Get, Describe, Logs, Promql, Changes, Graph, Request)


def _object(session: ModelSession, target: str) -> Json:
    discovery, (word, _, name) = session.collector.kube.discovery, target.partition("/")
    if not name:
        raise UsageError("give the target as KIND/NAME")
    return discovery.object(discovery.resource(word), session.namespace, name)


def _pods_of(session: ModelSession, obj: Json) -> list[Json]:
    """The pods that an object selects or owns. Those that do not serve come first, and then the newest."""
    view, selector = session.context.view, dig(obj, "spec", "selector")
    if obj["kind"] == "Pod":
        return [obj]
    pods = view.pods_of(obj)
    if selector and isinstance(selector, dict):
        selector = selector if {"matchLabels", "matchExpressions"} & {*selector} else {"matchLabels": selector}
        listed = session.collector.kube.list_all("Pod", session.namespace)
        pods = [pod for pod in listed if selects(selector, pod["metadata"].get("labels", {}))]
    return sorted(pods, key=lambda pod: (is_serving(pod, view.taken_at), -created_at(pod)))


def _pod(session: ModelSession, pod: Json) -> str:
    statuses = statuses_of(pod)
    serves = "serves" if is_serving(pod, session.context.view.taken_at) else "does not serve"
    ends = [(s["name"], dig(s, "state", "terminated") or dig(s, "lastState", "terminated")) for s in statuses]
    facts = [
        f"pod/{name_of(pod)}: {dig(pod, 'status', 'phase')}, {serves}",
        f"{sum(status.get('restartCount', 0) for status in statuses)} restarts",
        f"on {pod['spec'].get('nodeName', 'no node')}",
        f"at {dig(pod, 'status', 'podIP') or 'no address'}",
        *(f"{name} last ended {end.get('reason')} ({end.get('exitCode')})" for name, end in ends if end),
    ]
    return ", ".join(facts)


def _loads(session: ModelSession, objects: list[Json]) -> list[str]:
    nodes = [obj for obj in objects if obj["kind"] == "Node"][:MAX_LOADED_NODES]
    try:
        return [f"{Ref.of(node)} has {load_of(session.collector.kube, node)}" for node in nodes]
    except ClusterError as error:
        return [f"the load of nodes cannot be read: {error}"]


def _keys(outline: Json) -> str:
    metadata = outline["metadata"]
    keys = ", ".join(metadata["knownKeys"]) or "unknown"
    return f"{name_of(outline)} was written at {format_time(metadata['lastWritten'])}, and has the keys {keys}"


def _when(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime"))


def _series(row: Json) -> str:
    samples = row.get("values") or [row.get("value") or row.get("histogram", [0, None])]
    return f"{json.dumps(row['metric'])} {' '.join(str(value) for _, value in samples)}"
