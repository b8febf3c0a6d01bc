"""Snoozes, acknowledgements and the red button: how a person takes over from Pawl, and hands back."""

from pawl.domain.errors import RefusedError, UsageError
from pawl.ledger.calls import Call
from pawl.ledger.halts import EVERYWHERE, Halt
from pawl.ledger.ledger import Ledger
from pawl.ledger.snoozes import Scope, Snooze
from pawl.service.lookup import incident_of
from pawl.tools.resources import checked_name

LONGEST_SNOOZE = 7 * 86_400


def incident_scope(ledger: Ledger, subject: str) -> Scope:
    """What a snooze of an incident covers: its workload, and every object that its proposals would change."""
    incident = incident_of(ledger, subject)
    targets = {incident.key, *(target for proposal in ledger.proposals.of(incident.id) for target in proposal.targets)}
    place = {"cluster": incident.cluster, "namespace": incident.namespace}
    return Scope(**place, incident=incident.id, drill=incident.drill, targets=sorted(targets))


def namespace_scope(cluster: str, namespace: str) -> Scope:
    return Scope(cluster=cluster, namespace=checked_name(namespace))


def known_cluster(ledger: Ledger, named: str) -> str:
    """Checks that the ledger knows this cluster. A snooze under a mistyped id would silently have no effect."""
    if named != EVERYWHERE and named not in (known := ledger.clusters()):
        raise UsageError(f"the database knows no cluster {named[:80]!r}. It knows: {', '.join(known) or 'none'}")
    return named


def snooze(ledger: Ledger, scope: Scope, seconds: float, actor: str, reason: str = "") -> Snooze:
    """Stops proposals and writes in a scope for a time.

    Waiting proposals are withdrawn, and a change that has no verdict yet is undone.
    """
    if not 1 <= seconds <= LONGEST_SNOOZE:
        raise UsageError("a snooze lasts from 1 second to 7 days")
    begun = ledger.snoozes.begin(scope, seconds, actor, reason)
    for proposal in ledger.proposals.waiting():
        if proposal.namespace == scope.namespace and ledger.snoozes.over(proposal.incident, proposal.targets):
            ledger.proposals.withdraw(proposal.id, str(begun), actor)
    return begun


def hand_back(ledger: Ledger, scope: Scope, actor: str) -> Snooze:
    """Ends a snooze early."""
    ended = ledger.snoozes.end(scope, actor)
    if not ended:
        raise RefusedError(f"{scope.subject} is not snoozed")
    return ended[0]


def acknowledge(ledger: Ledger, subject: str, actor: str) -> list[Call]:
    """Acknowledges an incident's pages, and returns those that were open."""
    incident = incident_of(ledger, subject)
    ledger.proposals.see(incident.id)
    return ledger.calls.acknowledge(incident.id, actor)


def halt(ledger: Ledger, actor: str, reason: str) -> list[Halt]:
    """The red button: stops all writes. A process with an open transaction then undoes it."""
    ledger.halts.stop_everything(actor, reason)
    return ledger.halts.all()


def resume(ledger: Ledger, cluster: str, actor: str) -> list[Halt]:
    """Lifts the red button, and that cluster's own halts."""
    return ledger.halts.lift(cluster, actor)
