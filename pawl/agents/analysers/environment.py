"""Analysers of a container's environment: missing, repeated or unparsable variables, and what Kubernetes injects."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.pod_template import EnvSet, InjectionSet
from pawl.agents.analysers.changes import (
    Correction,
    about,
    about_variable,
    differences,
    lately_changed,
    setting_cause,
    template_cause,
)
from pawl.agents.analysers.matching import is_a_typo, the_only
from pawl.agents.context import DiagnosisContext, Repair
from pawl.domain.objects import Json, Ref, containers_of, name_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact
from pawl.evidence.container_settings import Setting, settings_of, variables_of
from pawl.evidence.networking import probed_ports
from pawl.evidence.pod_warnings import CRASH
from pawl.evidence.workloads import pods_blocking_rollout

_VARIABLE = r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b"
_UNSET = re.compile(
    rf"(?i:KeyError|missing|required|unset|undefined)[^\n]{{0,40}}?({_VARIABLE})"
    rf"|({_VARIABLE})[^\n]{{0,30}}?(?i:not set|unset|not defined|is required|must be set|missing|unbound)"
)


def analyse_variables(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds an environment variable that is missing, or that overrides another of the same name."""
    for workload in context.workloads:
        yield from _missing_variable(context, workload)
        if context.is_failing(workload) or context.evidence.dependencies.errors_logged_by(Ref.of(workload)):
            for container in containers_of(pod_spec_of(workload)):
                yield from _shadowed(context, workload, container)


def _missing_variable(context: DiagnosisContext, workload: Json) -> Iterator[Cause]:
    ref, containers = Ref.of(workload), containers_of(pod_spec_of(workload))
    given = {variable["name"] for container in containers for variable in container.get("env", [])}
    given |= {setting.name for setting in settings_of(context.view, workload)}
    wanted = {m[1] or m[2]: line for line in context.logged_by(workload) if (m := _UNSET.search(line))}
    for name in [name for name in wanted if name not in given][:2]:
        crashing = [pod_warning.container for pod_warning in context.pod_warnings(workload) if pod_warning.container]
        concern = about_variable(name, also="envFrom")
        changed = bool(differences(context, workload, concern))
        # An upper-case word may be an error code, not a variable.
        if not (changed or crashing or re.search(r"\benv|KeyError|variable", wanted[name], re.IGNORECASE)):
            continue
        yield template_cause(
            context,
            workload,
            f"the variable {name}, which {ref} needs, is missing from its environment",
            # It may have been lost from a ConfigMap, whose own record is then the better lead.
            0.9 if changed else 0.7,
            [f"{ref} logged: {wanted[name]}"],
            concern,
            next_step=f"no value of {name} is on record: look in the source of {ref}",
        )


def _shadowed(context: DiagnosisContext, workload: Json, container: Json) -> Iterator[Cause]:
    ref, seen = Ref.of(workload), dict[str, Setting]()
    for setting in variables_of(context.view, workload, container):
        hidden, seen[setting.name] = seen.get(setting.name), setting
        if hidden is None or hidden.value == setting.value or setting.holder != ref:
            continue
        concern = about_variable(setting.name)
        changed = bool(differences(context, workload, concern))
        quoted = [line for line in context.logged_by(workload) if len(setting.value) > 2 and setting.value in line]
        # Overriding a shared default is ordinary. Listing one name twice is not.
        twice = hidden.holder == ref
        if not (twice or changed or quoted):
            continue
        action = EnvSet(container=container["name"], name=setting.name, value=hidden.value if twice else None)
        new, old = (redact(each.value, each.name) for each in (setting, hidden))
        yield template_cause(
            context,
            workload,
            f"the variable {setting.name} of {ref} is set twice: {new!r} overrides {old!r}"
            + ("" if twice else f" from {hidden.holder}"),
            0.35 + 0.15 * twice + 0.15 * changed + 0.15 * context.is_failing(workload) + 0.2 * bool(quoted),
            [f"{ref} logged: {line}" for line in quoted[:1]],
            concern,
            # Which of the two is meant is known only if the program complains of this one.
            [(f"remove the second {setting.name} from {ref}", action.on(ref))] if quoted else [],
            next_step=f"decide which value of {setting.name} is meant, and remove the other",
        )


_UNREADABLE = re.compile(
    r"invalid|malformed|pars(e|ing)|not a (valid|number)|NumberFormat|ValueError|convert|unknown|unsupported|must be"
    r"|expected|one of|missing (protocol|scheme)|no scheme|unrecogni[sz]ed",
    re.IGNORECASE,
)
_CHOICES = re.compile(r"(?:one of|expected|must be|valid \w+ are|supported|available|did you mean)\b(.{1,200})", re.I)
_OWN_PORT = re.compile(r"((LISTEN|HTTP|SERVER|APP|BIND)_)?PORT")


def analyse_unreadable_value(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a setting whose value the program cannot parse, or that makes it listen on a port that nobody calls."""
    for workload in filter(context.is_failing, context.workloads):
        for container in containers_of(pod_spec_of(workload)):
            for setting in {each.name: each for each in variables_of(context.view, workload, container)}.values():
                yield from _unparsable(context, workload, setting)
                yield from _wrong_port(context, workload, container, setting)


def _unparsable(context: DiagnosisContext, workload: Json, setting: Setting) -> Iterator[Cause]:
    ref, name = Ref.of(workload), setting.name
    crashing = {pod_warning.container for pod_warning in context.pod_warnings(workload, CRASH)}
    refusals = _refusals_of(setting, context.logged_by(workload))
    if not refusals or redact(setting.value, name) != setting.value or (crashing and setting.container not in crashing):
        return
    corrections = _same_value_respelt(setting.value, refusals)
    # A program that goes on running may only be quoting a request.
    if crashing or corrections:
        yield setting_cause(
            context,
            setting,
            f"{setting.container} in {ref} cannot read {name}, which is {redact(setting.value, name)[:80]!r}",
            0.89 if crashing else 0.7,
            [f"{ref} logged: {refusals[0]}"],
            corrections,
            next_step=f"no earlier value of {name} is on record: give it one in the form that the error asks for",
        )


def _refusals_of(setting: Setting, lines: list[str]) -> list[str]:
    """The lines that say that this value cannot be read. A parser often quotes only the part that it stopped at."""
    name, value = setting.name, setting.value
    pieces = [piece for piece in (value.strip(), value.partition(":")[2]) if len(piece) > 1]

    def quotes(line: str) -> bool:
        return any(re.search(rf"""['"]{re.escape(piece)}(\\+n|\s)*\\*['"]""", line) for piece in pieces)

    return [line for line in lines if _UNREADABLE.search(line) and (quotes(line) or ("_" in name and name in line))]


def _same_value_respelt(value: str, refusals: list[str]) -> list[Correction]:
    """Corrections of spacing, quotes or spelling only. None may change the meaning, as dropping a unit would."""
    if (bare := value.strip().strip("'\"")) and bare != value:
        return [(bare, "without the spaces or quotes around it")]
    offered = re.findall(r"[A-Za-z][\w-]{1,30}", " ".join(_CHOICES.findall(" ".join(refusals))))
    meant = the_only(word for word in offered if is_a_typo(value, word))
    return [(meant, "as the program itself spells it")] if meant else []


def _wrong_port(context: DiagnosisContext, workload: Json, container: Json, setting: Setting) -> Iterator[Cause]:
    declared = [str(port["containerPort"]) for port in container.get("ports", [])]
    if not (_OWN_PORT.fullmatch(setting.name) and setting.value.isdigit() and declared) or setting.value in declared:
        return
    probed = probed_ports([{"spec": {"containers": [container]}}])
    if setting.value in map(str, probed):
        return
    unanswered = [a for a in context.pod_warnings(workload, "Unhealthy") if "refused" in a.message]
    refused = [*unanswered, *(c for c in context.own_errors(workload) if "refused" in c.text.lower() and not probed)]
    if refused and (context.is_unready(workload) or not probed):
        yield setting_cause(
            context,
            setting,
            f"{setting.name} makes {Ref.of(workload)} listen on port {setting.value}, and it declares {declared[0]}",
            0.8,
            refused[:1],
            [(declared[0], "the one port that it declares")] if len(declared) == 1 else [],
            next_step=f"set {setting.name} to the port on which {Ref.of(workload)} is called",
        )


TOKEN_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount"
_NO_TOKEN = re.compile(r"/run/secrets/kubernetes\.io/serviceaccount|service token file does not exist", re.IGNORECASE)


def analyse_injected(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds trouble with what Kubernetes injects into a pod: service link variables and the service account's token."""
    for workload in filter(context.is_failing, context.workloads):
        yield from _service_link(context, workload)
        yield from _missing_token(context, workload)


def _service_link(context: DiagnosisContext, workload: Json) -> Iterator[Cause]:
    """Finds a crash over a service link: a Service NAME sets NAME_PORT to a URL, where programs expect a number."""
    if pod_spec_of(workload).get("enableServiceLinks") is False or not context.pod_warnings(workload, CRASH):
        return
    ref, declared = Ref.of(workload), {setting.name for setting in settings_of(context.view, workload)}
    for service in context.view.all("Service") if context.logged_by(workload) else ():
        variable, address = f"{name_of(service).upper().replace('-', '_')}_PORT", service["spec"].get("clusterIP")
        sign = re.compile(rf"""['"]tcp://{re.escape(str(address))}:|\b{variable}\b""")
        if variable not in declared and (said := list(filter(sign.search, context.logged_by(workload)))):
            yield template_cause(
                context,
                workload,
                f"the service links of {ref} let {Ref.of(service)} set {variable} to a URL, which it cannot read",
                0.9 if "tcp://" in said[0] else 0.6,
                [f"{ref} logged: {said[0]}", f"{Ref.of(service)} has the address {address}"],
                about("enableServiceLinks", f"[name={variable}]"),
                [(f"turn off the service links of {ref}", InjectionSet(service_links=False).on(ref))],
            )


def _missing_token(context: DiagnosisContext, workload: Json) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    said = list(filter(_NO_TOKEN.search, context.logged_by(workload)))
    without = [pod for pod in pods_blocking_rollout(context.view, workload) if not _has_token(pod)]
    if not (said and without):
        return
    account, concern = (
        spec.get("serviceAccountName", "default"),
        about("automountServiceAccountToken", "serviceAccountName"),
    )
    whose = ref if "automountServiceAccountToken" in spec else f"serviceaccount/{account}"
    # A dedicated service account is meant to be used. Pawl never hands out the rights of the default one.
    derived: list[Repair] = [(f"mount the token of {account} in {ref}", InjectionSet(account_token=True).on(ref))]
    yield template_cause(
        context,
        workload,
        f"{ref} needs the token of its service account, and {whose} does not have it mounted",
        0.9 if account != "default" or lately_changed(context, workload, concern) else 0.8,
        [f"{ref} logged: {said[0]}", f"{Ref.of(without[0])} has nothing at {TOKEN_DIRECTORY}"],
        concern,
        derived if account != "default" else [],
        next_step=f"give {ref} a service account of its own, with the rights that it needs",
    )


def _has_token(pod: Json) -> bool:
    mounts = (mount for container in containers_of(pod["spec"]) for mount in container.get("volumeMounts", []))
    return any(mount["mountPath"] == TOKEN_DIRECTORY for mount in mounts)
