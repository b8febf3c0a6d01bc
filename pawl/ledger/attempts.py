"""What each action did to its target. Breakers, autonomy and case memory all learn from these rows."""

from enum import StrEnum

from pawl.domain.plans import Preview
from pawl.domain.reports import Result
from pawl.domain.states import State, Verdict
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection


class Effect(StrEnum):
    """What an action did to its target, as breakers and autonomy count it."""

    UNJUDGED = "unjudged"
    VOID = "void"
    HELPED = "helped"
    FAILED = "failed"
    HARMED = "harmed"
    LAPSED = "lapsed"
    """It helped, and then the symptom returned or the change was taken back."""

    @classmethod
    def of(cls, result: Result) -> "Effect":
        if result.verdict is Verdict.REGRESSED or result.state in (State.UNDONE_DEGRADED, State.UNDO_FAILED):
            return cls.HARMED
        if result.state is State.NOT_APPLIED:
            return cls.VOID
        if result.state is State.COMMITTED:
            return cls.HELPED
        if result.verdict and result.verdict.keeps:
            return cls.LAPSED
        return cls.UNJUDGED if result.says_nothing_of_the_plan else cls.FAILED


FAILURES = [Effect.FAILED, Effect.HARMED, Effect.LAPSED]


def begin(db: Connection, transaction: str, proposal: str, change: Preview, diagnosis: str | None) -> None:
    """Records an attempt for each action of a transaction that is opening.

    A fork's attempts count under its root incident, so that breakers and case memory see one incident.
    """
    for call in change.plan.calls:
        db.execute(
            """INSERT INTO attempts
                   (transaction, action, target, cluster, namespace, drill, incident, episode, earns, diagnosis)
               SELECT %s, %s, %s, i.cluster, i.namespace, coalesce(i.drill, ''), coalesce(i.root, i.id), p.episode,
                      i.drill IS NULL AND NOT i.beside_drill AND NOT r.by_hand AND i.root IS NULL, %s
               FROM proposals p JOIN incidents i ON i.id = p.incident JOIN runs r ON r.id = p.run WHERE p.id = %s
               ON CONFLICT DO NOTHING""",
            [transaction, call.action, str(call.target), diagnosis, proposal],
        )


def settle(db: Connection, transaction: str, result: Result) -> None:
    """Updates attempts, calibration, case memory and autonomy from a transaction's result.

    It runs in the database transaction that stores the result, so that no crash can lose a regression.
    """
    effect = Effect.of(result)
    db.execute("UPDATE attempts SET effect = %s WHERE transaction = %s", [effect, transaction])
    if result.verdict not in (None, Verdict.INCONCLUSIVE):
        db.execute(
            """UPDATE calibration SET measured = %s WHERE measured IS NULL
               AND id IN (SELECT diagnosis FROM attempts WHERE transaction = %s)""",
            [effect in (Effect.HELPED, Effect.LAPSED), transaction],
        )
    if effect is Effect.HELPED:
        db.execute(
            """INSERT INTO resolutions (transaction, incident, episode)
               SELECT DISTINCT transaction, incident, episode FROM attempts JOIN occurrences USING (incident, episode)
               WHERE transaction = %s AND teaches ON CONFLICT DO NOTHING""",
            [transaction],
        )
    else:
        db.execute("UPDATE resolutions SET held = false WHERE transaction = %s", [transaction])
    if effect is Effect.HARMED:
        _forfeit_trust(db, transaction)


def lapse(db: Connection, incident: str) -> None:
    """Marks an incident's kept changes as not having held, because its symptoms have returned."""
    db.execute(
        "UPDATE attempts SET effect = %s WHERE incident = %s AND effect = %s", [Effect.LAPSED, incident, Effect.HELPED]
    )
    db.execute("UPDATE resolutions SET held = false WHERE incident = %s", [incident])


def _forfeit_trust(db: Connection, transaction: str) -> None:
    actions = "SELECT DISTINCT cluster, namespace, action, incident FROM attempts WHERE transaction = %s AND earns"
    for row in db.execute(actions, [transaction]).fetchall():
        db.execute(
            """INSERT INTO trust VALUES (%(cluster)s, %(namespace)s, %(action)s, NULL, clock_timestamp())
               ON CONFLICT (cluster, namespace, action)
               DO UPDATE SET granted_by = NULL, counts_from = excluded.counts_from""",
            row,
        )
        detail = f"{row['action']} did harm in {row['namespace']}, so it needs approval there until it earns auto anew"
        announce(db, row["incident"], transaction, EventKind.AUTONOMY_FORFEITED, detail)
