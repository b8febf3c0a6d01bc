"""Weighs each edit of an object against what is known of the failure, so that the first revert is the narrowest."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from kubernetes.utils import parse_quantity

from pawl.agents.analysers.differences import Difference, settings_in, texts_in, without
from pawl.agents.analysers.matching import mentions, quotes
from pawl.agents.analysers.suspects import Suspect
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import is_file
from pawl.domain.field_paths import holder_of
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, command_of, containers_of, dicts_in, group_kind_of
from pawl.evidence.changes import REPLICAS
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.container_settings import variables_of
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.networking import mismatched_ports
from pawl.evidence.pod_warnings import CRASH, REFUSED, UNSCHEDULABLE, PodWarning
from pawl.evidence.pods import IMAGE_REASONS, problem_of
from pawl.evidence.reference_fields import Reference
from pawl.evidence.references import graph_objects, pod_spec_in, references_of
from pawl.evidence.workloads import pods_blocking_rollout

_PLACEMENT = {"nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName"}
_ADMITTED = {"resources", "volumes", "hostPort", "priorityClassName", "runtimeClassName", "replicas", "labels"}
_PRIVILEGES = {"securityContext", "serviceAccountName", "hostNetwork", "hostPID", "hostIPC"}
BEFORE_THE_START = {
    REFUSED: _ADMITTED | _PRIVILEGES,
    UNSCHEDULABLE: _ADMITTED | _PLACEMENT,
    "FailedAttachVolume": {"volumes", "volumeMounts"},
    # A pod's token and Secrets are mounted in memory, which its limit bounds.
    "FailedMount": {"volumes", "volumeMounts", "memory"},
    **{reason: {"image", "imagePullPolicy", "imagePullSecrets", "serviceAccountName"} for reason in IMAGE_REASONS},
    "CreateContainerConfigError": {"envFrom", "valueFrom", "securityContext", "volumeMounts"},
}
"""For each reason why a pod cannot start, the only fields of its owner that can be at fault."""
AFTER_THE_START = {
    "OOMKilled": "memory",
    "readiness probe": "readinessProbe",
    "liveness probe": "livenessProbe",
    "startup probe": "startupProbe",
}
"""What Kubernetes says of a running container, and the field that this points to. Any other may be at fault too."""
_ONLY_BEFORE_THE_START = _PLACEMENT | {"imagePullPolicy", "imagePullSecrets"}
_BOOKKEEPING = re.compile(r"HistoryLimit$|^(progressDeadline|terminationGracePeriod|minReady)Seconds$")
_A_BOUND = re.compile(r"limit|max|timeout|deadline|threshold|size|capacity|quota|buffer|retries|ttl", re.IGNORECASE)
_LOG_LEVEL = re.compile(r"trace|debug|info|notice|warn(ing)?|error", re.IGNORECASE)
_WORD, _NUMBER = re.compile(r"\w[\w.-]*\w"), re.compile(r"\d{1,18}")
_QUANTITY = re.compile(r"[1-9]\d{0,17}(m|[kMGT]|[KMGT]i)?")
_LINE_NUMBER = re.compile(r"(?:\bline:? |\.[a-z]{2,5}:)(\d{1,4})\b")


class Harm(IntEnum):
    """How often an edit of some sort breaks what worked before."""

    NEVER = 0
    SELDOM = 1
    OFTEN = 2


@dataclass(frozen=True)
class Group:
    """Edits since one record that no evidence tells apart."""

    suspects: list[Suspect]
    is_implicated: bool
    """A log, an event, a broken reference or the kind of failure points to them."""
    harm: Harm


@dataclass(frozen=True)
class Failure:
    """What is known of the failure at one edited object."""

    context: DiagnosisContext
    obj: Json
    failing: Collection[Ref]
    """What fails among the object and its users."""

    def groups(self, suspects: Sequence[Suspect]) -> list[Group]:
        """The edits that can have caused it, likeliest first."""
        classes: dict[tuple[bool, bool, Harm], list[Suspect]] = {}
        for suspect in suspects:
            harm = max(map(self._harm_of, suspect.differences))
            if harm is not Harm.NEVER:
                classes.setdefault((suspect.record.worked, self._implicates(suspect, harm), harm), []).append(suspect)
        groups = []
        for (_, is_implicated, harm), alike in sorted(classes.items(), key=lambda each: each[0], reverse=True):
            first = self._began_with(alike)
            for release in (first, [each for each in alike if each not in first]):
                for record in dict.fromkeys(each.record for each in release):
                    groups.append(Group([each for each in release if each.record is record], is_implicated, harm))
        return groups

    def mends_a_reference(self, suspect: Suspect) -> bool:
        """Whether the edit broke a reference that the object makes, or one that leads to it."""
        words = {word for each in suspect.differences for word in (*_words_changed(each), holder_of(each.path))}
        if any({each.wanted, each.target.name, *_WORD.findall(each.wanted)} & words for each in self._broken_elsewhere):
            return True
        return bool(self.broken and self.broken - broken_in(self.context, without(self.obj, suspect.differences)))

    def names_the_file_of(self, difference: Difference) -> bool:
        return difference.path[0] == "data" and any(quotes(line, difference.path[1]) for line in self.said)

    @property
    def has_crashes(self) -> bool:
        return any(self.context.pod_warnings(self.context.view.objects[ref], CRASH) for ref in self.failing)

    @property
    def is_out_of_memory(self) -> bool:
        """Any setting may have made a program grow, and its last words would not name it."""
        return any("OOMKilled" in each.message for each in self._warnings)

    @cached_property
    def broken(self) -> set[Reference | str]:
        return broken_in(self.context, self.obj)

    @cached_property
    def said(self) -> list[str]:
        """What Kubernetes says of all that fails here, and what those programs log."""
        objects = self.context.view.objects
        return [line for ref in sorted(self.failing, key=str) for line in self.context.said_about(objects[ref]) if line]

    def _began_with(self, suspects: list[Suspect]) -> list[Suspect]:
        """Those of the release with which the failure began: the first that did not serve, or the last before it."""
        evidence, periods = self.context.evidence, [each.period for each in suspects if each.period]
        onset = min(filter(None, (evidence.onset, evidence.logs.onset)), default=0)
        if any(each.record.serves for each in suspects):
            began = min((latest for _, latest in periods), default=0)
        else:
            began = max((earliest for earliest, _ in periods if earliest <= onset + 1), default=0)
        return [s for s in suspects if not (began and s.period) or s.period[0] - 1 <= began <= s.period[1] + 1]

    def _harm_of(self, difference: Difference) -> Harm:
        path, name = difference.path, difference.path[-1]
        if "labels" in path[:-1] and "metadata" in path:
            is_read = name in _selected_labels(self.context.view) or f"['{name}']" in str(pod_spec_in(self.obj)[1])
            if path[0] == "metadata" or not is_read:
                return Harm.NEVER
        if self._is_ruled_out(difference):
            return Harm.NEVER
        if "annotations" in path[:-1] and "metadata" in path:
            # They configure an Ingress's controller, and what is injected into a pod.
            if self.obj["kind"] == "Ingress":
                return Harm.SELDOM if difference.is_an_addition else Harm.OFTEN
            return Harm.NEVER if path[0] == "metadata" else Harm.SELDOM
        if path[0] == "data" and not self._is_read(path[1]):
            return Harm.NEVER
        if difference.positions is None and is_file(difference.old) and _has_the_same_settings(difference):
            # Not every format allows comments.
            return Harm.SELDOM if self.names_the_file_of(difference) else Harm.NEVER
        if pod_spec_in(self.obj)[1] and self._can_be_at_fault is None and not self._matters_once_started(difference):
            return Harm.NEVER
        is_mild = seldom_harms(difference) and not self._shadows(difference)
        return Harm.SELDOM if is_mild or self._is_elsewhere(difference) else Harm.OFTEN

    def _shadows(self, difference: Difference) -> bool:
        """Whether it adds a variable that takes the place of another value of the same name."""
        view, ref = self.context.view, Ref.of(self.obj)
        readers = self.context.evidence.dependencies.callers_of(ref) if ref.kind == "ConfigMap" else [ref]
        for reader in (view.objects[each] for each in readers if difference.is_an_addition and each in view.objects):
            for container in containers_of(pod_spec_in(reader)[1]):
                alike = [e for e in variables_of(view, reader, container) if e.name == holder_of(difference.path)]
                if len({each.value for each in alike}) > 1 and alike[-1].holder == ref:
                    return True
        return False

    def _is_ruled_out(self, difference: Difference) -> bool:
        """Whether the way in which the object's own pods fail clears the edit."""
        path, fields = difference.path, self._can_be_at_fault
        if path[-3:-1] == ("resources", "limits") and _raised_by(difference) > 1:
            return "resources" not in (fields or ())  # It can only keep a pod from being admitted or scheduled.
        is_a_scale_down = path == REPLICAS and 0 < (difference.new or 0) < (difference.old or 0)
        return bool(is_a_scale_down and self._warnings) or (fields is not None and not fields & _fields_in(difference))

    def _matters_once_started(self, difference: Difference) -> bool:
        """False for how pods are placed and kept, and for a more patient probe."""
        path = difference.path
        is_looser = any(part.endswith("Probe") for part in path) and _raised_by(difference) > 1
        is_of_placement = bool(_ONLY_BEFORE_THE_START & {*path}) and bool(self._pods)
        return not (is_looser or is_of_placement or _BOOKKEEPING.search(path[-1]))

    def _is_read(self, key: str) -> bool:
        ref, graph = Ref.of(self.obj), self.context.evidence.dependencies
        has_other_readers = any(user.group_kind not in WORKLOAD_KINDS for user in graph.callers_of(ref))
        return has_other_readers or any(each.reads(key) for each in graph.consumers_of(ref.name))

    def _is_elsewhere(self, difference: Difference) -> bool:
        """Whether it is a change to one container, while only others fail."""
        failing = {f"[name={each.container}]" for each in self._warnings if each.container}
        path = difference.path
        changed = [path[at + 1] for at, part in enumerate(path[:-1]) if part in ("containers", "initContainers")]
        return bool(failing and changed and difference.new is not None) and changed[0] not in failing

    def _implicates(self, suspect: Suspect, harm: Harm) -> bool:
        told = " ".join(each.message for each in self._warnings).lower()
        pointed_to = self._can_be_at_fault or {field for word, field in AFTER_THE_START.items() if word.lower() in told}
        if harm is Harm.OFTEN and any(pointed_to & _fields_in(each) for each in suspect.differences):
            return True
        if self.obj["kind"] == "Service":
            behind = self.context.view.workloads_behind
            if behind(self.obj) != behind(without(self.obj, suspect.differences)):
                return True
        return self.mends_a_reference(suspect) or any(_is_named(each, self.said) for each in suspect.differences)

    @cached_property
    def _pods(self) -> list[Json]:
        return pods_blocking_rollout(self.context.view, self.obj) if pod_spec_in(self.obj)[1] else []

    @cached_property
    def _warnings(self) -> list[PodWarning]:
        return warnings_about(self.context, self.obj) if pod_spec_in(self.obj)[1] else []

    @cached_property
    def _can_be_at_fault(self) -> set[str] | None:
        """The fields that can keep the object's own pods from starting as they do. None if they start."""
        events = (event for pod in self._pods for event in self.context.view.events_of(pod))
        if any(event.get("reason") == "TriggeredScaleUp" for event in events) and cannot_start(self._warnings):
            return set()  # A node is being added for them.
        reasons = cannot_start(self._warnings)
        return {field for reason in reasons for field in BEFORE_THE_START[reason]} if reasons else None

    @cached_property
    def _broken_elsewhere(self) -> list[Reference]:
        """The users' references that lead nowhere in this object, or whose value it holds."""
        ref, graph = Ref.of(self.obj), self.context.evidence.dependencies
        references = (each for user in graph.callers_of(ref) for each in graph.references_of(user))
        return [each for each in references if each.is_broken and ref in (each.target, each.stored_in)]


def warnings_about(context: DiagnosisContext, owner: Json) -> list[PodWarning]:
    problems = (problem_of(pod, context.view.taken_at) for pod in pods_blocking_rollout(context.view, owner))
    stuck = [PodWarning(each.pod, each.reason, each.message, each.container) for each in problems if each]
    return [*context.pod_warnings(owner), *stuck]


def cannot_start(warnings: Sequence[PodWarning]) -> set[str]:
    """Why these pods do not get as far as running their program. Empty if they do."""
    reasons = {each.reason for each in warnings}
    return set() if reasons & {CRASH, "CrashLoopBackOff", "Unhealthy"} else reasons & BEFORE_THE_START.keys()


def loses_intent(edits: Sequence[Difference]) -> bool:
    """Whether the revert removes a new probe or constraint, or several arguments of which one may be at fault."""
    guards = (e.is_an_addition and any(p in _PLACEMENT or p.endswith("Probe") for p in e.path) for e in edits)
    return all(guards) or sum(bool({"command", "args"} & {*each.path}) for each in edits) > 1


def broken_in(context: DiagnosisContext, obj: Json) -> set[Reference | str]:
    """What leads nowhere in a version of an object: references, a Service's target ports, and variables in commands."""
    view, spec = context.view, pod_spec_in(obj)[1]
    neighbours = {name: evidence.view for name, evidence in context.evidence.neighbours.items()}
    ports = mismatched_ports(view, obj) if group_kind_of(obj) == "Service" else []
    return {
        *(each for each in references_of(obj, view, neighbours) if each.is_broken),
        *(f"the target port {port['targetPort']}" for port in ports),
        *(f"the variable {name}" for each in containers_of(spec) for name in _undefined_variables(each)),
    }


def _undefined_variables(container: Json) -> set[str]:
    variables = container.get("env", [])
    texts = [*command_of(container), *(each.get("value", "") for each in variables)]
    return {*re.findall(r"\$\(([\w.-]{1,200})\)", " ".join(texts))} - {each["name"] for each in variables}


@once_for_the_view
def _selected_labels(view: ClusterState) -> set[str]:
    found: set[str] = set()
    for node in (node for obj in graph_objects(view) for node in dicts_in(obj.get("spec"))):
        selectors = (node.get("selector"), node.get("matchLabels"))
        found.update(key for each in selectors if isinstance(each, dict) for key in each)
        found.update(texts_in(node.get("matchExpressions")))
    return found


def _fields_in(difference: Difference) -> set[str]:
    return {*difference.path, *(key for node in dicts_in([difference.old, difference.new]) for key in node)}


def _has_the_same_settings(difference: Difference) -> bool:
    old, new = (list(settings_in(str(side)).values()) for side in (difference.old, difference.new))
    return old == new


def seldom_harms(difference: Difference) -> bool:
    """Whether it is a setting that the program has done without, a bound raised less than tenfold, or a log level."""
    path, words = difference.path, _words_changed(difference)
    if difference.is_an_addition:
        return path[0] == "data" or path[-2:-1] == ("env",) or path[-1] == "env"
    is_a_level = len(words) == 2 and all(map(_LOG_LEVEL.fullmatch, words))
    return is_a_level or 1 < _raised_by(difference) < 10


def _raised_by(difference: Difference) -> float:
    """The factor by which a limit, timeout or size has grown, if nothing else has changed. Otherwise 0."""
    old, new = (" ".join(texts_in(side))[:500] for side in (difference.old, difference.new))
    setting = " ".join([*difference.path[-2:], new] if difference.positions is None else [new])
    if not _A_BOUND.search(setting):
        return 0
    if _QUANTITY.fullmatch(old) and _QUANTITY.fullmatch(new) and "limits" in difference.path:
        return float(parse_quantity(new) / parse_quantity(old))  # The server writes 1024Mi as 1Gi.
    if _NUMBER.split(old) != _NUMBER.split(new):
        return 0
    pairs = [pair for pair in zip(_NUMBER.findall(old), _NUMBER.findall(new), strict=True) if pair[0] != pair[1]]
    return int(pairs[0][1]) / int(pairs[0][0]) if len(pairs) == 1 and int(pairs[0][0]) else 0


def _words_changed(difference: Difference) -> set[str]:
    sides = (difference.old, difference.new)
    old, new = ({word for text in texts_in(side) for word in _WORD.findall(text[:2000])} for side in sides)
    return old ^ new


def _names_of(difference: Difference) -> Iterator[str]:
    """What a program calls the setting: a variable's name, a key, or the first word of a line."""
    path = difference.path
    if difference.positions is not None:
        yield from (word for line in texts_in([difference.old, difference.new]) for word in _WORD.findall(line)[:1])
    elif path[0] == "data" or "env" in path[-3:-1]:
        yield holder_of(path)


def _is_named(difference: Difference, said: Sequence[str]) -> bool:
    """Whether a line names the setting, its line in the file, or a word that came or went."""
    names, words = list(_names_of(difference))[:20], [word for word in _words_changed(difference) if len(word) > 2][:50]
    if _raised_by(difference) > 1:  # A line about timeouts or limits is no evidence against a higher one.
        return any(mentions(line, n) and quotes(line, word) for line in said for n in names for word in words)
    if difference.is_an_addition:  # A plain word or number may stand in any line.
        names, words = ([each for each in group if not each.isalnum() or each.isupper()] for group in (names, words))
    numbers = {int(number) - 1 for line in said for number in _LINE_NUMBER.findall(line) if _is_of(line, difference)}
    lines = () if difference.positions is None else difference.positions or (difference.index,)
    return bool(numbers & {*lines}) or any(
        any(mentions(line, name) for name in names) or any(quotes(line, word) for word in words) for line in said
    )


def _is_of(line: str, difference: Difference) -> bool:
    """Whether a line number in this line can be one in the changed file. A stack trace names the program's own."""
    return difference.path[-1] in line or not re.search(r"/\w+\.\w", line)
