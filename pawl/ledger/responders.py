"""Works out who is responsible for each live incident: a person, Pawl, or another incident.

If nobody is, the service pages a person.
"""

from enum import StrEnum

from pawl.domain.objects import Value
from pawl.domain.states import Outcome, ProposalState
from pawl.ledger.audit import EventKind
from pawl.ledger.database import Connection, Store, transactional
from pawl.ledger.holds import SNOOZE_COVERS
from pawl.ledger.incidents import LIVE, UNJUDGED_PULL_REQUESTS, WATCHED, Incident, store_outcome
from pawl.ledger.outbox import ESCALATION, open_page
from pawl.ledger.queue import STUCK_AFTER_FAILURES, JobKind


class ResponderKind(StrEnum):
    CALL = "call"
    """A person is being called."""
    PROPOSAL = "proposal"
    """A proposal waits for an answer."""
    PULL_REQUEST = "pull_request"
    """A pull request waits for its merge or its verdict. A person is called if that takes long."""
    PERSON = "person"
    """A person has taken over or paused the run, or has acknowledged its call or rejected its proposal."""
    PAWL = "pawl"
    """Pawl is working on it."""
    INCIDENT = "incident"
    """Its remaining symptoms are another incident's."""


class Responder(Value):
    """Who has an incident."""

    kind: ResponderKind
    name: str = ""
    """The person, the proposal or the other incident."""

    def __str__(self) -> str:
        return {
            ResponderKind.CALL: "a person is being called",
            ResponderKind.PROPOSAL: f"{self.name} waits for an answer",
            ResponderKind.PULL_REQUEST: f"it waits for the pull request of {self.name}",
            ResponderKind.PERSON: f"{self.name} has it",
            ResponderKind.PAWL: "Pawl is working on it",
            ResponderKind.INCIDENT: f"what remains belongs to {self.name}",
        }[self.kind]


_PERSON_TAKES_IT = [EventKind.ACKNOWLEDGED, ProposalState.REJECTED]
_PASSES_IT_ON = [
    *(EventKind.LOOK_ASKED_FOR, EventKind.UNDO_ASKED_FOR, EventKind.SNOOZE_ENDED),
    *(EventKind.REOPENED, EventKind.PROPOSED, EventKind.NEEDS_A_PERSON),
]
# The incident `i` and the branches of its present episode, which work on the same symptoms.
_TREE = "SELECT i.id UNION ALL SELECT id FROM incidents WHERE root = i.id AND episode = i.episode"
_JOBS = "jobs j WHERE (j.cluster, j.namespace) = (i.cluster, i.namespace)"
_IS_STUCK = f"EXISTS (SELECT 1 FROM {_JOBS} AND failures >= {STUCK_AFTER_FAILURES})"
_RESPONDER = f"""
    SELECT * FROM (
        SELECT 1 AS rank, 'call' AS kind, '' AS name FROM calls WHERE incident IN ({_TREE}) AND ended_by IS NULL
        UNION ALL SELECT 2, 'proposal', id FROM proposals
            WHERE incident IN ({_TREE}) AND state = 'pending' AND expires_at > now()
        UNION ALL SELECT 4, 'pull_request', proposal FROM {UNJUDGED_PULL_REQUESTS} AND p.incident IN ({_TREE})
        UNION ALL SELECT 3, 'person', actor FROM snoozes s WHERE {SNOOZE_COVERS.format(targets="ARRAY[i.key]")}
        UNION ALL SELECT 4, 'person', actor FROM pauses JOIN runs r ON r.id = run
            WHERE incident = i.id AND ended_at IS NULL AND until > now()
        UNION ALL SELECT 5, 'pawl', '' FROM runs r WHERE incident IN ({_TREE}) AND ended_at IS NULL AND NOT {_IS_STUCK}
            AND NOT EXISTS (SELECT 1 FROM pauses WHERE run = r.id AND until > now())
        UNION ALL SELECT 5, 'pawl', '' FROM {_JOBS} AND NOT {_IS_STUCK}
            AND (kind = '{JobKind.UNDO}' OR kind = '{JobKind.REVIEW}' AND due_at > i.updated_at)
        UNION ALL SELECT 6, 'person', actor FROM (
                SELECT * FROM audit WHERE incident = i.id AND event = ANY(%(turns)s) ORDER BY id DESC LIMIT 1) last
            WHERE event = ANY(%(takes)s) AND coalesce(at > now() - %(patience)s * interval '1 second', true)
        UNION ALL SELECT 7, 'incident', id FROM incidents
            WHERE i.covered AND NOT covered AND (cluster, namespace) = (i.cluster, i.namespace)
            AND opened_at <= i.updated_at AND root IS NULL AND drill IS NOT DISTINCT FROM i.drill AND {WATCHED}
    ) each ORDER BY rank LIMIT 1
"""
_EVENTS = {"takes": _PERSON_TAKES_IT, "turns": [*_PERSON_TAKES_IT, *_PASSES_IT_ON]}
_LAST_UPDATE = f"(SELECT max(updated_at) FROM incidents WHERE id IN ({_TREE}))"
# A run of the service measures the symptoms as it ends. After any other update, the watcher gets time to do that.
_WITHOUT_A_RESPONDER = f"""
    SELECT * FROM (SELECT * FROM incidents WHERE cluster = %(cluster)s AND root IS NULL AND {WATCHED}) i
    WHERE NOT EXISTS ({_RESPONDER}) AND ({_LAST_UPDATE} <= now() - %(grace)s * interval '1 second'
        OR EXISTS (SELECT 1 FROM runs WHERE incident = i.id AND unattended AND ended_at >= {_LAST_UPDATE}))
"""


class Responders(Store):
    @transactional
    def of(self, db: Connection, incidents: list[str]) -> dict[str, Responder]:
        """Who has each of these incidents. One that is over, or that nobody has, is left out."""
        query = f"SELECT i.id, r.* FROM incidents i, LATERAL ({_RESPONDER}) r WHERE i.id = ANY(%(ids)s) AND {LIVE}"
        rows = db.execute(query, {**_EVENTS, "ids": incidents, "patience": None})
        return {row["id"]: Responder.model_validate(row) for row in rows}

    @transactional
    def without_a_responder(self, db: Connection, cluster: str, patience: float, grace: float) -> list[Incident]:
        """The incidents that nobody has.

        An acknowledgement or a rejection counts for `patience` seconds. A change that no run of the service has
        measured, such as an undo, gets `grace` seconds to show its effect.
        """
        rows = db.execute(_WITHOUT_A_RESPONDER, {**_EVENTS, "cluster": cluster, "patience": patience, "grace": grace})
        return list(map(Incident.model_validate, rows))

    @transactional
    def call_a_person(self, db: Connection, incident: Incident, reason: str) -> None:
        """Escalates an incident and calls a person, unless it has changed since it was read."""
        unchanged = "SELECT 1 FROM incidents WHERE id = %s AND updated_at = %s FOR NO KEY UPDATE"
        if db.execute(unchanged, [incident.id, incident.updated_at]).rowcount:
            if incident.outcome not in (Outcome.ESCALATED, Outcome.IMPROVED):
                store_outcome(db, incident.escalated(reason))
            open_page(db, incident.id, f"episode {incident.episode}", ESCALATION, reason)
