"""Who calls whom, as traces show it. They see the calls whose address is built in, or kept in a Secret."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.objects import Ref
from pawl.sensing.subjects import subject_of
from pawl.sensing.view import View
from pawl.tools.jaeger import Jaeger, Span

LOOK_BACK = 3600
"""Seconds of traces to read: enough to include calls that the fault has since stopped."""
TRACES = 20
MAX_SERVICES = 24
PEER_TAGS = ("server.address", "net.peer.name", "peer.service")


@dataclass(frozen=True)
class TracedCall:
    caller: Ref
    callee: Ref
    count: int
    failed: int

    def __str__(self) -> str:
        return f"{self.caller} called {self.callee} in {self.count} sampled spans, of which {self.failed} failed"


def read_calls(jaeger: Jaeger, view: View) -> tuple[list[TracedCall], list[str]]:
    """The calls between workloads that Jaeger's traces show, and notes on what could not be read."""
    names = sorted(name for name in jaeger.services() if subject_of({"service": _local(name, view)}, view))
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda name: jaeger.spans(name, view.taken_at - LOOK_BACK, TRACES), names[:MAX_SERVICES])
        spans = {span.id: span for listed in found for span in listed}
    owners = {key: _owner(span, view) for key, span in spans.items()}
    answered = {span.parent for span in spans.values()}
    seen: Counter[tuple[Ref, Ref, bool]] = Counter()
    for key, span in spans.items():
        # A callee that is down, or is a database, adds no span. The caller's own then names it.
        pairs = [(owners.get(span.parent) if span.parent else None, owners[key])]
        pairs += [] if key in answered else [(owners[key], _peer(span, view))]
        seen.update((one, other, span.tags.get("error") in (True, "true")) for one, other in pairs if one and other)
    calls = [
        TracedCall(caller, callee, seen[caller, callee, False] + seen[caller, callee, True], seen[caller, callee, True])
        for caller, callee in dict.fromkeys((caller, callee) for caller, callee, _ in seen)
        if caller != callee
    ]
    cut = f"traces were read for only {MAX_SERVICES} of {len(names)} services" if len(names) > MAX_SERVICES else ""
    gaps = [cut if names else f"Jaeger knows no service that is named after anything in {view.namespace}"]
    return calls, list(filter(None, gaps))


def _owner(span: Span, view: View) -> Ref | None:
    if span.tags.get("k8s.namespace.name", view.namespace) != view.namespace:
        return None
    pod = str(span.tags.get("k8s.pod.name", span.tags.get("host.name", "")))
    return subject_of({"pod": pod, "service": _local(span.service, view)}, view)


def _peer(span: Span, view: View) -> Ref | None:
    services = (view.find("Service", _local(str(span.tags[tag]), view)) for tag in PEER_TAGS if tag in span.tags)
    return next((Ref.of(service) for service in services if service), None)


def _local(name: str, view: View) -> str:
    """A service's name without the namespace. A mesh names a service NAME.NAMESPACE."""
    return name.partition(".svc")[0].removesuffix(f".{view.namespace}")
