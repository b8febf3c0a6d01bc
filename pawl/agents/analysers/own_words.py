"""Analyser of what a failing program says: the variable, file, value or address of which it complains.

A value is proposed only where the words and the cluster leave one thing that could be meant.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from pawl.actions.k8s.workloads import Restart
from pawl.agents.analysers import files, variables
from pawl.agents.analysers.containers import command
from pawl.agents.analysers.corrections import containers_in
from pawl.agents.analysers.failing_objects import QUOTED
from pawl.agents.analysers.listeners import listeners_at_odds
from pawl.agents.analysers.matching import mentions, mistyped, quotes, the_only
from pawl.agents.analysers.statement import LOGGED, Statement
from pawl.agents.analysers.statements import Reader
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext, has_data
from pawl.domain.diff import is_file
from pawl.domain.objects import WORKLOAD_KINDS, Ref, dig, name_of
from pawl.domain.redaction import redact, redact_text
from pawl.evidence.container_settings import addresses_of
from pawl.evidence.history import edited_at
from pawl.evidence.loaded_config import loaded_between
from pawl.evidence.logs import AUTH_FAILURE, NO_SUCH_HOST, UNANSWERED
from pawl.evidence.pod_warnings import CRASH, PodWarning
from pawl.evidence.pods import created_at
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import calls_of, pod_subjects
from pawl.evidence.workloads import live_pods_of

TOKEN_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount"
_IN_QUOTES = re.compile(r"""(?<!\w)['"`]([^'"`\n]{2,200}?)\\*['"`](?!\w)""")
_CHOICES = re.compile(r"(?:one of|expect\w+|must be|valid \w+ are|you mean)\b(.*)", re.IGNORECASE)
_AN_IP = r"\b\d{1,3}(?:\.\d{1,3}){3}(?=:\d)"


def _dns_policy(said: Statement) -> Iterator[Candidate]:
    policy, step = said.spec.get("dnsPolicy", "ClusterFirst"), f"have {said.ref} use the cluster's DNS"
    right = "ClusterFirstWithHostNet" if said.spec.get("hostNetwork") else "ClusterFirst"
    if policy not in (right, "ClusterFirstWithHostNet") and calls_of(said.obj, said.context.view):
        summary = f"{said.ref} cannot resolve the names of Services: its DNS policy is {policy}"
        yield said.blames(summary, said.setting((*said.spec_path, "dnsPolicy"), right, step), step)


def _token(said: Statement) -> Iterator[Candidate]:
    """An account of its own is meant to be used. Pawl never hands out the rights of the default one."""
    view, ref, field = said.context.view, said.ref, "automountServiceAccountToken"
    account = Ref.to("ServiceAccount", ref.namespace, said.spec.get("serviceAccountName", "default"))
    mounts = (e for pod in view.pods_of(said.obj) for _, e in values_at(pod, "spec.containers[].volumeMounts[]"))
    if not any(each["mountPath"] == TOKEN_DIRECTORY for each in mounts):
        holder = account if field not in said.spec and dig(view.objects.get(account), field) is False else ref
        repairs = said.setting((*said.spec_path, field), True, f"mount the token of {account.name} in {ref}")
        summary = f"{ref} needs the token of its service account, and {holder} does not have it mounted"
        step = f"give {ref} a service account of its own, with the rights that it needs"
        yield said.blames(summary, [] if account.name == "default" else repairs, step, holder)


def _service_link(said: Statement) -> Iterator[Candidate]:
    """A Service NAME sets NAME_PORT to a URL, where programs expect a number."""
    has_links, step = said.spec.get("enableServiceLinks", True), f"turn off the service links of {said.ref}"
    for service in said.context.view.all("Service") if said.is_down and has_links else ():
        if f"tcp://{service['spec'].get('clusterIP')}:" in said.line:
            variable = f"{name_of(service).upper().replace('-', '_')}_PORT"
            summary = f"the service links of {said.ref} let {Ref.of(service)} set {variable} to a URL"
            yield said.blames(summary, said.setting((*said.spec_path, "enableServiceLinks"), False, step), step)


def _port_in_use(said: Statement) -> Iterator[Candidate]:
    ports = ((each, port["containerPort"]) for _, each in containers_in(said.obj) for port in each.get("ports", [])[:1])
    found = [e for each, port in ports for e in listeners_at_odds(said.context, said.obj, each, port, said.line)]
    summary = f"two listeners in the pods of {said.ref} use the same port, so one finds the address already in use"
    yield from found or [said.blames(summary, [], f"give each container of {said.ref} a port of its own")]


def _missing_configmap(said: Statement) -> Iterator[Candidate]:
    """The API server's answer to a program that reads a ConfigMap for itself."""
    ref = Ref.to("ConfigMap", said.ref.namespace, said.found[1])
    if said.context.view.lacks(ref) and not mistyped(ref.name, map(name_of, said.context.view.all("ConfigMap"))):
        yield said.blames(f"{said.ref} reads {ref}, which does not exist", [], f"restore {ref} from its source", ref)


def _stale_ip(said: Statement) -> Iterator[Candidate]:
    """A program may resolve a name only as it starts. A headless Service's name stands for its pods' addresses."""
    view, ref, ip = said.context.view, said.ref, said.found[0]
    taken = {e for each in view.all("Service", "Pod") for _, e in values_at(each, "spec|status.clusterIP|podIP")}
    if ip in taken or not UNANSWERED.search(said.line) or any(ip in each.value for each in said.settings):
        return
    started = max(map(created_at, live_pods_of(view, said.obj)), default=view.taken_at)
    called = said.context.evidence.dependencies.direct(ref)
    for service in (each for each in view.all("Service") if Ref.of(each) in called):
        ends = view.pods_behind(service) if service["spec"].get("clusterIP") == "None" else [service]
        if moved := min((at for at in map(created_at, ends) if at > started), default=None):
            found = _stale(said, f"{ref} resolved {Ref.of(service)} at its start, and still calls the stale {ip}")
            yield replace(found, failing=[ref, *map(Ref.of, view.workloads_behind(service))], changed_at=moved)


def _stale_host(said: Statement) -> Iterator[Candidate]:
    """Pods that call a host which no setting names now, and that started before an address was edited."""
    view, addresses = said.context.view, addresses_of(said.context.view, said.obj)
    if any(quotes(said.line, each.host) for each in addresses):
        return
    for held in (each.setting for each in addresses if each.setting.holder != said.ref):
        edited = edited_at(view.objects[held.holder], ("data", held.key))
        spans = [loaded_between(pod, held.holder.name, view.taken_at) for pod in live_pods_of(view, said.obj)]
        if any(span and span[1] < edited for span in spans):
            summary = f"{said.ref} started before {held.key} in {held.holder} was edited, and still calls the old host"
            yield _stale(said, summary)


def _stale(said: Statement, summary: str) -> Candidate:
    ref, may_restart = said.ref, said.ref.group_kind in WORKLOAD_KINDS and not has_data(said.obj)
    step = f"restart them: `kubectl -n {ref.namespace} rollout restart {ref}`"
    return said.lacks(ref, summary, [(f"restart {ref}", Restart().on(ref))] if may_restart else [], step)


def _quoted_setting(said: Statement) -> Iterator[Candidate]:
    """A variable or file that the line names or quotes from. The error itself may offer the right spelling."""
    # A line about a call or a login repeats settings that are right, and a program that runs repeats requests.
    if not said.is_down or UNANSWERED.search(said.line) or AUTH_FAILURE.search(said.line):
        return
    offered = re.findall(r"[\w.-]*\w", " ".join(_CHOICES.findall(said.line)))
    for held in said.settings:
        if not is_file(held.value) and redact(held.value, held.name) != held.value:
            continue
        names = mentions if held.container else quotes
        is_named = names(said.line, held.name) and not held.name.isalpha() and f'{held.name}", line' not in said.line
        words = [e for e in _IN_QUOTES.findall(said.line) if quotes(held.value, e)]
        typed = words or re.findall(r"\w+", held.value if is_named and held.container else "")
        meant = {word: mistyped(word, offered) for word in typed if word not in offered or word in words}
        repairs = [e for word, right in meant.items() if right for e in said.replacing(held, word, right)]
        summary = f"{said.ref} fails on {held.name} in {held.holder}: {redact_text(said.line)[:QUOTED]}"
        found = said.blames(summary, repairs, f"correct {held.key} in {held.holder} as the error asks", held.holder)
        # A word may stand anywhere in a file by chance, so it takes a whole line.
        lines = [line.strip() for line in held.value.splitlines()]
        is_quoted = any(word in lines or not is_file(held.value) for word in words)
        if repairs or (is_named and not NO_SUCH_HOST.search(said.line)):
            yield found
        elif is_quoted or is_named:  # The value may be right, and what it names at fault.
            yield replace(found, finding=Finding.FAILURE)


READERS: tuple[tuple[str | re.Pattern[str], Reader], ...] = (
    (NO_SUCH_HOST, _dns_policy),
    (NO_SUCH_HOST, _stale_host),
    (_AN_IP, _stale_ip),
    (r"kubernetes\.io/serviceaccount|service token file", _token),
    (r"""['"]tcp://""", _service_link),
    (r"(?i)address (already )?in use|EADDRINUSE", _port_in_use),
    (variables.UNSET, variables.missing_variable),
    (variables.EMPTY, variables.empty_variable),
    (r'configmaps \\*"([a-z0-9.-]+)\\*" not found', _missing_configmap),
    (files.NO_FILE, files.missing_file),
    (rf"{files.NO_FILE}|no module|unknown|unrecognized|invalid", command),
)
"""The words of a line, and what reads it. Where none finds anything, the settings that it quotes are named."""


def analyse_own_words(context: DiagnosisContext) -> Iterator[Candidate]:
    for obj in pod_subjects(context.view):
        crashed = the_only(each.container for each in context.pod_warnings(obj, CRASH)) or ""
        lines = filter(None, dict.fromkeys([context.own_words(obj), *context.logged_by(obj)]))
        logged, found = [PodWarning(str(Ref.of(obj)), LOGGED, line, crashed) for line in lines], list[Candidate]()
        for readers in (READERS, (("", _quoted_setting),)):
            for warning, (pattern, read) in product([] if found else logged, readers):
                if words := re.search(pattern, warning.message):
                    found += read(Statement(context, obj, warning, words))
        # Many lines may tell of one fault.
        yield from {(each.ref, each.finding, repr(each.repairs)): each for each in reversed(found)}.values()
