"""What a branch's family has written or sent since a checkpoint, and what its destinations say of that now."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref
from pawl.domain.plans import digest
from pawl.domain.receipts import Effect, EffectState
from pawl.domain.states import EntryState, State
from pawl.ledger.branches import Branch
from pawl.ledger.families import Sent
from pawl.ledger.journal import Entry
from pawl.ledger.transactions import Record
from pawl.service.steering.workbench import ForkContext
from pawl.transaction.site import Site
from pawl.transaction.standing import standing_of, was_created_by

IN_FLIGHT_FOR = timedelta(seconds=30)
UNSETTLED = (EntryState.INTENDED, EntryState.UNDOING, EntryState.UNDO_FAILED)

_Status = tuple[EffectState, str]
"""An effect's state, and the reason for it."""


def effects_since(context: ForkContext, site: Site | None, branch: Branch, moment: datetime) -> list[Effect]:
    """The effects after `moment`. A person's decision replaces the state of one that would block the branch."""
    decisions = context.ledger.branches.decisions(branch.id)
    found = [*_writes(context, site, branch, moment), *_messages(context, branch, moment)]
    return [
        effect.model_copy(update={"state": decision.state, "decided_by": decision.actor})
        if effect.state.blocks and (decision := decisions.get(effect.id))
        else effect
        for effect in found
    ]


def _writes(context: ForkContext, site: Site | None, branch: Branch, moment: datetime) -> list[Effect]:
    """The writes to the cluster. All those of a transaction open at `moment` count, as no branch continues it."""
    ledger = context.ledger
    records = [record for member in ledger.families.members(branch.root) for record in ledger.transactions.of(member)]
    entries = [
        (entry, record)
        for record in records
        if record.closed_at is None or record.closed_at > moment
        for entry in ledger.journal.of(record.id)
        if entry.state is not EntryState.NOT_APPLIED and not (entry.for_undo or entry.write.refresh)
    ]
    effects: list[Effect] = []
    rewritten: set[tuple[Ref, tuple[str, ...]]] = set()
    for entry, record in sorted(entries, key=lambda pair: pair[0].journaled_at or moment, reverse=True):
        fields = {(entry.write.target, change.path) for change in entry.write.changes} or {(entry.write.target, ())}
        state, detail = _from_the_journal(entry, record, fields <= rewritten) or _from_the_cluster(site, entry)
        effects.append(Effect(id=entry.id, kind="cluster write", state=state, detail=detail, transaction=record.id))
        if state is EffectState.RECONCILED:
            rewritten |= fields
    return effects[::-1]


def _from_the_journal(entry: Entry, record: Record, rewritten: bool) -> _Status | None:
    """The state of a write, or None if only the cluster can tell."""
    if record.result.state is State.OPEN:
        return EffectState.PENDING, "its transaction is still open: let it end, or run `pawl recover`"
    if entry.state in UNSETTLED:
        return EffectState.PENDING, "its undo did not go through: try `pawl undo`"
    if entry.write.no_inverse:
        return EffectState.IRREVERSIBLE, "it has no inverse"
    if entry.write.jobs:
        undone = entry.state is EntryState.UNDONE
        if not undone and record.result.state is not State.COMMITTED:
            return EffectState.PENDING, "a runbook ran, and was neither kept nor undone"
        return (
            (EffectState.REVERTED, "its inverse Job completed")
            if undone
            else (EffectState.RECONCILED, "its Job completed")
        )
    return (EffectState.REVERTED, "a later commit has written the same fields") if rewritten else None


def _from_the_cluster(site: Site | None, entry: Entry) -> _Status:
    if site is None:
        return EffectState.PENDING, "its cluster cannot be asked from here"
    try:
        live = site.kube.get(entry.write.target)
    except ClusterError:
        return EffectState.PENDING, "the cluster gave no answer"
    standing = standing_of(entry, live)
    if not (standing.ours or (entry.write.verb == "create" and was_created_by(entry, live))):
        return EffectState.REVERTED, "the cluster no longer holds it"
    if entry.state is not EntryState.APPLIED:
        return EffectState.PENDING, f"the journal has it as {entry.state}, but the cluster holds it"
    if standing.interference:
        return EffectState.PENDING, "someone has changed a part of it"
    return EffectState.RECONCILED, "the cluster holds it, and the branch does not repeat it"


def _messages(context: ForkContext, branch: Branch, moment: datetime) -> Iterator[Effect]:
    """The messages sent, as one effect for each destination and state, because reminders can run into hundreds."""
    families = context.ledger.families
    sent = [*families.messages_since(branch.root, moment), *families.webhook_notices_since(branch.root, moment)]
    for destination, group in groupby(sorted(sent, key=lambda each: each.destination), lambda each: each.destination):
        to_slack = destination.startswith("slack/")
        counts, reachable = Counter[_Status](), to_slack
        for message in group:
            held = message.confirmed or (context.ask_slack(message) if reachable else None)
            reachable = reachable and held is not None  # One timeout is enough to know that Slack is out of reach.
            counts[_message_status(message, held)] += 1
        for (state, detail), count in counts.items():
            yield Effect(
                id=f"msg-{digest([destination, detail])[:10]}",
                kind="slack message" if to_slack else "webhook notice",
                state=state,
                detail=f"{count} {detail}",
            )


def _message_status(message: Sent, held: bool | None) -> _Status:
    if held:
        return EffectState.RECONCILED, "confirmed by the destination, and not sent again"
    if held is None:
        return EffectState.PENDING, "of which the destination has given no evidence"
    if datetime.now(UTC) - message.begun_at < IN_FLIGHT_FOR:
        return EffectState.PENDING, "that the destination does not have, but that may still arrive"
    return EffectState.REVERTED, "that never arrived, as the destination says"
