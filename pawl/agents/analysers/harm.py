"""Judges how often an edit of some sort breaks what worked, given the way in which the object fails."""

import re
from collections.abc import Sequence
from enum import IntEnum

from kubernetes.utils import parse_quantity

from pawl.agents.analysers.differences import Difference, settings_in, texts_in
from pawl.agents.analysers.failing_path import PLACEMENT_FIELDS, Failure
from pawl.domain.diff import is_file
from pawl.domain.field_paths import holder_of
from pawl.domain.objects import WORKLOAD_KINDS, containers_of, dicts_in
from pawl.evidence.changes import REPLICAS
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.container_settings import variables_of
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.references import graph_objects, pod_spec_in

_ONLY_BEFORE_THE_START = PLACEMENT_FIELDS | {"imagePullPolicy", "imagePullSecrets"}
_BOOKKEEPING = re.compile(r"HistoryLimit$|^(progressDeadline|terminationGracePeriod|minReady)Seconds$")
_A_BOUND = re.compile(r"limit|max|timeout|deadline|threshold|size|capacity|quota|buffer|retries|ttl", re.IGNORECASE)
_LOG_LEVEL = re.compile(r"trace|debug|info|notice|warn(ing)?|error", re.IGNORECASE)
_QUANTITY = re.compile(r"[1-9]\d{0,17}(m|[kMGT]|[KMGT]i)?")
_NUMBER = re.compile(r"\d{1,18}")


class Harm(IntEnum):
    NEVER = 0
    SELDOM = 1
    OFTEN = 2


def harm_of(failure: Failure, difference: Difference) -> Harm:
    path = difference.path
    if _is_an_unused_label(failure, difference) or _does_not_fit_the_failure(failure, difference):
        return Harm.NEVER
    if "annotations" in path[:-1] and "metadata" in path:
        # They configure an Ingress's controller, and what is injected into a pod.
        if failure.obj["kind"] == "Ingress":
            return Harm.SELDOM if difference.is_an_addition else Harm.OFTEN
        return Harm.NEVER if path[0] == "metadata" else Harm.SELDOM
    if path[0] == "data" and not _is_read(failure, path[1]):
        return Harm.NEVER
    if _changes_only_comments(difference):
        return Harm.SELDOM if failure.names_the_file_of(difference) else Harm.NEVER  # Not every format allows them.
    is_mild = seldom_harms(difference) and not _overrides_a_variable(failure, difference)
    return Harm.SELDOM if is_mild or _is_in_a_healthy_container(failure, difference) else Harm.OFTEN


def seldom_harms(difference: Difference) -> bool:
    """Whether it is a setting that the program has done without, a bound raised less than tenfold, or a log level."""
    path, words = difference.path, difference.changed_words
    if difference.is_an_addition:
        return path[0] == "data" or "env" in path[-2:]
    is_a_level = len(words) == 2 and all(map(_LOG_LEVEL.fullmatch, words))
    return is_a_level or 1 < raised_by(difference) < 10


def loses_intent(edits: Sequence[Difference]) -> bool:
    """Whether the revert removes a new probe or constraint, or several arguments of which one may be at fault."""
    only_add_guards = all(e.is_an_addition and (_is_in_a_probe(e) or PLACEMENT_FIELDS & {*e.path}) for e in edits)
    arguments = [each for each in edits if "command" in each.path or "args" in each.path]
    return only_add_guards or len(arguments) > 1


def raised_by(difference: Difference) -> float:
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


def _does_not_fit_the_failure(failure: Failure, difference: Difference) -> bool:
    """Whether the way in which the object's own pods fail clears the edit."""
    path, at_fault = difference.path, failure.fields_at_fault
    if path[-3:-1] == ("resources", "limits") and raised_by(difference) > 1:
        return "resources" not in (at_fault or ())  # It can only keep a pod from being admitted or scheduled.
    if path == REPLICAS and 0 < (difference.new or 0) < (difference.old or 0) and failure.warnings:
        return True  # Scaling down does not break the pods that remain.
    if at_fault is not None:
        return at_fault.isdisjoint(difference.field_names)
    if not pod_spec_in(failure.obj)[1]:
        return False
    # Its pods start, so it does not matter how they are placed and kept, or that a probe is more patient.
    is_of_placement = bool(failure.pods) and not _ONLY_BEFORE_THE_START.isdisjoint(path)
    is_more_patient = _is_in_a_probe(difference) and raised_by(difference) > 1
    return is_of_placement or is_more_patient or bool(_BOOKKEEPING.search(path[-1]))


def _is_in_a_probe(difference: Difference) -> bool:
    return any(part.endswith("Probe") for part in difference.path)


def _is_an_unused_label(failure: Failure, difference: Difference) -> bool:
    """Whether it is the object's own label, or a pod's that nothing selects and the downward API does not expose."""
    path, name = difference.path, difference.path[-1]
    if "labels" not in path[:-1] or "metadata" not in path:
        return False
    is_used = name in _selected_labels(failure.context.view) or f"['{name}']" in str(pod_spec_in(failure.obj)[1])
    return path[0] == "metadata" or not is_used


@once_for_the_view
def _selected_labels(view: ClusterState) -> set[str]:
    found: set[str] = set()
    for node in (node for obj in graph_objects(view) for node in dicts_in(obj.get("spec"))):
        selectors = (node.get("selector"), node.get("matchLabels"))
        found.update(key for each in selectors if isinstance(each, dict) for key in each)
        found.update(texts_in(node.get("matchExpressions")))
    return found


def _is_read(failure: Failure, key: str) -> bool:
    """Whether a workload reads this key of the ConfigMap. Any other kind of user may read all of them."""
    graph = failure.context.evidence.dependencies
    has_other_users = any(user.group_kind not in WORKLOAD_KINDS for user in graph.callers_of(failure.ref))
    return has_other_users or any(each.reads(key) for each in graph.consumers_of(failure.ref.name))


def _changes_only_comments(difference: Difference) -> bool:
    if difference.positions is not None or not is_file(difference.old):
        return False
    return [*settings_in(difference.old).values()] == [*settings_in(str(difference.new)).values()]


def _overrides_a_variable(failure: Failure, difference: Difference) -> bool:
    """Whether it adds a variable that takes the place of another value of the same name."""
    if not difference.is_an_addition:
        return False
    view, ref, name = failure.context.view, failure.ref, holder_of(difference.path)
    readers = failure.context.evidence.dependencies.callers_of(ref) if ref.kind == "ConfigMap" else [ref]
    for reader in filter(None, map(view.objects.get, readers)):
        for container in containers_of(pod_spec_in(reader)[1]):
            definitions = [each for each in variables_of(view, reader, container) if each.name == name]
            if len({each.value for each in definitions}) > 1 and definitions[-1].holder == ref:
                return True
    return False


def _is_in_a_healthy_container(failure: Failure, difference: Difference) -> bool:
    """Whether it is a change to one container, while only others fail. Removing what they share may break those."""
    failing = {f"[name={each.container}]" for each in failure.warnings if each.container}
    path = difference.path
    changed = [path[at + 1] for at, part in enumerate(path[:-1]) if part in ("containers", "initContainers")]
    return bool(failing and changed) and difference.new is not None and changed[0] not in failing
