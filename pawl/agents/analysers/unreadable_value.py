"""A setting whose value the program cannot read, or that makes it listen where nobody calls."""

import re
from collections.abc import Iterator

from pawl.agents.case import Case
from pawl.agents.likeness import is_a_typo, the_only
from pawl.agents.mending import Correction, setting_cause
from pawl.domain.objects import Json, Ref, containers_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact
from pawl.sensing.ailments import CRASH
from pawl.sensing.ports import probed_ports
from pawl.sensing.settings import Setting, variables_of

_UNREADABLE = re.compile(
    r"invalid|malformed|pars(e|ing)|not a (valid|number)|NumberFormat|ValueError|convert|unknown|unsupported|must be"
    r"|expected|one of|missing (protocol|scheme)|no scheme|unrecogni[sz]ed",
    re.IGNORECASE,
)
_CHOICES = re.compile(r"(?:one of|expected|must be|valid \w+ are|supported|available|did you mean)\b(.{1,200})", re.I)
_OWN_PORT = re.compile(r"((LISTEN|HTTP|SERVER|APP|BIND)_)?PORT")


def analyse_unreadable_value(case: Case) -> Iterator[Cause]:
    """Finds a setting whose value the program cannot parse, or that makes it listen on a port that nobody calls."""
    for workload in filter(case.is_hurt, case.view.workloads):
        for container in containers_of(pod_spec_of(workload)):
            for setting in {each.name: each for each in variables_of(case.view, workload, container)}.values():
                yield from _unparsable(case, workload, setting)
                yield from _wrong_port(case, workload, container, setting)


def _unparsable(case: Case, workload: Json, setting: Setting) -> Iterator[Cause]:
    ref, name = Ref.of(workload), setting.name
    crashing = {ailment.container for ailment in case.ailments(workload, CRASH)}
    refusals = _refusals_of(setting, case.said_by(workload))
    if not refusals or redact(setting.value, name) != setting.value or (crashing and setting.container not in crashing):
        return
    corrections = _same_value_respelt(setting.value, refusals)
    # A program that goes on running may only be quoting a request.
    if crashing or corrections:
        yield setting_cause(
            case,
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


def _wrong_port(case: Case, workload: Json, container: Json, setting: Setting) -> Iterator[Cause]:
    declared = [str(port["containerPort"]) for port in container.get("ports", [])]
    if not (_OWN_PORT.fullmatch(setting.name) and setting.value.isdigit() and declared) or setting.value in declared:
        return
    probed = probed_ports([{"spec": {"containers": [container]}}])
    if setting.value in map(str, probed):
        return
    unanswered = [a for a in case.ailments(workload, "Unhealthy") if "refused" in a.message]
    refused = [*unanswered, *(c for c in case.blame_on(workload) if "refused" in c.text.lower() and not probed)]
    if refused and (case.is_overdue(workload) or not probed):
        yield setting_cause(
            case,
            setting,
            f"{setting.name} makes {Ref.of(workload)} listen on port {setting.value}, and it declares {declared[0]}",
            0.8,
            refused[:1],
            [(declared[0], "the one port that it declares")] if len(declared) == 1 else [],
            next_step=f"set {setting.name} to the port on which {Ref.of(workload)} is called",
        )
