"""Cleans up after processes that died: `recover`, the red button, and the first thing that every writer does."""

from dataclasses import dataclass, field

from pawl.domain.errors import PawlError, RefusedError
from pawl.domain.progress import Event
from pawl.domain.reports import Report
from pawl.domain.states import Outcome, ProposalState, State
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.ledger.transactions import Record
from pawl.service.lookup import incident_of
from pawl.service.options import Options
from pawl.service.sites import claim, site_of
from pawl.transaction.recovery import become_writer, undo_on_request, unsettled
from pawl.transaction.site import Site


@dataclass(frozen=True)
class Settlement:
    transactions: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else 3 if any(r.result.state.calls_a_person for r in self.transactions) else 0


def settle_namespace(site: Site, namespace: str) -> None:
    """The caller holds the namespace's claim, so whatever is unfinished there has no process."""
    held = site.ledger.locks.held()
    orphans = [r for r in unsettled(site) if r.namespace == namespace or (r.cluster, r.scope) not in held]
    for scope in {record.scope for record in orphans}:
        become_writer(site, scope).release()
    for run in site.ledger.incidents.unfinished(site.cluster, namespace):
        if run.by_hand:
            _end_abandoned(site.ledger, run)


def recover(options: Options) -> Settlement:
    with open_ledger() as ledger:
        return _settle_everything(options, ledger)


def stop(options: Options, actor: str, reason: str) -> Settlement:
    """Halts first, which needs only the ledger. A live writer then undoes its own work, and a dead one's is settled."""
    with open_ledger() as ledger:
        ledger.halts.stop_everything(actor, reason)
        options.listener(Event("stop", "no Pawl with this database will write until `pawl resume`"))
        return _settle_everything(options, ledger)


def undo(options: Options, subject: str, actor: str) -> Settlement:
    """Reverts a transaction, or all that an incident left in the cluster, newest first."""
    with open_ledger() as ledger:
        incident, subject = incident_of(ledger, subject), subject.strip()
        proposal = ledger.proposals.get(subject)
        wanted = proposal.transaction if proposal else subject
        records = [r for r in ledger.transactions.of(incident.id) if wanted in (incident.id, r.id)]
        held = [r for r in records if r.result.state in (State.COMMITTED, State.UNDO_FAILED, State.OPEN)]
        if not held:
            states = "".join(f"; {record.id} is {record.result.state}" for record in records)
            raise RefusedError(f"{subject} has left nothing to undo{states}")
        site = site_of(options, ledger, _run_of(ledger, held[-1]), to_undo=True)
        settlement = Settlement()
        try:
            for record in reversed(held):
                settlement.transactions.append(undo_on_request(site, record, actor))
        except PawlError as error:
            settlement.problems.append(f"{record.id} was not undone: {error}")
        if endings := ", ".join(f"{r.id} is {r.result.state}" for r in settlement.transactions):
            report = incident.report or Report(incident=incident.id, outcome=Outcome.ESCALATED)
            update = {"outcome": Outcome.ESCALATED, "reason": f"{actor} asked for an undo: {endings}"}
            ledger.incidents.conclude(report.model_copy(update=update))
        return settlement


def _settle_everything(options: Options, ledger: Ledger) -> Settlement:
    settlement = Settlement()
    doubted = [ledger.transactions.get(entry.transaction) for entry in ledger.journal.doubtful_creates()]
    for record in {r.id: r for r in filter(None, [*ledger.transactions.unsettled(), *doubted])}.values():
        run = _run_of(ledger, record)
        try:
            site = site_of(options, ledger, run, to_undo=True)
            become_writer(site, record.scope).release()
            if run.by_hand:
                with claim(site, run.namespace):
                    settle_namespace(site, run.namespace)
        except PawlError as error:
            settlement.problems.append(f"{record.id} could not be settled: {error}")
        after = ledger.transactions.get(record.id) or record
        if record.result.state is State.OPEN or after.result != record.result:
            settlement.transactions.append(after)
    return settlement


def _run_of(ledger: Ledger, record: Record) -> Run:
    return ledger.incidents.run(next(p.run for p in ledger.proposals.of(record.incident) if p.transaction == record.id))


def _end_abandoned(ledger: Ledger, run: Run) -> None:
    """Nobody expects a command that they typed earlier, and that died, to carry on by itself."""
    proposals = ledger.proposals.of(run.incident or "")
    if any(proposal.state is ProposalState.PENDING for proposal in proposals):
        return
    for proposal in proposals:
        if proposal.state is ProposalState.APPROVED:
            ledger.proposals.decide(proposal.id, ProposalState.SUPERSEDED, note="its process ended")
    incident = ledger.incidents.get(run.incident or "")
    if incident and incident.outcome in (Outcome.UNHEALTHY, Outcome.AWAITING_APPROVAL):
        kept = any(record.result.state is State.COMMITTED for record in ledger.transactions.of(incident.id))
        outcome = Outcome.IMPROVED if kept else Outcome.ESCALATED
        reason = "its process ended before it had finished"
        ledger.incidents.conclude(Report(incident=incident.id, namespace=run.namespace, outcome=outcome, reason=reason))
    ledger.incidents.end(run.id)
