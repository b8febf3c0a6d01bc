"""Incidents with all that their pages can show."""

from datetime import timedelta

from pawl.domain.reports import DependencyGraph
from pawl.domain.states import EntryState, State
from pawl.ledger.outcomes import BreakerScope
from tests.support.objects import NAMESPACE, ref
from tests.support.past import HELPED, USELESS, played
from tests.support.slack.incidents import CLUSTER, Trouble, change

DESK, LOANS, INDEX = (ref("Deployment", name) for name in ("desk", "loans", "index"))


def pictured(trouble, severities=(2.4, 2.5, None, 2.3, 0.8, 0)):
    cause, database = trouble.cause.ref, trouble.ledger.database
    edges = [(DESK, LOANS), (LOANS, cause), (DESK, cause), (cause, INDEX)]
    graph = DependencyGraph(nodes=[cause, DESK, LOANS, INDEX], edges=edges, ailing=[DESK], causes=[cause])
    trouble.ledger.charts.keep_graph(trouble.id, graph)
    for age, severity in enumerate(reversed(severities)):
        values = trouble.id, timedelta(seconds=10 * age), severity
        database.rows("INSERT INTO severities VALUES (%s, now() - %s, %s)", *values)
    return trouble


def applied(trouble):
    """Through the gates and the journal."""
    ledger = trouble.begin().ledger
    for gate in ("idempotency", "breaker", "precondition", "dry run"):
        ledger.audit.record(trouble.id, trouble.proposal, f"{gate} gate passed")
    with ledger.locks.acquire(CLUSTER, "cluster", lease=3600, patience=0, waiting=print) as lock:
        entry = ledger.journal.intend(lock, trouble.record.id, trouble.preview.writes[0], "1", False)
        ledger.journal.mark(lock, entry, EntryState.APPLIED)
    return trouble


def repaired(ledger, key="deployment/index"):
    """At the second attempt."""
    trouble = pictured(Trouble(ledger, key))
    applied(trouble.propose(change("point service/index at port 8081", new=8081))).end(State.UNDONE)
    return applied(trouble.propose()).end(State.COMMITTED).conclude("resolved", "every symptom is gone")


def tripped(ledger):
    incident = [played(ledger, result) for result in (HELPED, USELESS, USELESS)][-1]
    circuit = BreakerScope(cluster=CLUSTER, namespace=NAMESPACE, target="deployment/index")
    ledger.breakers.trip(circuit, incident.id, "changes to it failed in 2 incidents in a row")
    return ledger.breakers.open_on(circuit)


def every_page(waiting, kept):
    tabs = [
        f"/incidents/{each.id}{tab}"
        for each in (waiting, kept)
        for tab in ("", "/run", "/branches", "/audit", "/postmortem")
    ]
    confirming = [f"/incidents/{kept.id}/undo", f"/incidents/{waiting.id}/take-over", "/stop"]
    return ["/", "/incidents", *tabs, *confirming, "/controls", "/calibration", "/incidents/inc-0"]
