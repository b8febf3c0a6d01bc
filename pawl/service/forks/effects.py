"""Finds what an incident and its branches have written or sent since a checkpoint, and whether each still stands."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby

from pawl.domain.errors import ClusterError
from pawl.domain.forks import EffectState, SideEffect
from pawl.domain.objects import Ref
from pawl.domain.plans import digest
from pawl.domain.states import EntryState, State
from pawl.ledger.forks import Branch, SentMessage
from pawl.ledger.journal import JournalEntry, TransactionRecord
from pawl.service.forks.context import ForkContext
from pawl.transaction.context import ClusterContext
from pawl.transaction.drift import was_created_by, write_status_of

IN_FLIGHT_FOR = timedelta(seconds=30)
UNSETTLED = (EntryState.INTENDED, EntryState.UNDOING, EntryState.UNDO_FAILED)

_Status = tuple[EffectState, str]
"""An effect's state, and the reason for it."""


def effects_since(
    context: ForkContext, ctx: ClusterContext | None, branch: Branch, moment: datetime
) -> list[SideEffect]:
    """The effects after `moment`. A person's decision replaces the state of one that would block the branch."""
    decisions = context.ledger.branches.decisions(branch.id)
    found = [*_writes(context, ctx, branch, moment), *_messages(context, branch, moment)]
    return [
        effect.model_copy(update={"state": decision.state, "decided_by": decision.actor})
        if effect.state.blocks and (decision := decisions.get(effect.id))
        else effect
        for effect in found
    ]


def _writes(context: ForkContext, ctx: ClusterContext | None, branch: Branch, moment: datetime) -> list[SideEffect]:
    """The writes since `moment`. Those of a transaction that was open then all count, since no branch continues it."""
    ledger = context.ledger
    records = [record for member in ledger.fork_trees.members(branch.root) for record in ledger.transactions.of(member)]
    entries = [
        (entry, record)
        for record in records
        if record.closed_at is None or record.closed_at > moment
        for entry in ledger.journal.of(record.id)
        if entry.state is not EntryState.NOT_APPLIED and not (entry.for_undo or entry.write.refresh)
    ]
    effects: list[SideEffect] = []
    rewritten: set[tuple[Ref, tuple[str, ...]]] = set()
    for entry, record in sorted(entries, key=lambda pair: pair[0].journaled_at or moment, reverse=True):
        fields = {(entry.write.target, change.path) for change in entry.write.changes} or {(entry.write.target, ())}
        state, detail = _from_the_journal(entry, record, fields <= rewritten) or _from_the_cluster(ctx, entry)
        effects.append(SideEffect(id=entry.id, kind="cluster write", state=state, detail=detail, transaction=record.id))
        if state is EffectState.RECONCILED:
            rewritten |= fields
    return effects[::-1]


def _from_the_journal(entry: JournalEntry, record: TransactionRecord, rewritten: bool) -> _Status | None:
    """The state of a write, or None if only the cluster can tell."""
    if record.result.state is State.OPEN:
        return EffectState.PENDING, "the change is still in progress: let it end, or run `pawl recover`"
    if entry.state in UNSETTLED:
        return EffectState.PENDING, "its undo did not go through: try `pawl undo`"
    if entry.write.no_inverse:
        return EffectState.IRREVERSIBLE, "it cannot be undone"
    if entry.write.jobs:
        if entry.state is EntryState.UNDONE:
            return EffectState.REVERTED, "the Job that undoes it completed"
        if record.result.state is State.COMMITTED:
            return EffectState.RECONCILED, "its Job completed"
        return EffectState.PENDING, "a runbook ran, and was neither kept nor undone"
    return (EffectState.REVERTED, "a later change has written the same fields") if rewritten else None


def _from_the_cluster(ctx: ClusterContext | None, entry: JournalEntry) -> _Status:
    if ctx is None:
        return EffectState.PENDING, "its cluster cannot be asked from here"
    try:
        live = ctx.kube.get(entry.write.target)
    except ClusterError:
        return EffectState.PENDING, "the cluster gave no answer"
    status = write_status_of(entry, live)
    if not (status.ours or (entry.write.verb == "create" and was_created_by(entry, live))):
        return EffectState.REVERTED, "the cluster no longer holds it"
    if entry.state is not EntryState.APPLIED:
        return EffectState.PENDING, f"Pawl's record has it as {entry.state}, but the cluster holds it"
    if status.interference:
        return EffectState.PENDING, "someone has changed a part of it"
    return EffectState.RECONCILED, "the cluster holds it, and the branch does not repeat it"


def _messages(context: ForkContext, branch: Branch, moment: datetime) -> Iterator[SideEffect]:
    """The messages sent, as one effect for each destination and state, because reminders can run into hundreds."""
    fork_trees = context.ledger.fork_trees
    sent = [*fork_trees.messages_since(branch.root, moment), *fork_trees.webhook_notices_since(branch.root, moment)]
    for destination, group in groupby(sorted(sent, key=lambda each: each.destination), lambda each: each.destination):
        to_slack = destination.startswith("slack/")
        counts, reachable = Counter[_Status](), to_slack
        for message in group:
            held = message.confirmed or (context.ask_slack(message) if reachable else None)
            reachable = reachable and held is not None  # One timeout is enough to know that Slack is out of reach.
            counts[_message_status(message, held)] += 1
        for (state, detail), count in counts.items():
            yield SideEffect(
                id=f"msg-{digest([destination, detail])[:10]}",
                kind="slack message" if to_slack else "webhook notice",
                state=state,
                detail=f"{count} {'message' if count == 1 else 'messages'} {detail}",
            )


def _message_status(message: SentMessage, held: bool | None) -> _Status:
    if held:
        return EffectState.RECONCILED, "confirmed by the destination, and not sent again"
    if held is None:
        return EffectState.PENDING, "that may or may not have arrived"
    if datetime.now(UTC) - message.begun_at < IN_FLIGHT_FOR:
        return EffectState.PENDING, "that the destination does not have, but that may still arrive"
    return EffectState.REVERTED, "that never arrived, as the destination says"
