"""Proposals: changes that wait for approval, and the decisions on them."""

from datetime import datetime

from pawl.domain.cases import Rationale
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Value
from pawl.domain.plans import DryRun
from pawl.domain.redaction import redact_text
from pawl.domain.states import ProposalState
from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.database import Connection, Store, document, new_id, transactional
from pawl.ledger.holds import Halts
from pawl.ledger.locks import namespace_scope
from pawl.ledger.outcomes import Breakers

WAITING = (ProposalState.PENDING, ProposalState.APPROVED)
_WITH_INCIDENTS = (
    "(SELECT p.*, i.cluster, i.namespace, i.drill FROM proposals p JOIN incidents i ON i.id = p.incident) joined"
)


class Proposal(Value):
    id: str
    run: str
    incident: str
    namespace: str
    drill: str | None
    episode: int
    key: str
    state: ProposalState
    preview: DryRun
    checkpoint: str | None
    decided_by: str | None
    note: str
    transaction: str | None
    expires_at: datetime
    created_at: datetime
    decided_at: datetime | None
    seen: bool
    """Someone has answered it or opened it. One that a command printed counts as seen."""
    grounds: Rationale
    blocked_by: str = ""
    """While it is pending, the halt or the open breaker that would refuse it now."""

    @property
    def targets(self) -> list[str]:
        return self.preview.plan.targets


class Proposals(Store):
    @transactional
    def add(
        self,
        db: Connection,
        proposal: str,
        run: str,
        key: str,
        preview: DryRun,
        checkpoint: str | None,
        expiry: float,
        grounds: Rationale,
    ) -> None:
        """Stores a pending proposal. It is idempotent, since a node may run twice."""
        added = db.execute(
            """INSERT INTO proposals
                   (id, run, incident, episode, key, state, preview, checkpoint, expires_at, grounds, seen)
               SELECT %s, runs.id, incidents.id, episode, %s, %s, %s, %s, now() + %s * interval '1 second', %s,
                      NOT unattended
               FROM runs JOIN incidents ON incidents.id = runs.incident WHERE runs.id = %s
               ON CONFLICT DO NOTHING RETURNING incident""",
            [proposal, key, ProposalState.PENDING, document(preview), checkpoint, expiry, document(grounds), run],
        )
        for row in added.fetchall():
            announce(db, row["incident"], proposal, EventKind.PROPOSED, preview.plan.summary)

    def get(self, proposal: str) -> Proposal | None:
        return next(iter(self._where("id = %s", proposal)), None)

    def of(self, incident: str) -> list[Proposal]:
        return self._where("incident = %s", incident)

    def waiting(self) -> list[Proposal]:
        return self._where("state IN ('pending', 'approved')")

    def pending(self, cluster: str | None = None) -> list[Proposal]:
        return self._where("state = 'pending' AND cluster = coalesce(%s, cluster)", cluster)

    def page(self, limit: int, before: str | None, state: ProposalState | None) -> list[Proposal]:
        """One page of proposals, newest first."""
        self.expire()
        rows = self._database.rows(
            f"""SELECT * FROM {_WITH_INCIDENTS} WHERE state = coalesce(%s, state)
               AND (%s::text IS NULL OR (created_at, id) < (SELECT created_at, id FROM proposals WHERE id = %s))
               ORDER BY created_at DESC, id DESC LIMIT %s""",
            *(state, before, before, limit),
        )
        return self._loaded(rows)

    def see(self, incident: str) -> None:
        query = "UPDATE proposals SET seen = true WHERE incident = %s AND state = 'pending' AND expires_at > now()"
        self._database.rows(query, incident)

    def expired_unseen(self, days: int) -> int:
        """Counts the proposals of real incidents that expired within `days` without anyone opening them."""
        self.expire()
        [row] = self._database.rows(
            """SELECT count(*) FROM proposals p JOIN incidents i ON i.id = p.incident WHERE i.drill IS NULL
               AND state = 'expired' AND NOT seen AND expires_at > now() - %s * interval '1 day'""",
            days,
        )
        return int(row["count"])

    @transactional
    def remind(self, db: Connection, cluster: str, before: float) -> None:
        """Announces each proposal that is about to expire, once, and never in the first half of its life."""
        due = db.execute(
            """UPDATE proposals p SET reminded = true FROM incidents i
               WHERE i.id = p.incident AND i.cluster = %s AND state = 'pending' AND NOT reminded
               AND expires_at > now()
               AND expires_at - now() < least(%s * interval '1 second', (expires_at - created_at) / 2)
               RETURNING p.id, incident, extract(epoch FROM expires_at - now()) AS left""",
            [cluster, before],
        )
        for row in due.fetchall():
            left = f"{row['left'] / 60:.0f} minutes" if row["left"] > 90 else f"{row['left']:.0f} s"
            announce(db, row["incident"], row["id"], EventKind.EXPIRING, f"it expires in {left}")

    def decide(
        self, proposal: str, state: ProposalState, actor: str = PAWL, note: str = "", overrule: bool = True
    ) -> None:
        """Records a decision. If two people answer at once, the second gets an error that gives the first's decision.

        With `overrule`, it may also withdraw an approval that has not been used yet.
        """
        self.expire()
        sources = list(WAITING) if overrule and state is not ProposalState.APPROVED else [ProposalState.PENDING]
        if not self._move(proposal, sources, (state, redact_text(actor), redact_text(note)), new_id("answer")):
            found = self._where("id = %s", proposal)[0]
            if found.state is ProposalState.EXPIRED:
                raise RefusedError(f"{proposal} has expired, and nothing was changed: have Pawl look again")
            why = f": {found.note}" if found.note else ""
            raise RefusedError(f"{proposal} was already {found.state.decision} by {found.decided_by}{why}")

    def withdraw(self, proposal: str, why: str, actor: str = PAWL) -> None:
        """Supersedes a pending or approved proposal. It leaves any other as it is."""
        decision = (ProposalState.SUPERSEDED, redact_text(actor), redact_text(why))
        self._move(proposal, list(WAITING), decision, new_id("answer"))

    @transactional
    def _move(
        self, db: Connection, proposal: str, sources: list[ProposalState], decision: tuple[str, str, str], answer: str
    ) -> bool:
        """Changes the state if it is one of `sources`, and returns whether this call did.

        `answer` is a unique id that tells a retry of this call from another answer, even one by the same person.
        """
        state, actor, note = decision
        moved = db.execute(
            """UPDATE proposals SET state = %s, decided_by = %s, note = %s, answer = %s, decided_at = now(),
                   seen = seen OR %s
               WHERE id = %s AND state = ANY(%s) AND answer IS DISTINCT FROM %s RETURNING incident""",
            [state, actor, note, answer, state != ProposalState.SUPERSEDED, proposal, sources, answer],
        ).fetchall()
        for row in moved:
            announce(db, row["incident"], proposal, state, note, actor)
            db.execute(
                "UPDATE incidents SET outcome = 'unhealthy' WHERE id = %s AND outcome = 'awaiting_approval'",
                [row["incident"]],
            )
        return bool(db.execute("SELECT 1 FROM proposals WHERE id = %s AND answer = %s", [proposal, answer]).rowcount)

    @transactional
    def expire(self, db: Connection) -> None:
        expired = db.execute(
            """UPDATE proposals SET state = 'expired' WHERE state IN ('pending', 'approved') AND expires_at <= now()
               RETURNING id, incident, seen"""
        )
        for row in expired.fetchall():
            announce(db, row["incident"], row["id"], ProposalState.EXPIRED, "" if row["seen"] else "unseen")
            db.execute(
                """UPDATE incidents SET outcome = 'escalated'
                   WHERE id = %s AND outcome IN ('awaiting_approval', 'unhealthy')""",
                [row["incident"]],
            )

    def _where(self, condition: str, *params: object) -> list[Proposal]:
        self.expire()
        rows = self._database.rows(f"SELECT * FROM {_WITH_INCIDENTS} WHERE {condition} ORDER BY created_at", *params)
        return self._loaded(rows)

    def _loaded(self, rows: list[Json]) -> list[Proposal]:
        proposals = list(map(Proposal.model_validate, rows))
        if all(proposal.state is not ProposalState.PENDING for proposal in proposals):
            return proposals
        halts, breakers = Halts(self._database).all(), Breakers(self._database).all_open()

        def with_obstacle(proposal: Proposal, cluster: str) -> Proposal:
            scopes = [(cluster, proposal.namespace, target, proposal.drill or "") for target in proposal.targets]
            obstacles = [
                *(halt for halt in halts if halt.covers(cluster, namespace_scope(proposal.namespace))),
                *(breaker for breaker in breakers if breaker.key in scopes),
            ]
            is_blocked = obstacles and proposal.state is ProposalState.PENDING
            return proposal.model_copy(update={"blocked_by": str(obstacles[0])}) if is_blocked else proposal

        return [with_obstacle(proposal, row["cluster"]) for proposal, row in zip(proposals, rows, strict=True)]
