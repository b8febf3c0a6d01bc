"""Which requests a model or an external agent may send to a Service.

A GET can stop a program or show its secrets, and hostile text in a log may ask for one. So the path has to be one that
the cluster's specs, the configuration or a person names. Logs, events and annotations name none.
"""

import re
from collections.abc import Iterator

from pawl.agents.llm.session import ModelSession
from pawl.config.settings import stays_below_the_proxy
from pawl.domain.diff import read
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref, dicts_in, dig, running_containers
from pawl.domain.plans import ModelCheck
from pawl.evidence.checks import tcp_ports
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.health import ROUTING_KINDS
from pawl.evidence.networking import PROBES, templates_behind
from pawl.evidence.references import references_of

_PLAIN_PATH = re.compile(r"(/[\w.~-]+)*/?", re.ASCII)
_PATH_IN_WORDS = re.compile(r"(?:https?://[\w.:-]+|(?<![\w./]))(/[\w./~-]*[\w/])")
_PAGE_IN_WORDS = re.compile(r"([\w-]+) (?:page|endpoint|route|form|api)\b", re.IGNORECASE)
_ACTS_OR_REVEALS = re.compile(
    r"quit|abort|(?<![a-z])(shutdown|stop|kill|exit|halt|drain|restart|reload|refresh|reset|flush|purge|clear|delete"
    r"|remove|logout|admin|actuator|debug|pprof|env|config|secret|token|credential)s?(?![a-z])|dump|phpinfo",
    re.IGNORECASE,
)
"""Routes and people also name paths that nobody should request just to see the answer."""


def allowed_request(session: ModelSession, target: str, port: int | None, path: str) -> ModelCheck:
    """The request, if it keeps the limits. Raises UsageError or RefusedError."""
    ref = session.ref_to(target if "/" in target else f"service/{target}")
    service = session.context.view.objects.get(ref) if ref.group_kind == "Service" else None
    if service is None:
        raise UsageError(f"{ref} is no Service in {session.namespace}")
    if not dig(service, "spec", "selector") or dig(service, "spec", "type") == "ExternalName":
        raise RefusedError(f"{ref} selects no pods, and requests go only to pods")
    ports = tcp_ports(service)
    chosen = [each for each in ports if port in (None, each["port"])]
    if len(chosen) != 1:
        raise UsageError(f"give one of the TCP ports of {ref}: {', '.join(str(each['port']) for each in ports)}")
    allowed = {"/", *_paths_that_are_polled(session, service), *paths_of_users(session, ref)}
    if path not in allowed:
        raise RefusedError(f"only these paths may be requested there: {' '.join(sorted(allowed))}")
    [only] = chosen
    is_secure = only["port"] == 443 or "https" in f"{only.get('name')} {only.get('appProtocol')}".lower()
    return ModelCheck(service=ref, port=str(only["port"]), path=path, scheme="https" if is_secure else "http")


def paths_of_users(session: ModelSession, service: Ref) -> set[str]:
    """The paths that a route to the Service or the person's words name. "The login page" names /login."""
    view = session.context.view
    rules = [rule for route in view.all(*ROUTING_KINDS) for rule in _rules_that_lead_to(service, route, view)]
    nodes = dicts_in(rules)
    named = [dig(node, "path", "value") or node.get("path") for node in nodes]
    named += _PATH_IN_WORDS.findall(session.ask)
    named += [f"/{word.lower()}" for word in _PAGE_IN_WORDS.findall(session.ask)]
    plain = (path for path in named if isinstance(path, str) and _is_valid(path) and _PLAIN_PATH.fullmatch(path))
    return {path for path in plain if not _ACTS_OR_REVEALS.search(path)}


def _rules_that_lead_to(service: Ref, route: Json, view: ClusterState) -> Iterator[Json]:
    """A route's other rules name the paths of other programs, to which this one may rightly answer 404."""
    for reference in references_of(route, view):
        for field in ("backend", "backendRefs"):
            if reference.target == service and field in reference.path:
                yield read(route, reference.path[: reference.path.index(field)])


def _paths_that_are_polled(session: ModelSession, service: Json) -> set[str]:
    """The paths that the kubelet or a check requests there anyway.

    A lifecycle hook's is not among them, and neither is one with a query, which may be secret.
    """
    ref, templates = Ref.of(service), templates_behind(session.context.view, service)
    containers = [container for template in templates for container in running_containers(template["spec"])]
    probes = [request for container in containers for probe in PROBES if (request := dig(container, probe, "httpGet"))]
    paths = ["/" + request.get("path", "").removeprefix("/") for request in probes if not request.get("host")]
    declared = session.collector.config.checks
    paths += [check.path for check in declared if (check.namespace, check.service) == (ref.namespace, ref.name)]
    paths += [check.path for plan, _ in session.attempts for check in plan.checks if check.service == ref]
    return set(filter(_is_valid, paths))


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "?" not in path and len(path) < 2_000 and stays_below_the_proxy(path)
