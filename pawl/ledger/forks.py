"""Stored forks, and what an incident and its forks have proposed, written and sent.

Nothing here writes to a parent's rows.
"""

from datetime import datetime

from pawl.domain.errors import RefusedError
from pawl.domain.forks import EffectState, GateFindings, Steering
from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.domain.reports import Report
from pawl.ledger.audit import EventKind, announce, append
from pawl.ledger.database import Connection, Store, document, transactional
from pawl.ledger.holds import pause
from pawl.ledger.incidents import AWAITS_AN_APPROVER, store_outcome

MAX_BRANCHES = 100
_WITH_PARENTS = "(SELECT b.*, i.parent, i.root FROM branches b JOIN incidents i USING (id)) with_parents"


class InheritedState(Value):
    """What a fork inherits from the incidents in its tree. It never inherits an approval."""

    proposals: list[str] = []
    kept: list[str] = []
    """Transactions whose effects remain, and that the branch does not repeat."""


class Fork(Value):
    """A request to fork an incident at a checkpoint, with an edit."""

    id: str
    run: str
    parent: str
    parent_run: str
    checkpoint: str
    edit: Steering
    made_by: str
    authorised_by: str | None = None


class Branch(Fork):
    """A stored fork."""

    root: str
    pins: dict[str, str]
    """Configuration hashes that a person has accepted in place of the checkpoint's."""
    pinned_by: str | None
    findings: GateFindings | None
    """The results of the receipt's gates at the moment when the fork started."""
    heritage: InheritedState
    made_at: datetime
    started_at: datetime | None
    discarded_by: str | None


class EffectDecision(Value):
    """A person's decision on an effect that kept a fork from starting."""

    state: EffectState
    actor: str


class Branches(Store):
    @transactional
    def add(self, db: Connection, fork: Fork) -> None:
        actors = {
            "made_by": redact_text(fork.made_by),
            "authorised_by": fork.authorised_by and redact_text(fork.authorised_by),
        }
        values = {**dict(fork), **actors, "edit": document(fork.edit)}
        opened = db.execute(
            """INSERT INTO incidents
                   (id, parent, root, outcome, cluster, namespace, key, episode, drill, beside_drill)
               SELECT %(id)s, id, coalesce(root, id), 'unknown', cluster, namespace, key, episode, drill,
                      beside_drill
               FROM incidents WHERE id = %(parent)s ON CONFLICT DO NOTHING""",
            values,
        )
        if not opened.rowcount:
            return
        db.execute(
            """INSERT INTO runs (id, cluster, namespace, by_hand, config_path, context, incident, drill, ended_at)
               SELECT %(run)s, r.cluster, r.namespace, false, config_path, context, i.id, i.drill, now()
               FROM runs r, incidents i WHERE r.id = %(parent_run)s AND i.id = %(id)s""",
            values,
        )
        db.execute(
            """INSERT INTO branches (id, run, parent_run, checkpoint, edit, made_by, authorised_by)
               VALUES (%(id)s, %(run)s, %(parent_run)s, %(checkpoint)s, %(edit)s, %(made_by)s,
                       %(authorised_by)s)""",
            values,
        )
        db.execute(
            "INSERT INTO dependencies SELECT %(id)s, graph FROM dependencies WHERE incident = %(parent)s", values
        )
        edited = ", ".join(fork.edit.classes) or "unchanged"
        detail = f"from {fork.parent} at {fork.checkpoint}: {edited}"
        append(db, fork.id, fork.id, EventKind.FORKED, detail, fork.made_by)

    def get(self, branch: str) -> Branch | None:
        return next(iter(self._where("id = %s", branch)), None)

    def of(self, family: str) -> list[Branch]:
        """All forks of a root incident, oldest first."""
        return self._where("root = %s", family)

    def awaiting_an_approver(self) -> list[Branch]:
        return self._where(f"id IN (SELECT id FROM branches WHERE {AWAITS_AN_APPROVER})")

    @transactional
    def authorise(self, db: Connection, branch: str, actor: str) -> None:
        _lock_if_unstarted(db, branch)
        db.execute("UPDATE branches SET authorised_by = %s WHERE id = %s", [redact_text(actor), branch])
        append(db, branch, branch, EventKind.EDIT_AUTHORISED, "", actor)

    @transactional
    def pin(self, db: Connection, branch: str, pins: dict[str, str], actor: str) -> None:
        _lock_if_unstarted(db, branch)
        query = "UPDATE branches SET pins = %s, pinned_by = %s WHERE id = %s"
        db.execute(query, [document(pins), redact_text(actor), branch])
        append(db, branch, branch, EventKind.CONFIGURATION_PINNED, "", actor)

    @transactional
    def decide(self, db: Connection, branch: str, effect: str, decision: EffectDecision, reason: str) -> None:
        _lock_if_unstarted(db, branch)
        db.execute(
            "INSERT INTO decisions VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING",
            [branch, effect, decision.state, redact_text(decision.actor)],
        )
        append(db, branch, effect, f"effect {decision.state}", reason, decision.actor)

    def decisions(self, branch: str) -> dict[str, EffectDecision]:
        rows = self._database.rows("SELECT * FROM decisions WHERE branch = %s", branch)
        return {row["effect"]: EffectDecision.model_validate(row) for row in rows}

    @transactional
    def start(
        self,
        db: Connection,
        branch: Branch,
        findings: GateFindings,
        heritage: InheritedState,
        actor: str,
        unattended: bool,
        paused: bool,
    ) -> None:
        """Starts a fork. If two people start it at once, the second call does nothing."""
        started = db.execute(
            """UPDATE branches SET findings = %s, heritage = %s, started_at = now()
               WHERE id = %s AND started_at IS NULL AND discarded_by IS NULL""",
            [document(findings), document(heritage), branch.id],
        )
        if not started.rowcount:
            return
        db.execute("UPDATE runs SET ended_at = NULL, unattended = %s WHERE id = %s", [unattended, branch.run])
        db.execute("UPDATE incidents SET outcome = 'unhealthy', updated_at = now() WHERE id = %s", [branch.id])
        announce(db, branch.id, branch.id, EventKind.BRANCH_STARTED, f"a fork of {branch.parent}", actor)
        if paused:
            pause(db, branch.run, actor)

    @transactional
    def discard(self, db: Connection, branch: Branch, ended: Report, actor: str) -> None:
        """Ends a fork's run for good, with this report."""
        discarding = "UPDATE branches SET discarded_by = %s WHERE id = %s AND discarded_by IS NULL"
        if db.execute(discarding, [redact_text(actor), branch.id]).rowcount:
            db.execute("UPDATE runs SET ended_at = now() WHERE id = %s AND ended_at IS NULL", [branch.run])
            record = announce if branch.started_at else append  # Nobody was told of one that never started.
            record(db, branch.id, branch.id, EventKind.BRANCH_DISCARDED, "", actor)
            store_outcome(db, ended)

    def note_drift(self, branch: str, findings: GateFindings) -> None:
        """Stores new gate results for a fork that was resumed under another configuration than it started with."""
        self._database.rows("UPDATE branches SET findings = %s WHERE id = %s", document(findings), branch)

    def _where(self, condition: str, *params: object) -> list[Branch]:
        return self._database.load(Branch, f"SELECT * FROM {_WITH_PARENTS} WHERE {condition} ORDER BY made_at", *params)


def _lock_if_unstarted(db: Connection, branch: str) -> None:
    if not db.execute("SELECT 1 FROM branches WHERE id = %s AND started_at IS NULL FOR UPDATE", [branch]).rowcount:
        raise RefusedError(f"{branch} has started, so its first five gates can no longer be changed")


_TREE_MEMBERS = "SELECT id FROM incidents WHERE id = %s OR root = %s"


class LedgerPosition(Value):
    """Which proposals and journal entries an incident had at one moment, each as a hash of its immutable part."""

    at: datetime
    approvals: list[str]
    journal: list[str]


class SentMessage(Value):
    """A message to Slack or a webhook. Unless it is `confirmed`, it may not have arrived."""

    destination: str
    key: str
    incident: str
    confirmed: bool
    begun_at: datetime


class ForkTrees(Store):
    """Queries over a root incident and all its forks."""

    def members(self, family: str) -> list[str]:
        return [row["id"] for row in self._database.rows(_TREE_MEMBERS, family, family)]

    def repaired_during(self, branch: Branch) -> str | None:
        """Another member of the branch's tree that kept a repair after the branch started, and before it ended."""
        rows = self._database.rows(
            f"""SELECT incident FROM audit WHERE incident IN ({_TREE_MEMBERS}) AND incident <> %s
                AND event = 'committed' AND at BETWEEN %s AND (SELECT updated_at FROM incidents WHERE id = %s)""",
            *(branch.root, branch.root, branch.id, branch.started_at, branch.id),
        )
        return str(rows[0]["incident"]) if rows else None

    def position(self, incident: str | None) -> LedgerPosition:
        [row] = self._database.rows(
            """SELECT clock_timestamp() AS at,
                   ARRAY(SELECT id || encode(sha256(convert_to(preview::text, 'UTF8')), 'hex') FROM proposals
                         WHERE incident = %s ORDER BY created_at, id) AS approvals,
                   ARRAY(SELECT j.id || encode(sha256(convert_to(write::text, 'UTF8')), 'hex')
                         FROM journal j JOIN transactions t ON t.id = j.transaction
                         WHERE t.incident = %s ORDER BY position) AS journal""",
            *(incident, incident),
        )
        return LedgerPosition.model_validate(row)

    def messages_since(self, family: str, moment: datetime) -> list[SentMessage]:
        """The messages begun since `moment`. Each one's key names the incident, proposal or notice that it is about."""
        return self._database.load(
            SentMessage,
            f"""WITH members AS ({_TREE_MEMBERS}), subjects (id, incident) AS (
                    SELECT id, id FROM members
                    UNION ALL SELECT p.id, incident FROM proposals p JOIN members m ON m.id = p.incident
                    UNION ALL SELECT a.id::text, incident FROM audit a JOIN members m ON m.id = a.incident)
                SELECT destination, key, incident, reference IS NOT NULL AS confirmed, begun_at
                FROM messages JOIN subjects ON subjects.id = split_part(key, '/', 2)
                WHERE begun_at > %s AND key NOT LIKE 'shown/%%' ORDER BY begun_at""",
            *(family, family, moment),
        )

    def webhook_notices_since(self, family: str, moment: datetime) -> list[SentMessage]:
        return self._database.load(
            SentMessage,
            f"""SELECT destination, 'notice/' || a.id AS key, incident, delivered_at IS NOT NULL AS confirmed,
                       a.at AS begun_at
                FROM deliveries d JOIN audit a ON a.id = d.audit WHERE a.incident IN ({_TREE_MEMBERS})
                AND destination LIKE 'webhook/%%' AND coalesce(delivered_at, 'infinity') > %s ORDER BY a.id""",
            *(family, family, moment),
        )
