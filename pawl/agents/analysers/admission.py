"""Analyser of pods that the API server refuses to create."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.pod_template import HOST_NAMESPACES, DropPrivileges
from pawl.agents.analysers.changes import about, lately_changed, template_cause
from pawl.agents.context import DiagnosisContext, cause
from pawl.domain.objects import Json, Ref, epoch_seconds
from pawl.domain.plans import Cause
from pawl.evidence.pod_warnings import REFUSED, PodWarning
from pawl.evidence.related_objects import WEBHOOK_KINDS

_QUOTA = re.compile(r"(?:exceeded|failed) quota: ([a-z0-9.-]+)")
_WEBHOOK = re.compile(r'(failed calling|admission) webhook "([^"]+)"')
_POD_SECURITY = re.compile(r'violates PodSecurity "(\w+)[^"]*": (.{0,120})')
_BOUNDS = re.compile(r"(?:maximum|minimum) (?:cpu|memory) usage per|limit to request ratio")
_ACCOUNT = re.compile(r'serviceaccount "([^"]+)" not found')


def analyse_admission(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds pods that the API server refuses to create.

    The policy belongs to an administrator, so a repair only ever changes the workload.
    """
    for workload in context.workloads:
        for refusal in context.pod_warnings(workload, REFUSED)[:1]:
            for examine in (_quota, _webhook, _pod_security, _account):
                yield from examine(context, workload, refusal)


def _quota(context: DiagnosisContext, workload: Json, refusal: PodWarning) -> Iterator[Cause]:
    ref, quota = Ref.of(workload), _QUOTA.search(refusal.message)
    if not (quota or _BOUNDS.search(refusal.message)):
        return
    policy = f"the quota {quota[1]}" if quota else "the namespace's limit range"
    if lately_changed(context, workload, about("resources")):
        summary = f"the resources that {ref} asks for were changed, and {policy} refuses its pods"
        yield template_cause(context, workload, summary, 0.9, [refusal], about("resources"))
    else:
        yield cause(
            Ref(kind="ResourceQuota", namespace=ref.namespace, name=quota[1]) if quota else ref,
            f"{policy} {'is exceeded, and ' if quota else ''}refuses the pods of {ref}",
            0.93,
            [refusal],
            next_step=f"ask the administrator who set {policy} to raise it, or decide what should give way",
            explains=[ref],
        )


def _webhook(context: DiagnosisContext, workload: Json, refusal: PodWarning) -> Iterator[Cause]:
    if not (found := _WEBHOOK.search(refusal.message)):
        return
    ref, name, is_down = Ref.of(workload), found[2], found[1] == "failed calling"
    owners = [
        c for c in context.view.all(*WEBHOOK_KINDS) if any(hook["name"] == name for hook in c.get("webhooks", []))
    ]
    installed = max((epoch_seconds(owner["metadata"]["creationTimestamp"]) for owner in owners), default=0)
    if not is_down and context.changed_at(workload) > installed and lately_changed(context, workload, about("spec")):
        summary = f"{ref} was changed, and the admission webhook {name} denies its pods"
        yield template_cause(context, workload, summary, 0.8, [refusal], about("spec"))
        return
    yield cause(
        Ref.of(owners[0]) if owners else ref,
        f"the admission webhook {name} {'cannot be reached, which blocks' if is_down else 'denies'} the pods of {ref}",
        0.93,
        [refusal],
        next_step=f"the webhook is another system's: ask its owners to {'bring it back' if is_down else 'explain'}",
        explains=[ref],
    )


def _pod_security(context: DiagnosisContext, workload: Json, refusal: PodWarning) -> Iterator[Cause]:
    if not (found := _POD_SECURITY.search(refusal.message)):
        return
    ref, level = Ref.of(workload), found[1]
    concern = about("securityContext", "volumes", "volumeMounts", "hostPort", *HOST_NAMESPACES)
    summary = f"the pods of {ref} violate the Pod Security level {level}: {found[2]}"
    # If this very template has had pods, it is the policy that changed, and the privileges may well be needed.
    if not lately_changed(context, workload, concern) and context.has_run(workload):
        yield cause(
            Ref(kind="Namespace", name=ref.namespace),
            summary,
            0.9,
            [refusal],
            next_step="the policy was tightened: agree with its administrator whether it or the workload gives way",
            explains=[ref],
        )
        return
    derived = [(f"take the forbidden privileges from {ref}", DropPrivileges().on(ref))] if level == "baseline" else []
    next_step = f"give {ref} a security context that the level {level} allows"
    yield template_cause(context, workload, summary, 0.92, [refusal], concern, derived, next_step)


def _account(context: DiagnosisContext, workload: Json, refusal: PodWarning) -> Iterator[Cause]:
    if found := _ACCOUNT.search(refusal.message):
        ref = Ref.of(workload)
        summary = f"{ref} names the service account {found[1]}, which does not exist"
        next_step = f"create the service account {found[1]} again from its source"
        yield template_cause(context, workload, summary, 0.92, [refusal], about("serviceAccountName"), (), next_step)
