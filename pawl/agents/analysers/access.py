"""Analyser of pods that are turned away: by the API server's RBAC, or at a login."""

import re
from collections.abc import Iterator

from pawl.actions.forbidden import role_bound_by
from pawl.actions.k8s.missing_objects import Create
from pawl.actions.k8s.workloads import Restart
from pawl.agents.analysers.corrections import setting
from pawl.agents.analysers.matching import mistyped
from pawl.agents.analysers.reverts import with_reruns
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import INSTALL_SECONDS, DiagnosisContext, has_data
from pawl.domain.objects import Json, Ref
from pawl.domain.privileges import Right, rights_of, secrets_of
from pawl.evidence.history import format_time
from pawl.evidence.logs import AUTH_FAILURE, REJECTED_LOGIN, LogPattern
from pawl.evidence.pods import created_at
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import pod_spec_in, pod_subjects

RBAC = "rbac.authorization.k8s.io"
_FORBIDDEN = re.compile(
    r"(?:\W(?P<name>[\w.-]+)\\*\" is forbidden: User \W+)?system:serviceaccount:[^:]+:(?P<account>[\w.-]+)\W+"
    r" cannot (?P<verb>\w+) resource \W+(?P<resource>[\w/]+)(?:\W+ in API group \\*\"(?P<group>[\w.-]*))?"
)
_NO_RIGHT = re.compile(r"NOPERM|no permissions|permission denied for|not authori[sz]ed|command denied", re.IGNORECASE)


def analyse_access(context: DiagnosisContext) -> Iterator[Candidate]:
    for obj in pod_subjects(context.view):
        logged = context.evidence.dependencies.errors_logged_by(Ref.of(obj))
        if denied := next(filter(None, (_FORBIDDEN.search(each.text) for each in logged)), None):
            yield from _api_right(context, obj, denied)
        elif rejected := [each for each in logged if AUTH_FAILURE.search(each.text) or _NO_RIGHT.search(each.text)]:
            yield from _login(context, obj, rejected[0])


def _api_right(context: DiagnosisContext, obj: Json, denied: re.Match[str]) -> Iterator[Candidate]:
    ref, name = Ref.of(obj), denied["account"]
    right = Right(denied["verb"], denied["group"] or "", denied["resource"], denied["name"] or "")
    culprit, repairs = _missing_link(context, Ref.to("ServiceAccount", ref.namespace, name), right)
    # Anyone may make a program log a line, so it grants nothing to an account that the pods do not have.
    may_grant = pod_spec_in(obj)[1].get("serviceAccountName") == name != "default" and not right.leads_to_more
    repairs = [with_reruns(context, [ref], each) for each in repairs if may_grant]
    summary = f"the service account {name} of {ref} lacks the RBAC permission to {right.verb} {right.resource}"
    step = f"grant it if {name} should have it: see `kubectl -n {ref.namespace} describe role,rolebinding`"
    culprit, evidence = ref if culprit.name == "default" else culprit, [f"{ref} logged: {denied.string}"]
    yield Candidate(culprit, summary, Finding.STATEMENT, evidence, repairs, step, [ref], quoted=True)


def _missing_link(context: DiagnosisContext, account: Ref, right: Right) -> tuple[Ref, list[Repair]]:
    """Follows the account to its bindings and their roles. Without either, nothing shows that it was to have rights."""
    view, graph = context.view, context.evidence.dependencies
    bound = {Ref.of(each): role_bound_by(each) for each in view.all("RoleBinding")}
    subjects = [each for ref in bound for each in graph.references_of(ref) if each.path[0] == "subjects"]
    own = [bound[each.source] for each in subjects if each.target == account and bound[each.source].kind == "Role"]
    granting = [Ref.of(e) for e in view.all("Role", "ClusterRole") if any(has.covers(right) for has in rights_of(e))]
    subject = {"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}
    for each in (each for each in subjects if each.target != account and bound[each.source] in granting):
        if each.wanted == account.name or (each.is_broken and (not own or mistyped(each.wanted, [account.name]))):
            # Its namesake in another namespace may exist, and need the role too.
            kept = [e for e in view.objects[each.source]["subjects"] if not (each.is_broken and e == each.context)]
            text = f"have {each.source} name {account}"
            return each.source, setting(context, each.source, ("subjects",), [*kept, subject], text)
    unbound = [role for role in granting if role.namespace and role not in bound.values()]
    if len(unbound) == 1 and all(map(view.lacks, own)):
        [role], binding = unbound, Ref.to("RoleBinding", account.namespace, unbound[0].name)
        binding = binding.model_copy(update={"name": f"{account.name}-{role.name}"}) if binding in bound else binding
        manifest = {"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": role.name}, "subjects": [subject]}
        return next(iter(own), account), [(f"bind {role} to {account}", Create(manifest=manifest).on(binding))]
    return (own[0], _granting(context, own[0], right)) if own else (account, [])


def _granting(context: DiagnosisContext, role: Ref, right: Right) -> list[Repair]:
    """Mends a rule that lacks only the verb or mistypes one word, or else adds a rule for this one right."""
    parts = dict(zip(("verbs", "apiGroups", "resources", "resourceNames"), right, strict=True))
    text, rules = f"let {role} {right.verb} {right.resource}", values_at(context.view.objects.get(role), "rules[]")
    for path, rule in rules:
        lacking = [key for key, part in parts.items() if key in rule and not {part, "*"} & {*rule[key]}]
        if len(lacking) == 1 and ((typed := mistyped(parts[key := lacking[0]], rule[key])) or key == "verbs"):
            return setting(context, role, (*path, key), [*(e for e in rule[key] if e != typed), parts[key]], text)
    added = {key: [part] for key, part in parts.items() if part or key == "apiGroups"}
    if context.view.lacks(role):
        return [(text, Create(manifest={"rules": [added]}).on(role))]
    return setting(context, role, ("rules",), [*(rule for _, rule in rules), added], text)


def _login(context: DiagnosisContext, obj: Json, logged: LogPattern) -> Iterator[Candidate]:
    """Explains a rejected login by stale pods at either end, by a Secret that changed, or else by the server."""
    ref, server = Ref.of(obj), context.server_behind(obj, logged)
    if has_data(obj) and server == ref:
        return  # A database logs the logins that it rejects, and keeps its users inside. A restart changes nothing.
    parties = [obj, *(each for each in [context.view.objects[server]] if not has_data(each))]
    if _NO_RIGHT.search(logged.text):
        summary = f"{server} denies a permission to {ref}: its user's rights may have been revoked"
        yield Candidate(server, summary, Finding.STATEMENT, [logged], (), f"restore them inside {server}", [ref])
    elif stale := [each for party in parties for each in _stale_pods(context, party, logged)]:
        yield stale[0]
    elif REJECTED_LOGIN.search(logged.text):  # Anyone's wrong token may be logged, so that alone is no cause.
        yield _wrong_password(context, obj, server, logged)


def _stale_pods(context: DiagnosisContext, obj: Json, logged: LogPattern) -> Iterator[Candidate]:
    ref, started = Ref.of(obj), min(map(created_at, context.view.pods_of(obj)), default=context.view.taken_at)
    for secret, at in _written(context, obj).items():
        if at > started and ref.group_kind in Restart.kinds:
            summary = f"the pods of {ref} are stale, since {secret} was rotated after they started"
            evidence = [logged, f"{secret} was written at {format_time(at)}"]
            repairs = [(f"restart {ref}, so that it reads {secret} again", Restart().on(ref))]
            yield Candidate(ref, summary, Finding.STATEMENT, evidence, repairs, "", [logged.workload], at, quoted=True)


def _wrong_password(context: DiagnosisContext, obj: Json, server: Ref, logged: LogPattern) -> Candidate:
    ref = Ref.of(obj)
    for secret, at in _written(context, obj).items():
        if at > created_at(obj) + INSTALL_SECONDS and context.is_timely(at):
            summary = f"{secret} was changed, and {server} rejects the password that {ref} has read from it since"
            step = f"Pawl reads no Secret: compare the value in {secret} with what {server} expects"
            evidence = [logged, f"{secret} was written at {format_time(at)}"]
            return Candidate(secret, summary, Finding.STATEMENT, evidence, (), step, [ref], at, quoted=True)
    step = f"restore the user of {ref} inside {server}, or correct the password in its Secret"
    if context.evidence.secret_times is None:
        step += ". If that was rotated, restart it: Pawl was not allowed to see when"
    summary = f"{server} rejects the login of {ref}: its user was dropped, or has another password"
    return Candidate(server, summary, Finding.STATEMENT, [logged], (), step, [ref])


def _written(context: DiagnosisContext, obj: Json) -> dict[Ref, float]:
    """When each of the object's Secrets was last written, as far as Pawl may see."""
    times = context.evidence.secret_times or {}
    return {Ref.to("Secret", context.view.namespace, name): times[name] for name in secrets_of(obj) if name in times}
