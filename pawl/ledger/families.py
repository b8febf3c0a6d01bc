"""What an incident and its branches have proposed, written and sent."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.ledger.database import Database

_MEMBERS = "SELECT id FROM incidents WHERE id = %s OR root = %s"


class Position(Value):
    """Which proposals and journal entries an incident had at one moment, each as a hash of its immutable part."""

    at: datetime
    approvals: list[str]
    journal: list[str]


class Sent(Value):
    """A message to Slack or a webhook. Unless it is `confirmed`, it may not have arrived."""

    destination: str
    key: str
    incident: str
    confirmed: bool
    begun_at: datetime


class Families:
    """Queries over a root incident and all its forks."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def members(self, family: str) -> list[str]:
        return [row["id"] for row in self._database.rows(_MEMBERS, family, family)]

    def position(self, incident: str | None) -> Position:
        [row] = self._database.rows(
            """SELECT clock_timestamp() AS at,
                   ARRAY(SELECT id || encode(sha256(convert_to(preview::text, 'UTF8')), 'hex') FROM proposals
                         WHERE incident = %s ORDER BY created_at, id) AS approvals,
                   ARRAY(SELECT j.id || encode(sha256(convert_to(write::text, 'UTF8')), 'hex')
                         FROM journal j JOIN transactions t ON t.id = j.transaction
                         WHERE t.incident = %s ORDER BY position) AS journal""",
            *(incident, incident),
        )
        return Position.model_validate(row)

    def messages_since(self, family: str, moment: datetime) -> list[Sent]:
        """The messages begun since `moment`. Each one's key names the incident, proposal or notice that it is about."""
        rows = self._database.rows(
            f"""WITH members AS ({_MEMBERS}), subjects (id, incident) AS (
                    SELECT id, id FROM members
                    UNION ALL SELECT p.id, incident FROM proposals p JOIN members m ON m.id = p.incident
                    UNION ALL SELECT a.id::text, incident FROM audit a JOIN members m ON m.id = a.incident)
                SELECT destination, key, incident, reference IS NOT NULL AS confirmed, begun_at
                FROM messages JOIN subjects ON subjects.id = split_part(key, '/', 2)
                WHERE begun_at > %s AND key NOT LIKE 'shown/%%' ORDER BY begun_at""",
            *(family, family, moment),
        )
        return [Sent.model_validate(row) for row in rows]

    def webhook_notices_since(self, family: str, moment: datetime) -> list[Sent]:
        rows = self._database.rows(
            f"""SELECT destination, 'notice/' || a.id AS key, incident, delivered_at IS NOT NULL AS confirmed,
                       a.at AS begun_at
                FROM deliveries d JOIN audit a ON a.id = d.audit WHERE a.incident IN ({_MEMBERS})
                AND destination LIKE 'webhook/%%' AND coalesce(delivered_at, 'infinity') > %s ORDER BY a.id""",
            *(family, family, moment),
        )
        return [Sent.model_validate(row) for row in rows]
