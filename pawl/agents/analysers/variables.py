"""An environment variable that is missing, or that hides another of the same name."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.env_set import EnvSet
from pawl.agents.case import Case
from pawl.agents.mending import about_variable, differences, template_cause
from pawl.domain.objects import Json, Ref, containers_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact
from pawl.sensing.settings import Setting, settings_of, variables_of

_VARIABLE = r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b"
_UNSET = re.compile(
    rf"(?i:KeyError|missing|required|unset|undefined)[^\n]{{0,40}}?({_VARIABLE})"
    rf"|({_VARIABLE})[^\n]{{0,30}}?(?i:not set|unset|not defined|is required|must be set|missing|unbound)"
)


def analyse_variables(case: Case) -> Iterator[Cause]:
    """Finds an environment variable that is missing, or that overrides another of the same name."""
    for workload in case.view.workloads:
        yield from _missing_variable(case, workload)
        if case.is_hurt(workload) or case.evidence.dependencies.complaints_by(Ref.of(workload)):
            for container in containers_of(pod_spec_of(workload)):
                yield from _shadowed(case, workload, container)


def _missing_variable(case: Case, workload: Json) -> Iterator[Cause]:
    ref, containers = Ref.of(workload), containers_of(pod_spec_of(workload))
    given = {variable["name"] for container in containers for variable in container.get("env", [])}
    given |= {setting.name for setting in settings_of(case.view, workload)}
    wanted = {m[1] or m[2]: line for line in case.said_by(workload) if (m := _UNSET.search(line))}
    for name in [name for name in wanted if name not in given][:2]:
        crashing = [ailment.container for ailment in case.ailments(workload) if ailment.container]
        concern = about_variable(name, also="envFrom")
        changed = bool(differences(case, workload, concern))
        # A name in capitals may be a mere error code.
        if not (changed or crashing or re.search(r"\benv|KeyError|variable", wanted[name], re.IGNORECASE)):
            continue
        yield template_cause(
            case,
            workload,
            f"the variable {name}, which {ref} needs, is missing from its environment",
            # It may have been lost from a ConfigMap, whose own record is then the better lead.
            0.9 if changed else 0.7,
            [f"{ref} logged: {wanted[name]}"],
            concern,
            next_step=f"no value of {name} is on record: look in the source of {ref}",
        )


def _shadowed(case: Case, workload: Json, container: Json) -> Iterator[Cause]:
    ref, seen = Ref.of(workload), dict[str, Setting]()
    for setting in variables_of(case.view, workload, container):
        hidden, seen[setting.name] = seen.get(setting.name), setting
        if hidden is None or hidden.value == setting.value or setting.holder != ref:
            continue
        concern = about_variable(setting.name)
        changed = bool(differences(case, workload, concern))
        quoted = [line for line in case.said_by(workload) if len(setting.value) > 2 and setting.value in line]
        # To override a shared default is ordinary. To list one name twice is not.
        twice = hidden.holder == ref
        if not (twice or changed or quoted):
            continue
        action = EnvSet(container=container["name"], name=setting.name, value=hidden.value if twice else None)
        new, old = (redact(each.value, each.name) for each in (setting, hidden))
        yield template_cause(
            case,
            workload,
            f"the variable {setting.name} of {ref} is set twice: {new!r} overrides {old!r}"
            + ("" if twice else f" from {hidden.holder}"),
            0.35 + 0.15 * twice + 0.15 * changed + 0.15 * case.is_hurt(workload) + 0.2 * bool(quoted),
            [f"{ref} logged: {line}" for line in quoted[:1]],
            concern,
            # Which of the two is meant is known only if the program complains of this one.
            [(f"remove the second {setting.name} from {ref}", action.on(ref))] if quoted else [],
            next_step=f"decide which value of {setting.name} is meant, and remove the other",
        )
