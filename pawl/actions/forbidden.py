"""The writes that nobody may approve.

Each rule compares the whole object before and after the write, so it does not matter how a change is spelled.
"""

import os
import re
from collections.abc import Iterator

from pawl.actions.k8s.jobs import RERUN_OF
from pawl.actions.write_context import WriteContext
from pawl.domain.diff import Change, full_diff, read
from pawl.domain.objects import Json, Ref, dig, labels_of
from pawl.domain.privileges import Right, pod_specs_in, privileges_of, rights_of, secrets_of, service_accounts_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import LAST_APPLIED
from pawl.evidence.managed_by import CLUSTER_LEASE, WRITER_LEASE

BINDINGS = ("RoleBinding", "ClusterRoleBinding")
KINDS = (
    (r"Secret", "holds credentials"),
    (r"ControllerRevision|Event|ReplicaSet", "is a record that a controller keeps"),
    (r"APIService|CertificateSigningRequest|CustomResourceDefinition", "extends the API, or the access to it"),
    (r"(Mutating|Validating)AdmissionPolicy(Binding)?|.*\.(kyverno\.io|gatekeeper\.sh)", "decides what is admitted"),
    (r".*\.(external-secrets\.io|secrets-store\.csi\.x-k8s\.io)|\w*Secret\..*", "produces Secrets"),
    (
        r"\w*(Rules?|Monitor(ing)?|Probe|Scrape(Config)?)\.(monitoring\..*|operator\.victoriametrics\.com)",
        "decides what is measured, so a change to it could end an alert and cure nothing",
    ),
    (
        r"(Application(Set)?|AppProject)(\.argoproj\.io)?|.*\.(toolkit\.fluxcd\.io|helm\.cattle\.io)",
        "can deploy anything, with its controller's rights",
    ),
)
"""Patterns for `Ref.group_kind`, each with the reason why Pawl never writes an object of that kind."""
CONTROLLERS_FIELDS = ("status", "metadata.finalizers", "metadata.ownerReferences")
WEBHOOK_SCOPE = ("failurePolicy", "timeoutSeconds")
"""What may change in a webhook. Any other field could send it other objects, or send them elsewhere."""
_POD_SECURITY = re.compile(r"pod-security\.kubernetes\.io/|(security\.)?openshift\.io/")
_RUNS_IN_THE_CONTROLLER = re.compile(r"snippets?$")


def why_forbidden(edit: WriteContext) -> Iterator[str]:
    for rule in (_of_the_target, _of_fields, _of_access, _of_volumes, _of_roles, _of_bindings):
        yield from rule(edit)


def role_bound_by(binding: Json) -> Ref:
    kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
    return Ref(kind=kind, namespace=Ref.of(binding).namespace if kind == "Role" else "", name=name)


def _of_the_target(edit: WriteContext) -> Iterator[str]:
    target = edit.write.target
    yield from (f"{target} {why}" for pattern, why in KINDS if re.fullmatch(pattern, target.group_kind))
    is_its_lock = target.kind == "Lease" and target.name in (WRITER_LEASE, CLUSTER_LEASE)
    if is_its_lock or _is_pawl(edit.view, edit.before) or _is_pawl(edit.view, edit.after):
        yield f"{target} is part of Pawl itself"
    if target.group_kind == "Namespace" and edit.write.verb == "create":
        yield f"an undo would delete {target}, with all that is in it by then"


def _of_fields(edit: WriteContext) -> Iterator[str]:
    target, creates = edit.write.target, edit.write.verb == "create"
    for change in full_diff({}, edit.write.body) if creates else edit.write.changes:
        is_recorded = any(read(record, change.path) == change.new for record in edit.records)
        if change.lies_within(CONTROLLERS_FIELDS):
            if not (creates and (is_recorded or not change.new or _is_owned_by_its_source(edit, change))):
                yield f"{change.field} belongs to the controllers of {target}"
        elif target.kind.endswith("WebhookConfiguration") and change.path[-1] not in WEBHOOK_SCOPE:
            yield f"{change.field} decides what {target} gets to see and to change"
        elif target.group_kind == "ClusterRole" and change.lies_within(["metadata.labels", "aggregationRule"]):
            yield f"{change.field} could aggregate {target} with other roles"
        elif change.lies_within(["metadata.labels", "metadata.annotations"]):
            yield from _of_metadata(edit, change, is_recorded)


def _of_metadata(edit: WriteContext, change: Change, is_recorded: bool) -> Iterator[str]:
    target, key, is_new = edit.write.target, change.path[-1], change.new is not None and not is_recorded
    if (key == LAST_APPLIED or key.startswith("pawl/")) and (is_new or edit.write.verb != "create"):
        if not (key == RERUN_OF and edit.source):
            yield f"{change.field} is a record that Pawl relies on"
    elif target.group_kind == "Namespace" and (_POD_SECURITY.match(key) or len(change.path) < 3):
        yield f"{change.field} sets the Pod Security level of {target}"
    elif target.group_kind == "ServiceAccount" and change.path[1] == "annotations" and is_new:
        yield f"{change.field} could give {target} an identity at a cloud provider, and no record holds it"
    elif _RUNS_IN_THE_CONTROLLER.search(key) and is_new:
        yield f"{change.field} is code for an ingress controller to run, and no record holds it"


def _is_owned_by_its_source(edit: WriteContext, change: Change) -> bool:
    owners = {owner.get("uid") for owner in edit.write.body["metadata"].get("ownerReferences", [])}
    return change.lies_within(["metadata.ownerReferences"]) and owners == {dig(edit.source, "metadata", "uid") or ""}


def _of_access(edit: WriteContext) -> Iterator[str]:
    target, before, after = edit.write.target, edit.before, edit.after
    who, known = "the pods" if pod_specs_in(after) else str(target), [before, *edit.records]
    for privilege in sorted(privileges_of(after) - privileges_of(before)):
        yield f"it gives {who} {privilege}"
    named = {name for each in known for name in secrets_of(each)}
    for words in sorted(words for name, words in secrets_of(after).items() if name not in named):
        yield f"it gives {who} {words}, which no record of {target} names"
    accounts = {name for each in known for name in service_accounts_of(each)}
    for account in sorted(service_accounts_of(after) - (accounts or {"default"})):
        yield f"it runs {who} as the service account {account}, which no record of {target} names"


def _of_volumes(edit: WriteContext) -> Iterator[str]:
    retention = ("spec", "persistentVolumeClaimRetentionPolicy")
    for path in (("spec", "persistentVolumeReclaimPolicy"), (*retention, "whenDeleted"), (*retention, "whenScaled")):
        if read(edit.after, path) in ("Delete", "Recycle") and read(edit.after, path) != read(edit.before, path):
            yield f"{'.'.join(path)} of {edit.write.target} would let Kubernetes delete a volume"


def _of_roles(edit: WriteContext) -> Iterator[str]:
    if edit.write.target.group_kind in ("Role", "ClusterRole"):
        gained = _not_granted_by(rights_of(edit.after), [edit.before])
        yield from _excessive_rights(edit.write.target, gained, unrecorded=_not_granted_by(gained, edit.records))


def _of_bindings(edit: WriteContext) -> Iterator[str]:
    target, after = edit.write.target, edit.after
    if target.group_kind not in BINDINGS or not (gained := _grants(after) - _grants(edit.before)):
        return
    ref = role_bound_by(after)
    if (role := edit.view.objects.get(ref)) is None:
        yield f"it binds {ref}, which does not exist or could not be read"
        return
    unrecorded = gained.difference(*map(_grants, edit.records))
    yield from _excessive_rights(ref, rights_of(role), unrecorded=rights_of(role) if unrecorded else set())
    for kind, namespace, name, _ in sorted(unrecorded):
        account = edit.view.objects.get(Ref(kind="ServiceAccount", namespace=namespace, name=name))
        if kind != "ServiceAccount" and name.startswith("system:"):
            yield f"it binds {ref} to the {kind.lower()} {name}"
        elif name == "pawl" or (account and _is_pawl(edit.view, account)):
            yield f"it binds {ref} to Pawl itself"


def _grants(binding: Json) -> set[tuple[str, str, str, str]]:
    """Each subject's kind, namespace and name, with the role that it gets."""
    role, own = "/".join(dig(binding, "roleRef", key, default="") for key in ("kind", "name")), binding.get("metadata")
    return {
        (each["kind"], each.get("namespace") or dig(own, "namespace", default=""), each["name"], role)
        for each in binding.get("subjects") or []
    }


def _not_granted_by(rights: set[Right], roles: list[Json]) -> set[Right]:
    held = {right for role in roles for right in rights_of(role)}
    return {right for right in rights - held if not any(other.covers(right) for other in held)}


def _excessive_rights(role: Ref, gained: set[Right], unrecorded: set[Right]) -> Iterator[str]:
    if admin := sorted(right for right in gained if right.is_admin):
        yield f"it grants wildcard or admin rights through {role}, such as `{admin[0]}`"
    elif wide := sorted(right for right in unrecorded if right.leads_to_more):
        yield f"it grants `{wide[0]}` through {role}, which leads to Secrets or to further rights, and no record does"
    elif deleting := sorted(right for right in unrecorded if right.deletes_data):
        yield f"it grants `{deleting[0]}` through {role}, which can delete volumes, and no record does"


def _is_pawl(view: ClusterState, obj: Json) -> bool:
    workload = view.workload_of(obj)
    own_pod = view.find("Pod", os.environ.get("HOSTNAME", "")) if "KUBERNETES_SERVICE_HOST" in os.environ else None
    if workload and own_pod and view.workload_of(own_pod) == workload:
        return True
    return "pawl" in (labels_of(obj).get(f"app.kubernetes.io/{label}") for label in ("name", "part-of"))
