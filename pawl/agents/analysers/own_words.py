"""Analyser of what a failing program says: the variable, file, value or address of which it complains.

A value is proposed only where the words and the cluster leave one thing that could be meant.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pawl.actions.k8s.workloads import Restart
from pawl.agents.analysers.corrections import containers_in, renaming, rewriting, setting
from pawl.agents.analysers.failing_objects import QUOTED
from pawl.agents.analysers.listeners import listeners_at_odds
from pawl.agents.analysers.matching import mistyped, quotes
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import DiagnosisContext, has_data
from pawl.domain.diff import Path, is_file
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, name_of
from pawl.domain.redaction import redact, redact_text
from pawl.evidence.container_settings import Setting, addresses_of, settings_of
from pawl.evidence.health import health_of
from pawl.evidence.history import edited_at
from pawl.evidence.loaded_config import loaded_between
from pawl.evidence.logs import AUTH_FAILURE, NO_SUCH_HOST, UNANSWERED
from pawl.evidence.pod_warnings import CRASH
from pawl.evidence.pods import created_at
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import calls_of, pod_spec_in, pod_subjects
from pawl.evidence.workloads import live_pods_of

TOKEN_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount"
_VARIABLE = r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b|(?<=['\"$])[A-Z]{3,}\b"
_UNSET = (
    rf"(?i:KeyError|missing|required|unset|undefined)[^\n]{{0,40}}?({_VARIABLE})"
    rf"|({_VARIABLE})[^\n]{{0,30}}?(?i:not set|unset|not defined|is required|must be set|missing|unbound)"
)
_NO_FILE = r"(?i)no such file|ENOENT|not found|not exist|(can't|cannot|not|to) (open|find|read|load)"
_NO_CONFIGMAP = r'configmaps \\*"([a-z0-9.-]+)\\*" not found'
_A_PATH = re.compile(r'(?<![\w:/.])(?<!File ")(?:/[\w.-]*\w)+')
_IN_QUOTES = re.compile(r"""(?<!\w)['"`]([^'"`\n]{2,200}?)\\*['"`](?!\w)""")
_CHOICES = re.compile(r"(?:one of|expect\w+|must be|valid \w+ are|you mean)\b(.*)", re.IGNORECASE)
_AN_IP = r"\b\d{1,3}(?:\.\d{1,3}){3}(?=:\d)"


@dataclass(frozen=True)
class Complaint:
    """One line that the failing pods of an owner log."""

    context: DiagnosisContext
    obj: Json
    line: str

    @property
    def ref(self) -> Ref:
        return Ref.of(self.obj)

    @property
    def spec(self) -> Json:
        return pod_spec_in(self.obj)[1]

    @property
    def settings(self) -> list[Setting]:
        return settings_of(self.context.view, self.obj)

    @property
    def is_down(self) -> bool:
        return health_of(self.context.view, self.obj).is_degraded or bool(self.context.pod_warnings(self.obj, CRASH))

    def setting(self, field: str, value: object, summary: str) -> list[Repair]:
        return setting(self.context, self.ref, (*pod_spec_in(self.obj)[0], field), value, summary)

    def replacing(self, held: Setting, old: str, new: str) -> list[Repair]:
        value = re.sub(rf"(?<![\w-]){re.escape(old)}(?![\w-])", lambda _: new, held.value)
        return rewriting(self.context, held, value, f"change {old} to {new} in {held.name} of {held.holder}")

    def blames(self, ref: Ref, summary: str, repairs: Sequence[Repair], next_step: str) -> Candidate:
        finding = Finding.BROKEN_REFERENCE if repairs else Finding.STATEMENT
        evidence = [f"{self.ref} logged: {self.line}"]
        return Candidate(ref, summary, finding, evidence, repairs, next_step, [self.ref], quoted=True)


def _dns_policy(said: Complaint) -> Iterator[Candidate]:
    policy, step = said.spec.get("dnsPolicy", "ClusterFirst"), f"have {said.ref} use the cluster's DNS"
    right = "ClusterFirstWithHostNet" if said.spec.get("hostNetwork") else "ClusterFirst"
    if policy not in (right, "ClusterFirstWithHostNet") and calls_of(said.obj, said.context.view):
        summary = f"{said.ref} cannot resolve the names of Services: its DNS policy is {policy}"
        yield said.blames(said.ref, summary, said.setting("dnsPolicy", right, step), step)


def _token(said: Complaint) -> Iterator[Candidate]:
    """An account of its own is meant to be used. Pawl never hands out the rights of the default one."""
    view, ref, field = said.context.view, said.ref, "automountServiceAccountToken"
    account = Ref.to("ServiceAccount", ref.namespace, said.spec.get("serviceAccountName", "default"))
    mounts = (e for pod in view.pods_of(said.obj) for _, e in values_at(pod, "spec.containers[].volumeMounts[]"))
    if not any(each["mountPath"] == TOKEN_DIRECTORY for each in mounts):
        holder = account if field not in said.spec and dig(view.objects.get(account), field) is False else ref
        repairs = said.setting(field, True, f"mount the token of {account.name} in {ref}")
        summary = f"{ref} needs the token of its service account, and {holder} does not have it mounted"
        step = f"give {ref} a service account of its own, with the rights that it needs"
        yield said.blames(holder, summary, [] if account.name == "default" else repairs, step)


def _service_link(said: Complaint) -> Iterator[Candidate]:
    """A Service NAME sets NAME_PORT to a URL, where programs expect a number."""
    has_links, step = said.spec.get("enableServiceLinks", True), f"turn off the service links of {said.ref}"
    for service in said.context.view.all("Service") if said.is_down and has_links else ():
        if f"tcp://{service['spec'].get('clusterIP')}:" in said.line:
            variable = f"{name_of(service).upper().replace('-', '_')}_PORT"
            summary = f"the service links of {said.ref} let {Ref.of(service)} set {variable} to a URL"
            yield said.blames(said.ref, summary, said.setting("enableServiceLinks", False, step), step)


def _port_in_use(said: Complaint) -> Iterator[Candidate]:
    found: list[Candidate] = []
    for _, container in containers_in(said.obj):
        for port in container.get("ports", [])[:1]:
            found += listeners_at_odds(said.context, said.obj, container, port["containerPort"], said.line)
    summary = f"two listeners in the pods of {said.ref} use the same port, so one finds the address already in use"
    yield from found or [said.blames(said.ref, summary, [], f"give each container of {said.ref} a port of its own")]


def _missing_variable(said: Complaint) -> Iterator[Candidate]:
    name = "".join(re.findall(_UNSET, said.line)[0])
    own = {e["name"]: path for at, each in containers_in(said.obj) for path, e in values_at(each, "env[]", at)}
    shared = {each.name: each for each in said.settings if each.container and each.name == each.key}
    # An upper-case word may be an error code.
    if name in own or name in shared or not (said.is_down or re.search(r"(?i)\benv|KeyError|variable", said.line)):
        return
    holder, repairs, typed = said.ref, list[Repair](), mistyped(name, [*own, *shared])
    if typed in own:
        repairs = setting(said.context, holder, (*own[typed], "name"), name, f"rename {typed} to {name} in {holder}")
    elif typed:
        holder = shared[typed].holder
        repairs = renaming(said.context, holder, ("data", typed), name, f"rename {typed} to {name} in {holder}")
    summary = f"the variable {name}, which {said.ref} needs, is missing" + (f": {holder} has {typed}" if typed else "")
    yield said.blames(holder, summary, repairs, f"take the value of {name} from the source of {holder}")


def _missing_configmap(said: Complaint) -> Iterator[Candidate]:
    """The API server's answer to a program that reads a ConfigMap for itself."""
    ref = Ref.to("ConfigMap", said.ref.namespace, re.findall(_NO_CONFIGMAP, said.line)[0])
    if said.context.view.lacks(ref) and not mistyped(ref.name, map(name_of, said.context.view.all("ConfigMap"))):
        yield said.blames(ref, f"{said.ref} reads {ref}, which does not exist", [], f"restore {ref} from its source")


def _missing_file(said: Complaint) -> Iterator[Candidate]:
    """A file whose path mistypes one that a ConfigMap provides, or that the ConfigMap's volume hides."""
    for at, folder, configmap in _mounted_configmaps(said):
        files = [posixpath.join(folder, key) for key in configmap.get("data", {})]
        for wanted in set(_A_PATH.findall(said.line)) - {*files}:
            summary, step = f"{said.ref} does not find {wanted}", f"have {Ref.of(configmap)} provide it"
            if there := mistyped(wanted, files):
                holder, repairs = _meeting(said, wanted, there, at, Ref.of(configmap))
                yield said.blames(holder, f"{summary}, and has {there}", repairs, step)
            elif posixpath.dirname(wanted) == folder:
                summary += f": {Ref.of(configmap)} is mounted over {folder}, and lacks that file"
                yield said.blames(said.ref if files else Ref.of(configmap), summary, [], f"{step}, or use a subPath")


def _mounted_configmaps(said: Complaint) -> Iterator[tuple[Path, str, Json]]:
    """Each mount of a whole ConfigMap: its path in the spec, its folder, and the ConfigMap."""
    sources = {each["name"]: each.get("configMap", {}) for each in said.spec.get("volumes", [])}
    for at, container in containers_in(said.obj):
        for path, mount in values_at(container, "volumeMounts[]", at):
            source = sources.get(mount["name"], {})
            configmap = said.context.view.find("ConfigMap", source.get("name", ""))
            if configmap and "items" not in source and "subPath" not in mount:
                yield path, mount["mountPath"].rstrip("/"), configmap


def _meeting(said: Complaint, wanted: str, there: str, mount: Path, configmap: Ref) -> tuple[Ref, list[Repair]]:
    """A setting that holds the wanted path is pointed at the file. Otherwise the file moves to where it is sought."""
    for held in said.settings:
        if quotes(held.value, wanted):
            return held.holder, said.replacing(held, wanted, there)
    (folder, name), key, text = posixpath.split(wanted), posixpath.basename(there), f"move {there} to {wanted}"
    if name == key:
        return said.ref, setting(said.context, said.ref, (*mount, "mountPath"), folder, f"{text} in {said.ref}")
    return configmap, renaming(said.context, configmap, ("data", key), name, f"{text} in {configmap}")


def _stale_ip(said: Complaint) -> Iterator[Candidate]:
    """A program may resolve a name only as it starts. A headless Service's name stands for its pods' addresses."""
    view, [ip, *_] = said.context.view, re.findall(_AN_IP, said.line)
    taken = {e for each in view.all("Service", "Pod") for _, e in values_at(each, "spec|status.clusterIP|podIP")}
    if ip in taken or not UNANSWERED.search(said.line) or any(ip in each.value for each in said.settings):
        return
    started = max(map(created_at, live_pods_of(view, said.obj)), default=view.taken_at)
    called = said.context.evidence.dependencies.direct(said.ref)
    for service in (each for each in view.all("Service") if Ref.of(each) in called):
        ends = view.pods_behind(service) if service["spec"].get("clusterIP") == "None" else [service]
        if any(created_at(each) > started for each in ends):
            yield _stale(said, f"{said.ref} resolved {Ref.of(service)} at its start, and still calls the stale {ip}")


def _stale_host(said: Complaint) -> Iterator[Candidate]:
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


def _stale(said: Complaint, summary: str) -> Candidate:
    ref, may_restart = said.ref, said.ref.group_kind in WORKLOAD_KINDS and not has_data(said.obj)
    step = f"restart them: `kubectl -n {ref.namespace} rollout restart {ref}`"
    return said.blames(ref, summary, [(f"restart {ref}", Restart().on(ref))] if may_restart else [], step)


def _quoted_setting(said: Complaint) -> Iterator[Candidate]:
    """A variable or file that the line names or quotes from. The error itself may offer the right spelling."""
    # A line about a call or a login repeats settings that are right, and a program that runs repeats requests.
    if not said.is_down or UNANSWERED.search(said.line) or AUTH_FAILURE.search(said.line):
        return
    offered = re.findall(r"[\w.-]*\w", " ".join(_CHOICES.findall(said.line)))
    for held in said.settings:
        if not is_file(held.value) and redact(held.value, held.name) != held.value:
            continue
        words = [each for each in _IN_QUOTES.findall(said.line) if quotes(held.value, each)]
        repairs = [e for word in words if (meant := mistyped(word, offered)) for e in said.replacing(held, word, meant)]
        is_named = quotes(said.line, held.name) and not held.name.isalpha() and f'{held.name}", line' not in said.line
        summary = f"{said.ref} fails on {held.name} in {held.holder}: {redact_text(said.line)[:QUOTED]}"
        found = said.blames(held.holder, summary, repairs, f"correct {held.key} in {held.holder} as the error asks")
        if repairs or (is_named and not NO_SUCH_HOST.search(said.line)):
            yield found
        elif words or is_named:  # The value may be right, and what it names at fault.
            yield replace(found, finding=Finding.FAILURE)


READERS = (
    (NO_SUCH_HOST, _dns_policy),
    (NO_SUCH_HOST, _stale_host),
    (_AN_IP, _stale_ip),
    (r"kubernetes\.io/serviceaccount|service token file", _token),
    (r"""['"]tcp://""", _service_link),
    (r"(?i)address (already )?in use|EADDRINUSE", _port_in_use),
    (_UNSET, _missing_variable),
    (_NO_CONFIGMAP, _missing_configmap),
    (_NO_FILE, _missing_file),
)
"""The words of a line, and what reads it. Where none finds anything, the settings that it quotes are named."""


def analyse_own_words(context: DiagnosisContext) -> Iterator[Candidate]:
    for obj in pod_subjects(context.view):
        lines = dict.fromkeys([context.own_words(obj), *context.logged_by(obj)])
        complaints = [Complaint(context, obj, line) for line in lines if line]
        found = [e for said in complaints for words, read in READERS if re.search(words, said.line) for e in read(said)]
        found = found or [each for said in complaints for each in _quoted_setting(said)]
        # Many lines may tell of one fault.
        yield from {(each.ref, each.finding, repr(each.repairs)): each for each in reversed(found)}.values()
