"""What the person on call can do: approve, reject, undo, investigate again, snooze, acknowledge, stop and resume.

These only write to the ledger, and queue slow work for the service's workers.
"""

from collections.abc import Callable
from contextlib import suppress

from pawl.domain.errors import ClusterError, RefusedError, UsageError
from pawl.domain.reports import Report
from pawl.domain.states import ProposalState
from pawl.ledger.audit import EventKind
from pawl.ledger.holds import EVERYWHERE, Halt, Snooze, SnoozeScope
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.outbox import OnCallPage
from pawl.ledger.proposals import Proposal
from pawl.ledger.queue import Job, JobKind
from pawl.service.namespaces import check_exists
from pawl.service.queries import changes_left_by, incident_of, waiting_proposal
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.resources import checked_name


def approvable(ledger: Ledger, subject: str) -> Proposal:
    """The proposal that `subject` names. Raises if a halt or a breaker blocks it, which would waste an approval."""
    proposal = waiting_proposal(ledger, subject)
    if proposal.blocked_by:
        raise RefusedError(f"{proposal.id} still waits, and cannot be approved now: {proposal.blocked_by}")
    return proposal


def approve(ledger: Ledger, subject: str, actor: str) -> Proposal:
    """Approves a proposal, and queues its run to resume.

    `subject` is the proposal, or the incident that waits for it.
    """
    proposal = approvable(ledger, subject)
    ledger.proposals.decide(proposal.id, ProposalState.APPROVED, actor)
    _queue(ledger, incident_of(ledger, proposal.incident), JobKind.RESUME, proposal.run, actor)
    return waiting_proposal(ledger, proposal.id)


def reject(ledger: Ledger, subject: str, actor: str, reason: str, overrule: bool = False) -> Report:
    """Rejects a proposal, and escalates its incident.

    With `overrule`, even one that is approved but not yet applied.
    """
    proposal = waiting_proposal(ledger, subject)
    ledger.proposals.decide(proposal.id, ProposalState.REJECTED, actor, reason, overrule)
    incident = incident_of(ledger, proposal.incident)
    why = ": ".join(filter(None, [f"{proposal.id} was rejected by {actor}", reason]))
    ended = incident.escalated(why)
    ledger.incidents.conclude(ended)
    ledger.incidents.end(proposal.run)
    return ended


def undo(ledger: Ledger, subject: str, actor: str) -> list[str]:
    """Queues an undo, and returns the ids of the transactions that it will revert."""
    incident, left = incident_of(ledger, subject), [record.id for record in changes_left_by(ledger, subject)]
    if not _queue(ledger, incident, JobKind.UNDO, subject.strip(), actor):
        raise RefusedError(f"the undo of {', '.join(left)} has already been asked for")
    ledger.audit.tell(incident.id, subject.strip(), EventKind.UNDO_ASKED_FOR, ", ".join(left), actor)
    return left


def investigate_again(ledger: Ledger, subject: str, actor: str) -> Incident:
    """Queues a new investigation, as after a proposal has expired or a person has changed something."""
    incident = incident_of(ledger, subject)
    if snooze := ledger.snoozes.over(incident.id, []):
        raise RefusedError(f"{snooze}. Hand it back first")
    if ledger.drills.has_ended(incident.drill):
        raise RefusedError(f"{incident.id} was a drill, and it is over")
    ledger.incidents.request_review(incident.id, _job(incident, JobKind.REVIEW, incident.drill or "", actor))
    return incident


def _queue(ledger: Ledger, incident: Incident, kind: JobKind, subject: str, actor: str) -> bool:
    return ledger.jobs.add(_job(incident, kind, subject, actor))


def _job(incident: Incident, kind: JobKind, subject: str, actor: str) -> Job:
    return Job(cluster=incident.cluster, namespace=incident.namespace, kind=kind, subject=subject, actor=actor)


LONGEST_SNOOZE = 7 * 86_400


def incident_scope(ledger: Ledger, subject: str) -> SnoozeScope:
    """What a snooze of an incident covers: its workload, and every object that its proposals would change."""
    incident = incident_of(ledger, subject)
    targets = {incident.key, *(target for proposal in ledger.proposals.of(incident.id) for target in proposal.targets)}
    place = {"cluster": incident.cluster, "namespace": incident.namespace}
    return SnoozeScope(**place, incident=incident.id, drill=incident.drill, targets=sorted(targets))


def namespace_scope(cluster: str, namespace: str) -> SnoozeScope:
    return SnoozeScope(cluster=cluster, namespace=checked_name(namespace))


def check_namespace(ledger: Ledger, scope: SnoozeScope, connect: Callable[[], tuple[str, KubeReader]]) -> bool:
    """Refuses to take over a mistyped namespace. `connect` gives the id and the client of the cluster at hand.

    If its cluster cannot be asked, it only returns False: a person must always be able to hold Pawl back.
    """

    def kube() -> KubeReader:
        try:
            cluster, client = connect()
        except UsageError as error:
            raise ClusterError(str(error)) from error
        if scope.cluster not in (cluster, EVERYWHERE):
            raise ClusterError("it is another cluster")
        return client

    with suppress(ClusterError):
        check_exists(ledger, scope.cluster, scope.namespace, kube)
        return True
    return False


def known_cluster(ledger: Ledger, named: str) -> str:
    """Checks that the ledger knows this cluster. A snooze under a mistyped id would silently have no effect."""
    if named != EVERYWHERE and named not in (known := ledger.clusters()):
        raise UsageError(f"the database knows no cluster {named[:80]!r}. It knows: {', '.join(known) or 'none'}")
    return named


def snooze(ledger: Ledger, scope: SnoozeScope, seconds: float, actor: str, reason: str = "") -> Snooze:
    """Stops proposals and writes in a scope for a time.

    Waiting proposals are withdrawn, and a change that has no verdict yet is undone.
    """
    if not 1 <= seconds <= LONGEST_SNOOZE:
        raise UsageError("you can take over for 1 second to 7 days")
    if any(run.by_hand and not run.unattended for run in ledger.incidents.runs_of(scope.incident or "")):
        raise RefusedError(f"{scope.incident} is a person's own action, which only Reject, Undo or `pawl stop` stops")
    begun = ledger.snoozes.begin(scope, seconds, actor, reason)
    for proposal in ledger.proposals.waiting():
        if proposal.namespace == scope.namespace and ledger.snoozes.over(proposal.incident, proposal.targets):
            ledger.proposals.withdraw(proposal.id, str(begun), actor)
    return begun


def end_snooze(ledger: Ledger, scope: SnoozeScope, actor: str) -> Snooze:
    """Ends a snooze early."""
    ended = ledger.snoozes.end(scope, actor)
    if not ended:
        raise RefusedError(f"nobody has taken over {scope.subject}")
    return ended[0]


def acknowledge(ledger: Ledger, subject: str, actor: str) -> list[OnCallPage]:
    """Acknowledges an incident's pages, and returns those that were open."""
    incident = incident_of(ledger, subject)
    ledger.proposals.see(incident.id)
    return ledger.pages.acknowledge(incident.id, actor)


def halt(ledger: Ledger, actor: str, reason: str) -> Halt | None:
    """The red button: stops all writes. A process with an open transaction then undoes it.

    If someone had pressed it already, it returns their halt, which stays as it is.
    """
    return ledger.halts.stop_everything(actor, reason)


def already_stopped(earlier: Halt) -> str:
    """What to tell someone who has pressed the red button after another."""
    return f"{earlier.actor} had already stopped all writes: {earlier.reason}. The audit trail has your reason too."


def resume(ledger: Ledger, cluster: str, actor: str) -> list[Halt]:
    """Lifts the red button, and that cluster's own halts."""
    return ledger.halts.lift(cluster, actor)
