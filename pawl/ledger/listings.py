"""Incidents as people look for them: by words, and by whether they are over."""

from pawl.domain.objects import Value
from pawl.domain.states import Outcome
from pawl.ledger.database import Database
from pawl.ledger.drills import STILL_OPEN
from pawl.ledger.incidents import LIVE, NOT_DORMANT, Incident

INDEXED_AT_ONCE = 2_000
FEW_MATCHES = 500
# Events are not committed in the order of their ids, so the last ones are read again. An alert joins an open
# incident with no event. Oldest first, so that a catch-up that is cut short is taken up where it ended.
_STALE = f"""
    SELECT id FROM (
        SELECT incident AS id, id AS event FROM audit WHERE incident IS NOT NULL AND id > %s - 100
        UNION ALL SELECT id, 0 FROM incidents WHERE {LIVE} AND greatest(updated_at, seen_at) > now() - interval '1 hour'
    ) stale GROUP BY id ORDER BY max(event)
"""
# Only text that was redacted when it was stored, or a search could spell out a credential.
_INDEX = """
    INSERT INTO incident_words (incident, words, last_event)
    SELECT i.id, lower(concat_ws(' ', i.id, i.parent, i.namespace, i.key, told.words, found.words, alerted.words)),
           coalesce(told.last, 0)
    FROM incidents i,
    LATERAL (SELECT string_agg(DISTINCT concat_ws(' ', subject, actor, detail), ' ') AS words, max(id) AS last
             FROM audit WHERE incident = i.id) told,
    LATERAL (SELECT string_agg(DISTINCT concat_ws(' ', cause, finding ->> 'summary'), ' ') AS words
             FROM calibration WHERE incident = i.id) found,
    LATERAL (SELECT string_agg(DISTINCT labels ->> 'alertname', ' ') AS words
             FROM alerts WHERE incident = i.id) alerted
    WHERE i.id = ANY(%s) ORDER BY i.id
    ON CONFLICT (incident) DO UPDATE SET words = excluded.words, last_event = excluded.last_event, as_of = now()
"""
_NOT_AN_ENDED_DRILL = f"(drill IS NULL OR drill IN ({STILL_OPEN}))"


class Search(Value):
    """Filters for a list of incidents."""

    words: list[str] = []
    outcome: Outcome | None = None
    drills: bool | None = None
    """True for drills only, False for real incidents only."""
    before: str | None = None


class Listings:
    """Searches and lists incidents."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def matching(self, search: Search, limit: int) -> list[Incident]:
        """Incidents that match, newest first. Every word has to occur, if only as part of a longer one."""
        conditions: list[tuple[object, str, list[object]]] = [
            *([(True, *self._having(search.words))] if search.words else []),
            (search.outcome, "outcome = %s", [search.outcome]),
            (search.drills is not None, "(drill IS NOT NULL) = %s", [search.drills]),
            (search.before, "(opened_at, id) < (SELECT opened_at, id FROM incidents WHERE id = %s)", [search.before]),
        ]
        where = " AND ".join([NOT_DORMANT, *(condition for wanted, condition, _ in conditions if wanted)])
        values = [value for wanted, _, own in conditions if wanted for value in own]
        return self._incidents(f"{where} ORDER BY opened_at DESC, id DESC LIMIT %s", *values, limit)

    def not_over(self, limit: int) -> list[Incident]:
        """Open incidents, last updated first. An action that a person chose is over once its run has ended."""
        done_by_hand = "SELECT 1 FROM runs WHERE incident = incidents.id AND by_hand AND ended_at IS NOT NULL"
        where = f"{LIVE} AND {_NOT_AN_ENDED_DRILL} AND NOT EXISTS ({done_by_hand})"
        return self._incidents(f"{where} ORDER BY updated_at DESC LIMIT %s", limit)

    def among(self, ids: list[str]) -> dict[str, Incident]:
        return {incident.id: incident for incident in self._incidents("id = ANY(%s)", ids)}

    def count_needs(self) -> int:
        """Counts what needs a person: pending proposals, incidents that are paging, and open breakers."""
        [row] = self._database.rows(
            f"""SELECT (SELECT count(*) FROM proposals WHERE state = 'pending' AND expires_at > now())
                     + (SELECT count(DISTINCT incident) FROM calls WHERE ended_by IS NULL)
                     + (SELECT count(*) FROM breakers
                        WHERE reset_at IS NULL AND (drill = '' OR drill IN ({STILL_OPEN}))) AS needs"""
        )
        return int(row["needs"])

    def _having(self, words: list[str]) -> tuple[str, list[object]]:
        """An SQL condition and its values, for incidents that hold all the words.

        Rare and common words need different query plans, and PostgreSQL's planner cannot tell them apart.
        """
        self._catch_up()
        every_word = " AND ".join(["strpos(words, lower(%s)) > 0"] * len(words))
        matches = f"SELECT incident FROM incident_words WHERE {every_word}"
        few = [row["incident"] for row in self._database.rows(f"{matches} LIMIT %s", *words, FEW_MATCHES)]
        return ("id = ANY(%s)", [few]) if len(few) < FEW_MATCHES else (f"id IN ({matches})", [*words])

    def _catch_up(self) -> None:
        """Brings the search index up to date."""
        [indexed] = self._database.rows("SELECT coalesce(max(last_event), 0) AS last FROM incident_words")
        stale = [row["id"] for row in self._database.rows(_STALE, indexed["last"])]
        for start in range(0, len(stale), INDEXED_AT_ONCE):
            self._database.rows(_INDEX, stale[start : start + INDEXED_AT_ONCE])

    def _incidents(self, condition: str, *params: object) -> list[Incident]:
        rows = self._database.rows(f"SELECT * FROM incidents WHERE {condition}", *params)
        return [Incident.model_validate(row) for row in rows]
