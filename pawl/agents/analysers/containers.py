"""Reads what the kubelet says about a container: its image, its command, its limits and its probes."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from statistics import median_high

from kubernetes.utils import parse_quantity

from pawl.agents.analysers.corrections import changing, containers_in, setting
from pawl.agents.analysers.listeners import listeners_at_odds
from pawl.agents.analysers.matching import mistyped, peers_of, quotes, repository_of, the_only
from pawl.agents.analysers.statement import Statement
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import SLOWNESS, DiagnosisContext, has_data
from pawl.domain.diff import Change, Path
from pawl.domain.objects import Json, Ref, command_of, containers_of, dig
from pawl.evidence.networking import PROBES
from pawl.evidence.pods import is_serving
from pawl.evidence.reference_fields import values_at
from pawl.evidence.running_spec import allowance_of, running_spec_of

MEBIBYTE, MILLICORE = 2**20, Decimal("0.001")

NO_PROGRAM = r"executable file not found|exec: .*(no such file|permission denied)"
START_ALLOWANCE = 60
"""Seconds that a relaxed probe gives a program to start."""
_SET_ELSEWHERE = "raise the limit where it is set, since the template's container does not decide it"


def image(said: Statement) -> Iterator[Candidate]:
    """The image may become the one that it mistypes or, with no data at stake, the one other tag that runs here."""
    view = said.context.view
    still_serves = any(is_serving(pod, view.taken_at) for pod in view.pods_of(said.obj))
    stuck = ": the rollout is stuck, while older pods still serve" if still_serves else ""
    for path, container in said.containers:
        wanted = container["image"]
        running = {each["image"] for each in said.context.evidence.serving_containers} - {wanted}
        retagged = [] if has_data(said.obj) else [e for e in running if repository_of(e) == repository_of(wanted)]
        meant = mistyped(wanted, running) or the_only(retagged)
        text = f"give {said.ref} the image {meant}, which runs here"
        repairs = said.setting((*path, "image"), meant, text) if meant else []
        step = "check the image's name, the registry and the credentials"
        yield said.blames(f"{said.ref} cannot pull its image {wanted}{stuck}", repairs, step)


def program(said: Statement) -> Iterator[Candidate]:
    summary = f"{said.ref} cannot run its program, so look at its command"
    corrections = list(command(said)) or list(_options_as_program(said))
    yield from corrections or [said.blames(summary, (), "take the right command from its source")]


def _options_as_program(said: Statement) -> Iterator[Candidate]:
    """`command` takes the place of the image's entry point, and `args` are passed to it."""
    for path, container in said.containers:
        own = container.get("command", [])
        if own and own[0].startswith("-") and quotes(said.line, own[0]):
            text = f"move the command of {container['name']} in {said.ref} to its args, for the image's own program"
            args = Change(path=(*path, "args"), old=container.get("args"), new=command_of(container))
            repairs = changing(said.context, said.ref, [Change(path=(*path, "command"), old=own), args], text)
            yield said.blames(f"the command of {said.ref} begins with an option, and names no program", repairs, text)


def command(said: Statement) -> Iterator[Candidate]:
    """A command that fails at the word where one slip parts it from those that the same image runs well."""
    serving = said.context.evidence.serving_containers
    for (path, container), field in product(said.containers, ("command", "args")):
        siblings = {tuple(each.get(field, ())) for each in serving if each["image"] == container["image"]}
        own = container.get(field, [])
        meant = {tuple(words) for theirs in siblings for words in _aligned(own, [*theirs], siblings, said.line)}
        if len(meant) == 1 and tuple(own) not in siblings:
            text = f"correct the {field} of {container['name']} in {said.ref} by those that its image runs elsewhere"
            repairs = said.setting((*path, field), [*meant.pop()], text)
            yield said.blames(f"{said.ref} cannot run its program: there is a slip in its {field}", repairs, text)


def _aligned(own: list[str], theirs: list[str], siblings: set[tuple[str, ...]], line: str) -> Iterator[list[str]]:
    """The command without a mistyped, swapped or dropped word, at the first place where it differs from theirs."""
    at = next((at for at, (ours, other) in enumerate(zip(own, theirs, strict=False)) if ours != other), None)
    if at is None or not quotes(line, own[at]):
        return
    head, is_shared = theirs[: at + 1], sum([*each[: at + 1]] == theirs[: at + 1] for each in siblings) > 1
    # The wanted word may stand further on, in the place of one that is this container's own.
    other = own.index(theirs[at], at) if theirs[at] in own[at:] else at
    swapped = [*head, *own[at + 1 : other], own[at], *own[other + 1 :]]
    if mistyped(own[at], [theirs[at]]):
        yield [*head, *own[at + 1 :]]
    elif other > at and swapped[:other] == theirs[:other] and (len(own) == len(theirs) or own[at] in theirs):
        yield swapped
    elif theirs[at + 1 : at + 2] == [own[at]] or (at and is_shared and len(own) + 1 == len(theirs)):
        yield [*head, *own[at:]]


def memory(said: Statement) -> Iterator[Candidate]:
    context, ref = said.context, said.ref
    if context.is_on_a_bad_node(said.obj):
        return  # A node that is short of memory kills containers within their limits too.
    paths = {container["name"]: (*path, "resources", "limits", "memory") for path, container in said.containers}
    for container in containers_of(running_spec_of(context.view, said.obj)):
        name = container["name"]
        limit = allowance_of(context.view, said.obj, name, "limits", "memory")
        if said.warning.container not in ("", name) or not limit.amount:
            continue
        usual, repairs = _usual_limit(context, said.obj, container, "memory"), []
        for size in sorted({max(usual, 2 * limit.amount), max(usual, 4 * limit.amount, Decimal(128 * MEBIBYTE))}):
            if limit.is_settable and name in paths and size > 4 * MEBIBYTE:
                amount = f"{int(size) // MEBIBYTE}Mi"
                text = f"raise the memory limit of {ref} to {amount}, which only buys time if it leaks"
                repairs += said.setting(paths[name], amount, text)
        yield said.blames(f"{name} in {ref} is OOM-killed at its memory limit of {limit}", repairs, _SET_ELSEWHERE)


def analyse_throttling(context: DiagnosisContext) -> Iterator[Candidate]:
    """Finds a slow workload whose CPU limit is at most a tenth of a core, and a quarter of its neighbours'."""
    for workload in context.workloads:
        ref, slow = Ref.of(workload), [*context.own_errors(workload), *context.pod_warnings(workload, "Unhealthy")]
        slow = [each for each in slow if SLOWNESS.search(str(each))]
        if not slow or context.is_on_a_bad_node(workload):
            continue
        for path, container in containers_in(workload):
            limit = allowance_of(context.view, workload, container["name"], "limits", "cpu")
            usual = _usual_limit(context, workload, container, "cpu")
            if 0 < limit.amount <= 100 * MILLICORE and (not usual or 4 * limit.amount <= usual):
                amount = f"{int(max(usual, 500 * MILLICORE) / MILLICORE)}m"
                text, at = f"raise the CPU limit of {ref} to {amount}", (*path, "resources", "limits", "cpu")
                repairs = setting(context, ref, at, amount, text) if limit.is_settable else []
                summary = f"{container['name']} in {ref} seems throttled by its CPU limit of {limit}"
                yield Candidate(ref, summary, Finding.STATEMENT, slow[:2], repairs, _SET_ELSEWHERE, [ref])


def _usual_limit(context: DiagnosisContext, obj: Json, container: Json, resource: str) -> Decimal:
    limits = (dig(peer, "resources", "limits", resource) for peer in peers_of(context.view, obj, container))
    return Decimal(median_high([parse_quantity(limit) for limit in limits if limit] or [0]))


def probe(said: Statement) -> Iterator[Candidate]:
    """A probe is at fault only if it asks the wrong port or path, or too soon. Otherwise it is a symptom."""
    field = f"{said.found[1].lower()}Probe"
    for path, container in () if said.context.is_on_a_bad_node(said.obj) else said.containers:
        for handler in container.get(field, {}).keys() & {"httpGet", "tcpSocket", "grpc", "exec"}:
            yield from _probe(said, path, container, field, handler)


def _probe(said: Statement, path: Path, container: Json, field: str, handler: str) -> Iterator[Candidate]:
    context, spec, message = said.context, container[field], said.line
    port, asked = spec[handler].get("port"), spec[handler].get("path")
    # A pod's only container need not declare the ports to which its Services lead.
    services = context.view.services_of(said.obj) if len(said.spec["containers"]) == 1 else []
    targets = (each for service in services for _, each in values_at(service, "spec.ports[].targetPort"))
    ports = container.get("ports") or [{"containerPort": each} for each in targets if isinstance(each, int)]
    others = [each.message.lower() for each in context.pod_warnings(said.obj, "Unhealthy")]
    is_answered = any(f"{said.found[1].lower()} probe" in each and "statuscode:" in each for each in others)
    declared = [own["containerPort"] for own in ports if port in (own["containerPort"], own.get("name"))]
    allowance = spec.get("initialDelaySeconds", 0) + spec.get("periodSeconds", 10) * spec.get("failureThreshold", 3)
    if declared and "refused" in message and not is_answered and context.is_unready(said.obj):
        yield from listeners_at_odds(context, said.obj, container, declared[0], said.warning)
    fixes: list[tuple[Path, object]]
    if isinstance(port, int) and ports and not (is_answered or declared):
        what = f"asks port {port}, which its container does not declare"
        fixes = [((handler, "port"), (handler != "grpc" and own.get("name")) or own["containerPort"]) for own in ports]
    elif _says_what_is_wrong(context, said.ref, asked or "/"):
        return
    elif "HTTP response to HTTPS client" in message:
        what, fixes = "speaks HTTPS to a port that does not", [((handler, "scheme"), "HTTP")]
    elif re.search(r"statuscode: 40[0-5]", message):
        what = f"asks for the path {asked}, which the program does not serve"
        fixes = [((handler, "path"), other) for other in _other_paths(said, container, field)]
    elif said.warning.reason == "Killing" and allowance < START_ALLOWANCE / 2 and not is_answered:
        what = f"kills the container after {allowance} s, too soon for it to start"
        tries = math.ceil(START_ALLOWANCE / spec.get("periodSeconds", 10))
        longer = {"failureThreshold": tries} if field == "startupProbe" else {"initialDelaySeconds": START_ALLOWANCE}
        fixes = [((), spec | longer | {"timeoutSeconds": max(3, spec.get("timeoutSeconds", 1))})]
    elif handler == "exec" and re.search(r"not found|no such file|invalid option|unrecognized", message):
        what, fixes = "runs a command that cannot be run", []
    else:
        return
    which = f"the {field.removesuffix('Probe')} probe of {said.ref}"
    repairs = [e for at, value in fixes[:2] for e in said.setting((*path, field, *at), value, f"mend {which}")]
    step = f"find how {container['name']} answers health checks, and mend {which}"
    yield said.blames(f"{which} {what}", repairs, step)


def _says_what_is_wrong(context: DiagnosisContext, ref: Ref, path: str) -> bool:
    """Whether the program logs a failure that is about more than the probe's request."""
    asked = re.compile(rf"kube-probe|(GET|HEAD) {re.escape(path)}\s" + (f"|{re.escape(path)}" if path != "/" else ""))
    return any(not asked.search(each.text) for each in context.complaints_of(ref))


def _other_paths(said: Statement, container: Json, field: str) -> list[str]:
    """The paths of probes that pass in containers of the same image, this one's included, commonest first."""
    context, paths = said.context, Counter[str]()
    for owner in (each for each in context.view.workloads if each is said.obj or not context.is_unready(each)):
        failed = " ".join(each.message for each in context.pod_warnings(owner, "Unhealthy")).lower()
        passing = [name for name in PROBES if f"{name.removesuffix('Probe')} probe failed" not in failed]
        alike = [each for _, each in containers_in(owner) if each["image"] == container["image"]]
        paths.update(dig(each, name, "httpGet", "path") for each in alike for name in passing)
    return [path for path, _ in paths.most_common() if path not in (None, dig(container, field, "httpGet", "path"))]
