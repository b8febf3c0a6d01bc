"""Checks the plan of a model or an external agent, before the dry run that checks any plan.

Some plans are refused. Others are what hostile text in a log would ask for, and may also be right, so they wait for a
person who sees the diff.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pawl.actions.data_risks import data_of
from pawl.actions.drafts import steps_of, view_after, with_risks
from pawl.actions.forbidden import BINDINGS
from pawl.actions.k8s.runbook import Runbook
from pawl.actions.registry import action_for
from pawl.agents.analysers import runbooks
from pawl.agents.llm.schema import Order
from pawl.agents.llm.scope import ChangeScope, mentions_name
from pawl.agents.llm.session import ModelSession
from pawl.domain.commands import new_words
from pawl.domain.errors import ClusterError, RefusedError, UsageError
from pawl.domain.field_paths import holder_of, parse_path
from pawl.domain.objects import Json, Ref, annotations_of, command_of, dicts_in, name_of
from pawl.domain.plans import ActionCall, DryRun, Plan
from pawl.domain.privileges import (
    authored_part,
    names_an_account,
    pod_specs_in,
    privileges_of,
    secrets_of,
    service_accounts_of,
)
from pawl.domain.redaction import MASK, printable
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.container_settings import Setting, addresses_in, services_named_by
from pawl.evidence.history import SPEC_KINDS, earlier_versions_of
from pawl.evidence.related_objects import with_cluster_role_bindings

_HOST = re.compile(
    r"://(?:[^/@\s]{0,200}@)?([\w.-]{1,253})"
    r"|(?<![\w.-])((?:[\w-]{1,63}\.){1,9}[a-z]{2,20}(?=:\d{2,5}\b)|(?:\d{1,3}\.){3}\d{1,3}\b)",
    re.IGNORECASE,
)
_LOCAL_HOST = re.compile(r"[a-z][\w-]*|127\.0\.0\.1|0\.0\.0\.0", re.IGNORECASE)
_ROLES_OF_EVERYONE = re.compile(r"system:(basic-user|public-info-viewer|([\w-]+-)?discovery)")
"""What Kubernetes itself binds to every account. They show only the API's description and the account's own rights."""
_TAKES_A_VALUE = re.compile(r"--[\w.-]+|-\w*[^\Wce]")
"""An option, other than the `-c` or `-e` after which an interpreter takes a program."""


def calls_of(session: ModelSession, orders: Sequence[Order]) -> list[ActionCall]:
    """Parses the actions' targets and parameters. Raises UsageError or RefusedError."""
    refs = [session.ref_to(order.target) for order in orders]
    calls = (ActionCall(action=o.action, target=ref, params=o.params) for o, ref in zip(orders, refs, strict=True))
    return [action_for(call).on(call.target) for call in calls]


def checked(session: ModelSession, plan: Plan) -> DryRun:
    """The plan's writes, as far as they can be worked out with no dry run. Raises UsageError or RefusedError."""
    text = json.dumps([call.params for call in plan.calls], ensure_ascii=False)
    if MASK in text:
        raise RefusedError(f"a value holds {MASK}, and would overwrite a credential: change only the part at fault")
    if printable(text) != text or "\\u00" in text:
        raise RefusedError("a value holds a control character")
    for call in plan.calls:
        if isinstance(action := action_for(call), Runbook) and call not in runbooks.calls_that_apply(session.context):
            raise RefusedError(f"the symptom that the runbook {action.name} is for does not show there")
    # Cluster-wide objects are collected only when a symptom points at them.
    view, targets = session.context.view, list(dict.fromkeys(call.target for call in plan.calls))
    unseen = (session.collector.kube.get(ref) for ref in targets if not (ref.namespace or ref in view.objects))
    before = view.including(filter(None, unseen))
    evidence = replace(session.context.evidence, view=before)
    try:
        steps = with_risks(evidence, list(steps_of(plan, evidence, session.collector.config.timing)))
        after = view_after(before, [write for step in steps for write in step.writes])
        doubts = [*_check_scope(session, targets, after), *unknown_hosts(session, plan.calls)]
        for step in steps:
            for write in step.writes:
                source = before.objects.get(write.target) or before.objects.get(step.call.target, {})
                doubts += _new_code(session, source, after.objects[write.target])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError("the params leave out a required field, or give a value of the wrong type") from error
    return DryRun(plan=plan.model_copy(update={"needs_a_person": list(dict.fromkeys(doubts))}), steps=steps)


def _check_scope(session: ModelSession, targets: list[Ref], after: ClusterState) -> Iterator[str]:
    """Refuses a target that has nothing to do with the trouble, and objects to one that only a log connects with it."""
    scope, without_logs = ChangeScope(session), ChangeScope(session, trusting_logs=False)
    for ref in targets:
        if scope.only_measures(ref):
            raise RefusedError(f"{ref} only makes the requests that are measured, so a change would hide the symptom")
        if not scope.includes(ref, after):
            raise RefusedError(f"{ref} is not connected with anything that shows trouble")
        if not without_logs.includes(ref, after):
            yield f"only log text connects {ref} with the trouble"


def unknown_hosts(session: ModelSession, calls: Sequence[ActionCall]) -> Iterator[str]:
    """Objects to each host that is no Service and that no spec or person has named. It may be an attacker's."""
    hosts = [host for call in calls for host in _hosts_in(call) if not _LOCAL_HOST.fullmatch(host)]
    view, history = session.context.view, session.context.evidence.history
    specs = [*view.all(*SPEC_KINDS, "ReplicaSet", "ControllerRevision"), *history.good_objects] if hosts else []
    # In JSON, a line's end is an escape whose letter would join the next word. Annotations may be hostile.
    known = json.dumps([session.ask, *({**obj, "metadata": {}} for obj in specs)]).replace("\\n", " ")
    for host in dict.fromkeys(hosts):
        if not mentions_name(known, host) and not _is_a_service(session, host):
            yield f"the host {host} is no Service here, and stands in no spec past or present"


def _hosts_in(call: ActionCall) -> list[str]:
    params, target = call.params, call.target
    values = [(str(params.get("name") or params.get("key")), params.get("value"))]
    values += [(holder_of(parse_path(edit["path"])), edit.get("value")) for edit in params.get("edits", [])]
    values += [(node.get("name", key), value) for node in dicts_in(params) for key, value in node.items()]
    settings = (
        Setting(target, "", str(key), value, target, str(key)) for key, value in values if isinstance(value, str)
    )
    bare = [address.host for setting in settings for address in addresses_in(setting)]
    return [*map("".join, _HOST.findall(json.dumps(params, ensure_ascii=False))), *bare]


def _is_a_service(session: ModelSession, host: str) -> bool:
    services = [
        each.service for each in services_named_by(host, session.namespace) if each.certain or ".svc" not in host
    ]
    try:
        return any(ref in session.context.view.objects or session.collector.kube.get(ref) for ref in services)
    except (ClusterError, UsageError):
        return host.endswith((".svc", ".svc.cluster.local"))


def _new_code(session: ModelSession, before: Json, after: Json) -> Iterator[str]:
    """Objects to an image from a new publisher, and to a new command that could leak or destroy something."""
    view, history = session.context.view, session.context.evidence.history
    revisions = view.all("ReplicaSet", "ControllerRevision")
    versions = [before, *(each.obj for each in earlier_versions_of(before, history))] if before else []
    versions += [each for each in revisions if before and view.owner_of(each) == before]
    versions += filter(None, [history.last_good(Ref.of(after))])
    commands = [command for version in versions for command in _commands_in(version)]
    for command in _commands_in(after):
        is_new = not any(_is_a_correction(earlier, command) for earlier in [*commands, []])
        if is_new and _holds_credentials_or_data(session, after):
            yield f"{Ref.of(after)} would run a command that it has never run, with access to credentials or data"
    known = _images_in([*view.pod_owners, *revisions, *history.good_objects, *versions])
    for image in _images_in([after]):
        # An image with no publisher in its name is one of Docker's official ones.
        if image.rpartition("/")[0] not in {"", *(each.rpartition("/")[0] for each in known)}:
            yield f"the image {image} is from a publisher that the namespace has never used"


def _holds_credentials_or_data(session: ModelSession, obj: Json) -> bool:
    """Whether the object's pods have a Secret, rights of their own, stored data, or a credential in plain text."""
    specs = pod_specs_in(obj)
    if not specs or secrets_of(obj) or privileges_of(obj) or service_accounts_of(obj) != {"default"}:
        return True
    workloads = ({"kind": obj["kind"], "spec": {"template": {"spec": spec}}} for spec in specs)
    if any(map(data_of, workloads)) or any("serviceAccountToken" in node for node in dicts_in(authored_part(obj))):
        return True
    files = [each for each in session.context.view.all("ConfigMap") if mentions_name(json.dumps(specs), name_of(each))]
    return any(MASK in session.redactor.manifest(each) for each in [obj, *files]) or _default_has_rights(session)


def _default_has_rights(session: ModelSession) -> bool:
    """Whether the namespace's default account is bound to a role, or may be, or has an identity at a cloud provider."""
    view = with_cluster_role_bindings(session.collector.kube, session.context.view)
    bindings = (each for each in view.all(*BINDINGS) if not _ROLES_OF_EVERYONE.fullmatch(each["roleRef"]["name"]))
    subjects = (subject for binding in bindings for subject in binding.get("subjects") or [])
    is_bound = any(names_an_account(subject, view.namespace, "default") for subject in subjects)
    account = view.find("ServiceAccount", "default")
    return is_bound or bool(view.forbidden & {*BINDINGS}) or bool(account and annotations_of(account))


def _images_in(objects: list[Json]) -> set[str]:
    return {node["image"] for obj in objects for node in dicts_in(obj) if isinstance(node.get("image"), str)}


def _commands_in(obj: Json) -> list[list[str]]:
    """The words of each command, hook and probe."""
    runners = (
        node for node in dicts_in(authored_part(obj)) if isinstance(node.get("command") or node.get("args"), list)
    )
    return [re.findall(r"\S+|\n", " ".join(map(str, command_of(runner)))) for runner in runners]


def _is_a_correction(old: list[str], new: list[str]) -> bool:
    """Whether each new word is an option, an option's value, a number or a respelling, and adds no shell syntax."""
    for word in new_words(old, new):
        is_an_argument = word.text.startswith("-") or _TAKES_A_VALUE.fullmatch(word.follows)
        is_harmless = is_an_argument or not re.search("[a-zA-Z]", word.text) or word.is_a_respelling
        if not is_harmless or word.adds_shell_syntax:
            return False
    return True
