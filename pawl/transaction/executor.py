"""The executor: journals each write and then sends it, and finds out what became of one whose response was lost."""

import time
from copy import deepcopy
from dataclasses import dataclass

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, controller_of, dig, labels_of
from pawl.domain.plans import Write
from pawl.domain.states import EntryState
from pawl.evidence.history import author_of
from pawl.ledger.journal import JournalEntry
from pawl.ledger.locks import Lock
from pawl.transaction.context import ClusterContext, with_retries, with_undo_retries
from pawl.transaction.drift import is_same_object, result_of, was_created_by, write_status_of
from pawl.transaction.runbook_jobs import fence_job, start_forward
from pawl.transaction.writer import BACKWARD, FENCE, FORWARD

FENCE_LABEL = "pawl/fence"


@dataclass(frozen=True)
class Executor:
    """Sends one transaction's writes under its lock, and keeps their journal entries up to date."""

    ctx: ClusterContext
    lock: Lock
    transaction: str

    @property
    def entries(self) -> list[JournalEntry]:
        return self.ctx.ledger.journal.of(self.transaction)

    def mark(self, entry: JournalEntry, state: EntryState, note: str = "") -> JournalEntry:
        return self.ctx.ledger.journal.mark(self.lock, entry, state, note)

    def send(self, write: Write, for_undo: bool = False) -> None:
        """Sends a write, with retries. Each try reads the object again, and gets its own journal entry."""
        with_retries(self.ctx, lambda: self._try(write, for_undo))

    def resolve(self, entry: JournalEntry) -> JournalEntry:
        """Finds out whether a write with no response was applied. If not, makes sure that it never can be."""
        return self.mark(entry, *with_undo_retries(self.ctx, lambda: self._outcome_of(entry)))

    def _try(self, write: Write, for_undo: bool) -> None:
        if self._landed_after_all(write):
            return
        live = self.ctx.kube.get(write.target)
        if write.verb == "evict" and write.refresh:
            if not is_same_object(live, write):
                return
            self._await_controller(live or {})
        after = result_of(write, live)
        version = dig(live, "metadata", "resourceVersion", default="")
        owners = dig(live, "metadata", "managedFields", default=[]) if write.verb == "patch" else []
        entry = self.ctx.ledger.journal.intend(self.lock, self.transaction, write, version, for_undo, owners)
        try:
            self._request(entry, live, after)
        except ClusterError as error:
            if not error.may_have_landed:
                self.mark(entry, EntryState.NOT_APPLIED, str(error))
                if write.verb == "evict" and write.refresh and error.status == 404:
                    return  # Its controller has replaced it first.
            elif self.resolve(entry).state is EntryState.APPLIED:
                return
            raise
        self.mark(entry, EntryState.APPLIED)

    def _request(self, entry: JournalEntry, live: Json | None, after: Json) -> None:
        manager, writer = BACKWARD if entry.for_undo else FORWARD, self.ctx.writer
        if entry.write.jobs:
            start_forward(self.ctx, entry)
        elif live is None:
            writer.create(after, manager, self.transaction)
        elif entry.write.verb == "evict":
            writer.evict(live, manager, self.transaction)
        else:
            writer.patch(live, after, manager, self.transaction)

    def _landed_after_all(self, write: Write) -> bool:
        """Whether an earlier try was applied. One may be in doubt, and a create may arrive after a timeout."""
        for entry in (entry for entry in self.entries if entry.write == write):
            if entry.state is EntryState.INTENDED and self.resolve(entry).state is EntryState.APPLIED:
                return True
            if write.verb == "create" and was_created_by(entry, self.ctx.kube.get(write.target)):
                self.mark(entry, EntryState.APPLIED)
                return True
        return False

    def _outcome_of(self, entry: JournalEntry) -> tuple[EntryState, str]:
        write, live = entry.write, self.ctx.kube.get(entry.write.target)
        absent = EntryState.NOT_APPLIED, "it never reached the cluster"
        if write.jobs:
            return absent if fence_job(self.ctx, entry) else (EntryState.APPLIED, "")
        if write.verb == "create":
            return (EntryState.APPLIED, "") if was_created_by(entry, live) else absent
        if live and live["metadata"]["uid"] == write.uid:
            live = self._fence(entry, live)
        if write.verb == "evict":
            return absent if is_same_object(live, write) else (EntryState.APPLIED, "")
        status = write_status_of(entry, live)
        authors = [author_of(live or {}, change.path) for change in status.ours]
        if any(author is None or author.manager == FORWARD for author in authors):
            return EntryState.APPLIED, ""
        # Whether or not ours came first, what the field holds now is someone else's.
        return (EntryState.CONFLICT, status.note) if status.interference is EntryState.CONFLICT else absent

    def _fence(self, entry: JournalEntry, live: Json) -> Json:
        """Bumps the resourceVersion, so that a delayed write fails its precondition, by adding and removing a label."""
        if live["metadata"]["resourceVersion"] == entry.resource_version:
            live = self._label(live, {**labels_of(live), FENCE_LABEL: entry.id})
        if FENCE_LABEL in labels_of(live):
            live = self._label(live, {key: value for key, value in labels_of(live).items() if key != FENCE_LABEL})
        return live

    def _label(self, live: Json, labels: dict[str, str]) -> Json:
        after = deepcopy(live)
        after["metadata"]["labels"] = labels
        return self.ctx.writer.patch(live, after, FENCE, self.transaction)

    def _await_controller(self, pod: Json) -> None:
        """Waits until the pod's controller has seen the new template, or it would recreate the old pod."""
        owner = controller_of(pod) or {}
        ref = Ref(kind=owner["kind"], namespace=pod["metadata"]["namespace"], name=owner["name"])
        give_up_at = time.monotonic() + self.ctx.config.timing.api_patience
        while (found := self.ctx.kube.get(ref)) and time.monotonic() < give_up_at:
            if dig(found, "status", "observedGeneration") == found["metadata"]["generation"]:
                return
            time.sleep(0.2)
