"""Reads the API server's refusals of pods. A policy belongs to an administrator, so a repair never changes it."""

from collections.abc import Iterator

from pawl.actions.k8s.pod_template import DropPrivileges
from pawl.agents.analysers.corrections import changing, containers_in
from pawl.agents.analysers.statement import Statement
from pawl.agents.candidates import Candidate, Repair
from pawl.domain.diff import Change, read
from pawl.domain.objects import WORKLOAD_KINDS, Ref
from pawl.evidence.related_objects import WEBHOOK_KINDS

RESTRICTED = {
    "allowPrivilegeEscalation != false": ("allowPrivilegeEscalation", False),
    "unrestricted capabilities": ("capabilities", {"drop": ["ALL"]}),
    "runAsNonRoot != true": ("runAsNonRoot", True),
    "seccompProfile": ("seccompProfile", {"type": "RuntimeDefault"}),
}
"""The checks of the Pod Security level `restricted`, and what each asks of a container's security context."""


def quota(said: Statement) -> Iterator[Candidate]:
    ref = Ref(kind="ResourceQuota", namespace=said.ref.namespace, name=said.found[1])
    step = f"ask the administrator who set {ref} to raise it, or decide what should give way"
    yield said.blames(f"the quota {ref.name} is exceeded, and refuses the pods of {said.ref}", (), step, ref)


def webhook(said: Statement) -> Iterator[Candidate]:
    name, is_down = said.found[2], said.found[1] == "failed calling"
    does = "cannot be reached, which blocks" if is_down else "denies"
    owners = [c for c in said.context.view.all(*WEBHOOK_KINDS) if name in [h["name"] for h in c.get("webhooks", [])]]
    step = f"the webhook is another system's: ask its owners to {'bring it back' if is_down else 'explain'}"
    summary = f"the admission webhook {name} {does} the pods of {said.ref}"
    yield said.blames(summary, step=step, ref=next(map(Ref.of, owners), None))


def pod_security(said: Statement) -> Iterator[Candidate]:
    ref, (level, faults) = said.ref, said.found.groups()
    summary = f"the pods of {ref} violate the Pod Security level {level}: {faults[:120]}"
    # If this very template has had pods, it is the policy that changed, and the privileges may well be needed.
    if said.context.has_run(said.obj):
        step = "if the policy was tightened, agree with its administrator whether it or the workload gives way"
        yield said.blames(summary, (), step, Ref(kind="Namespace", name=ref.namespace))
        return
    changes = [
        Change(path=at, old=read(said.obj, at), new=value)
        for path, _ in containers_in(said.obj)
        for words, (field, value) in RESTRICTED.items()
        if words in faults and read(said.obj, at := (*path, "securityContext", field)) != value
    ]
    repairs: list[Repair] = []
    if level == "restricted" and changes:
        repairs = changing(said.context, ref, changes, f"give {ref} the security context that the level asks for")
    elif ref.group_kind in WORKLOAD_KINDS:
        repairs = [(f"take the forbidden privileges from {ref}", DropPrivileges().on(ref))]
    yield said.blames(summary, repairs, f"give {ref} a security context that the level {level} allows")
