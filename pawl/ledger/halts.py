"""Orders to stop writing: the red button, and an undo that failed."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Database, durable
from pawl.ledger.locks import overlap

EVERYWHERE = "*"


class Halt(Value):
    """An order to stop writing, from `pawl stop`, a storm or a failed undo."""

    cluster: str
    scope: str
    actor: str
    reason: str
    since: datetime

    def __str__(self) -> str:
        return f"writes were stopped by {self.actor}: {self.reason}. `pawl resume` allows them again"


def halt_over(db: Connection, cluster: str, scope: str) -> Halt | None:
    halts = map(Halt.model_validate, db.execute("SELECT * FROM halts WHERE cluster IN (%s, '*')", [cluster]))
    return next((halt for halt in halts if halt.scope == EVERYWHERE or overlap(halt.scope, scope)), None)


def impose(db: Connection, cluster: str, scope: str, actor: str, reason: str) -> None:
    values = [cluster, scope, redact_text(actor), redact_text(reason)]
    if db.execute("INSERT INTO halts VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", values).rowcount:
        announce(db, None, scope, EventKind.WRITES_STOPPED, reason, actor, cluster)


class Halts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Halt]:
        return [Halt.model_validate(row) for row in self._database.rows("SELECT * FROM halts ORDER BY since")]

    @durable
    def over(self, cluster: str, scope: str) -> Halt | None:
        with self._database.transaction() as db:
            return halt_over(db, cluster, scope)

    @durable
    def stop_everything(self, actor: str, reason: str) -> None:
        with self._database.transaction() as db:
            impose(db, EVERYWHERE, EVERYWHERE, actor, reason)

    @durable
    def lift(self, cluster: str, actor: str) -> list[Halt]:
        """Lifts one cluster's halts, or with EVERYWHERE those of all clusters.

        `pawl stop` sets a single halt for all clusters, which is lifted in either case.
        """
        with self._database.transaction() as db:
            rows = db.execute("DELETE FROM halts WHERE cluster IN (%s, '*') OR %s = '*' RETURNING *", [cluster] * 2)
            lifted = [Halt.model_validate(row) for row in rows]
            for halt in lifted:
                announce(db, None, halt.scope, EventKind.WRITES_RESUMED, halt.reason, actor, halt.cluster)
            return lifted
