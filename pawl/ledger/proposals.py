"""Changes that wait for a yes, and what became of them."""

from datetime import datetime

from pawl.domain.errors import RefusedError
from pawl.domain.objects import Value
from pawl.domain.plans import Preview
from pawl.domain.redaction import redact_text
from pawl.domain.states import ProposalState
from pawl.ledger.audit import PAWL, announce
from pawl.ledger.database import Database, document, durable, new_id

WAITING = (ProposalState.PENDING, ProposalState.APPROVED)


class Proposal(Value):
    id: str
    run: str
    incident: str
    episode: int
    key: str
    state: ProposalState
    preview: Preview
    checkpoint: str | None
    decided_by: str | None
    note: str
    transaction: str | None
    expires_at: datetime


class Proposals:
    def __init__(self, database: Database) -> None:
        self._database = database

    @durable
    def add(self, proposal: str, run: str, key: str, preview: Preview, checkpoint: str | None, expiry: float) -> None:
        """A node that runs twice stores its proposal once."""
        with self._database.transaction() as db:
            added = db.execute(
                """INSERT INTO proposals (id, run, incident, episode, key, state, preview, checkpoint, expires_at)
                   SELECT %s, runs.id, incidents.id, episode, %s, %s, %s, %s, now() + %s * interval '1 second'
                   FROM runs JOIN incidents ON incidents.id = runs.incident WHERE runs.id = %s
                   ON CONFLICT DO NOTHING RETURNING incident""",
                [proposal, key, ProposalState.PENDING, document(preview), checkpoint, expiry, run],
            )
            for row in added.fetchall():
                announce(db, row["incident"], proposal, "proposed", preview.plan.summary)

    def get(self, proposal: str) -> Proposal | None:
        return next(iter(self._where("id = %s", proposal)), None)

    def of(self, incident: str) -> list[Proposal]:
        return self._where("incident = %s", incident)

    def waiting(self) -> list[Proposal]:
        return self._where("state = ANY(%s)", list(WAITING))

    def decide(self, proposal: str, state: ProposalState, actor: str = PAWL, note: str = "") -> None:
        """Of two people who answer at once, one is told what the other decided."""
        self._expire()
        sources = [ProposalState.PENDING] if state is ProposalState.APPROVED else list(WAITING)
        if not self._move(proposal, sources, (state, redact_text(actor), redact_text(note)), new_id("answer")):
            found = self._where("id = %s", proposal)[0]
            by = f" by {found.decided_by}" if found.state is not ProposalState.EXPIRED else ""
            past = "approved" if found.state in (ProposalState.USED, ProposalState.REFUSED) else found.state
            raise RefusedError(
                f"{proposal} was already {past}{by}" if by else f"{proposal} has expired: run Pawl again"
            )

    @durable
    def _move(self, proposal: str, sources: list[ProposalState], decision: tuple[str, str, str], answer: str) -> bool:
        """`answer` tells a repeat of this very call from another answer, even one by the same person."""
        state, actor, note = decision
        with self._database.transaction() as db:
            moved = db.execute(
                """UPDATE proposals SET state = %s, decided_by = %s, note = %s, answer = %s
                   WHERE id = %s AND state = ANY(%s) AND answer IS DISTINCT FROM %s RETURNING incident""",
                [state, actor, note, answer, proposal, sources, answer],
            ).fetchall()
            for row in moved:
                announce(db, row["incident"], proposal, state, note, actor)
            return bool(
                db.execute("SELECT 1 FROM proposals WHERE id = %s AND answer = %s", [proposal, answer]).rowcount
            )

    @durable
    def _expire(self) -> None:
        with self._database.transaction() as db:
            expired = db.execute(
                "UPDATE proposals SET state = %s WHERE state = ANY(%s) AND expires_at <= now() RETURNING id, incident",
                [ProposalState.EXPIRED, list(WAITING)],
            )
            for row in expired.fetchall():
                announce(db, row["incident"], row["id"], ProposalState.EXPIRED)
                db.execute(
                    "UPDATE incidents SET outcome = 'escalated' WHERE id = %s AND outcome = 'awaiting_approval'",
                    [row["incident"]],
                )

    def _where(self, condition: str, *params: object) -> list[Proposal]:
        self._expire()
        rows = self._database.rows(f"SELECT * FROM proposals WHERE {condition} ORDER BY created_at", *params)
        return [Proposal.model_validate(row) for row in rows]
