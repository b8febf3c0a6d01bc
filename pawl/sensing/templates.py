"""A workload's earlier pod templates, and how the present one differs from each."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from kubernetes.utils import parse_quantity

from pawl.domain.fields import Change, apply, diff, read
from pawl.domain.objects import Json, Ref, annotations_of, command_of, containers_of, dig
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import formers_of
from pawl.sensing.pods import is_serving
from pawl.sensing.ports import probed_ports
from pawl.sensing.workloads import Revision, clean_template, revisions_of

SNAPSHOT, MANIFEST = "snapshot", "manifest"
_A_STAMP = re.compile(r"(^|/)(version|chart)$|^checksum/")
_A_REFERENCE = re.compile(r"\$\(([\w.-]{1,200})\)")
# Reloader, Helm charts and operators put a digest of the configuration in the template, so that a new one rolls out.
_DIGEST_VARIABLE = re.compile(r"^STAKATER_|^CHECKSUM_|(CONFIG(MAP|URATION)?|SETTINGS)_(HASH|CHECKSUM|SHA\d*)$")
_DIGEST_ANNOTATION = re.compile(r"checksum|(config|secret)[\w.-]*hash|last-reloaded-from", re.IGNORECASE)
# What the API server fills in. A manifest leaves these out, and that is no difference.
DEFAULTS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "readOnly", "stdin", "tty"), (False,)),
    **dict.fromkeys(("priorityClassName", "service", "subPath", "type", "value"), ("",)),
    **dict.fromkeys(("limits", "requests", "resources", "securityContext"), ({},)),
    "apiVersion": ("v1",),
    "divisor": ("0",),
    "initialDelaySeconds": (0,),
    "defaultMode": (420,),
    "dnsPolicy": ("ClusterFirst",),
    "failureThreshold": (3,),
    "imagePullPolicy": ("IfNotPresent", "Always"),
    "path": ("/",),
    "periodSeconds": (10,),
    "protocol": ("TCP",),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "successThreshold": (1,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
}


@dataclass(frozen=True)
class EarlierTemplate:
    """A pod template that the workload used to have, and the record that it comes from."""

    key: str
    """A revision's name, `snapshot` or `manifest`."""
    source: str
    template: Json
    serves: bool = False
    replaced_at: float = 0
    """When the next revision was made. 0 for a record that is no revision."""

    @property
    def healthy(self) -> bool:
        return self.serves or self.key == SNAPSHOT


def earlier_templates(evidence: Evidence, workload: Json) -> list[EarlierTemplate]:
    """A workload's earlier pod templates, most trusted first, without those that Pawl's own attempts made."""
    ref, now, present = Ref.of(workload), evidence.view.taken_at, clean_template(workload["spec"]["template"])
    history = revisions_of(evidence.view, workload)
    revisions = [revision for revision in history if revision.template != present]
    replaced_at = {earlier.name: later.created_at for later, earlier in pairwise(history)}

    def of(revision: Revision) -> EarlierTemplate:
        serves = any(is_serving(pod, now) for pod in revision.pods)
        source = f"revision {revision.number}" + (", which still serves" if serves else "")
        return EarlierTemplate(revision.name, source, revision.template, serves, replaced_at.get(revision.name, 0))

    found = [of(revision) for revision in revisions if not evidence.own_work.made(ref, revision.created_at)]
    found += [
        EarlierTemplate(SNAPSHOT if former.known_good else MANIFEST, former.source, template)
        for former in formers_of(workload, evidence.snapshot)
        if dig(template := dig(former.obj, "spec", "template"), "spec", "containers")
    ]
    return sorted(found, key=lambda earlier: not earlier.healthy)


def changes_between(earlier: Json, later: Json) -> list[Change]:
    """The diff of two pod templates, without annotations and configuration digests, which only restart the pods."""
    before, after = (_comparable(template) for template in (earlier, later))
    return [change for change in diff(before, after) if not _is_same_quantity(change) and not _is_a_digest(change)]


def digests_changed(earlier: Json, later: Json) -> list[str]:
    """The annotations and variables which say that a ConfigMap or Secret changed between two templates."""

    def digests(template: Json) -> Json:
        variables = [variable for each in containers_of(template["spec"]) for variable in each.get("env", [])]
        return {
            **{key: value for key, value in annotations_of(template).items() if _DIGEST_ANNOTATION.search(key)},
            **{each["name"]: each.get("value") for each in variables if _DIGEST_VARIABLE.search(each["name"])},
        }

    before = digests(earlier)
    return [name for name, value in digests(later).items() if before.get(name) != value]


def is_a_stamp(change: Change) -> bool:
    """Whether the change is to a label with which a release marks its pods, such as its version."""
    return change.path[-2] == "labels" and bool(_A_STAMP.search(change.path[-1]))


def restored(workload: Json, earlier: Json, fields: Collection[str]) -> Json:
    """The template with these fields exactly as they were, defaults included, so that it can equal a revision's."""
    changes, record = changes_between(earlier, workload["spec"]["template"]), {"spec": {"template": earlier}}
    # A variable has a value or a source, never both.
    variables = {c.path[:-1] for c in changes if c.field in fields and c.path[-1] in ("value", "valueFrom")}
    chosen = [change for change in changes if change.field in fields or change.path[:-1] in variables]
    inverses = [change.inverse().model_copy(update={"new": read(record, change.path)}) for change in chosen]
    template: Json = apply(workload, inverses)["spec"]["template"]
    return template


def differ_only_in_stamps(one: Json, other: Json) -> bool:
    """Whether two templates differ only in the labels and annotations that mark a release, such as Helm's."""

    def unstamped(template: Json) -> list[Json]:
        parts = (dig(template, "metadata", part, default={}) for part in ("labels", "annotations"))
        return [template["spec"], *({k: v for k, v in part.items() if not _A_STAMP.search(k)} for part in parts)]

    return one != other and unstamped(one) == unstamped(other)


def dangling_in(template: Json) -> set[str]:
    """The ports, volumes and variables that a template's containers refer to by name, and that it lacks."""
    volumes, found = {volume["name"] for volume in template["spec"].get("volumes", [])}, set()
    for container in containers_of(template["spec"]):
        ports = [port for port in probed_ports([{"spec": {"containers": [container]}}]) if isinstance(port, str)]
        texts = [*command_of(container), *(variable.get("value", "") for variable in container.get("env", []))]
        missing = {
            "port": {*ports} - {port.get("name") for port in container.get("ports", [])},
            "volume": {mount["name"] for mount in container.get("volumeMounts", [])} - volumes,
            "variable": {*_A_REFERENCE.findall(" ".join(texts))} - {each["name"] for each in container.get("env", [])},
        }
        found |= {f"the {kind} {name} of {container['name']}" for kind, names in missing.items() for name in names}
    return found


def _comparable(template: Json) -> Json:
    spec = {key: value for key, value in template["spec"].items() if key != "serviceAccount"}
    labels = dig(template, "metadata", "labels", default={})
    return {"spec": {"template": {"metadata": {"labels": labels}, "spec": _without_defaults(spec)}}}


def _without_defaults(node: Any, in_container: bool = False) -> Any:
    if isinstance(node, list):
        return [_without_defaults(item, in_container) for item in node]
    if not isinstance(node, dict):
        return node

    def is_default(key: str, value: Any) -> bool:
        # On an init container, this policy is what makes it a sidecar.
        return value in (None, [], *DEFAULTS.get(key, ())) and not (in_container and key == "restartPolicy")

    inner = {key: _without_defaults(value, in_container or key == "initContainers") for key, value in node.items()}
    return {key: value for key, value in inner.items() if not is_default(key, value)}


def _is_a_digest(change: Change) -> bool:
    in_a_variable = change.path[6:7] if change.path[5:6] == ("env",) else ()
    return any(_DIGEST_VARIABLE.search(part.removeprefix("[name=").removesuffix("]")) for part in in_a_variable)


def _is_same_quantity(change: Change) -> bool:
    """Whether a quantity is only written differently, such as `1` and `1000m`."""
    if change.path[-2] not in ("requests", "limits") or None in (change.old, change.new):
        return False
    try:
        return bool(parse_quantity(str(change.old)) == parse_quantity(str(change.new)))
    except ValueError:
        return False  # Anyone may edit a last-applied manifest.
