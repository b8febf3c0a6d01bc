"""Searches and lists incidents for the console, with an index of each incident's words."""

from collections.abc import Iterator

from pawl.domain.diff import Change
from pawl.domain.episodes import Opening
from pawl.domain.objects import Json, Value
from pawl.domain.redaction import one_line, redact_text
from pawl.domain.states import Outcome
from pawl.ledger.database import Store
from pawl.ledger.drills import STILL_OPEN
from pawl.ledger.incidents import AWAITS_AN_APPROVER, LIVE, NOT_AN_ENDED_DRILL, NOT_DORMANT, Incident

INDEXED_AT_ONCE = 2_000
FEW_MATCHES = 500
# Events are not committed in the order of their ids, so the last ones are read again. An alert joins an open
# incident with no event. Oldest first, so that an interrupted update resumes where it stopped.
_FIND_UNINDEXED = f"""
    SELECT id FROM (
        SELECT incident AS id, id AS event FROM audit WHERE incident IS NOT NULL AND id > %s - 100
        UNION ALL SELECT id, 0 FROM incidents WHERE {LIVE} AND greatest(updated_at, seen_at) > now() - interval '1 hour'
    ) stale GROUP BY id ORDER BY max(event)
"""
_RECORDED = """
    SELECT incident, kind, content FROM episode_entries WHERE incident = ANY(%(ids)s)
    UNION ALL SELECT incident, 'Proposal', preview FROM proposals WHERE incident = ANY(%(ids)s)
    UNION ALL SELECT id, 'Impact', impact FROM incidents WHERE id = ANY(%(ids)s) AND impact IS NOT NULL
"""
# Only text that has been redacted, or a search could spell out a credential.
_UPDATE_INDEX = """
    INSERT INTO incident_words (incident, words, last_event)
    SELECT i.id, lower(concat_ws(' ', i.id, i.parent, i.namespace, i.key, told.words, found.words, alerted.words,
                                 recorded.words)), coalesce(told.last, 0)
    FROM incidents i JOIN unnest(%s::text[], %s::text[]) recorded (id, words) USING (id),
    LATERAL (SELECT string_agg(DISTINCT concat_ws(' ', subject, actor, detail), ' ') AS words, max(id) AS last
             FROM audit WHERE incident = i.id) told,
    LATERAL (SELECT string_agg(DISTINCT concat_ws(' ', cause, finding ->> 'summary'), ' ') AS words
             FROM calibration WHERE incident = i.id) found,
    LATERAL (SELECT string_agg(DISTINCT labels ->> 'alertname', ' ') AS words
             FROM alerts WHERE incident = i.id) alerted
    ORDER BY i.id
    ON CONFLICT (incident) DO UPDATE SET words = excluded.words, last_event = excluded.last_event, as_of = now()
"""


def _texts_in(kind: str, stored: Json) -> Iterator[str]:
    """What an incident's page shows of one row of `_RECORDED`: symptoms, evidence, and the fields that were changed."""
    yield from stored.get("symptoms", []) if kind == Opening.__name__ else []
    for cause in stored.get("causes", []):
        yield from (cause["summary"], cause.get("next_step", ""), *cause.get("evidence", []))
    for write in (write for step in stored.get("steps", []) for write in step["writes"]):
        yield from (Change(path=change["path"]).field for change in write.get("changes", []))
    yield from (stored[effect]["summary"] for effect in ("latest", "worst") if effect in stored)


class IncidentFilter(Value):
    """Filters for a list of incidents."""

    words: list[str] = []
    outcome: Outcome | None = None
    drills: bool | None = None
    """True for drills only, False for real incidents only."""
    before: str | None = None


class IncidentSearch(Store):
    def matching(self, search: IncidentFilter, limit: int) -> list[Incident]:
        """Incidents that match, newest first. Every word or phrase has to occur, if only within a longer one."""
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
        where = f"{LIVE} AND {NOT_AN_ENDED_DRILL} AND NOT EXISTS ({done_by_hand})"
        return self._incidents(f"{where} ORDER BY updated_at DESC LIMIT %s", limit)

    def among(self, ids: list[str]) -> dict[str, Incident]:
        return {incident.id: incident for incident in self._incidents("id = ANY(%s)", ids)}

    def count_needs(self) -> int:
        """Counts what needs a person: pending proposals, incidents that are paging, open breakers and branches."""
        [row] = self._database.rows(
            f"""SELECT (SELECT count(*) FROM proposals WHERE state = 'pending' AND expires_at > now())
                     + (SELECT count(DISTINCT incident) FROM calls WHERE ended_by IS NULL)
                     + (SELECT count(*) FROM branches WHERE {AWAITS_AN_APPROVER})
                     + (SELECT count(*) FROM breakers
                        WHERE reset_at IS NULL AND (drill = '' OR drill IN ({STILL_OPEN}))) AS needs"""
        )
        return int(row["needs"])

    def _having(self, words: list[str]) -> tuple[str, list[object]]:
        """An SQL condition and its values, for incidents that hold all the words.

        Rare and common words need different query plans, and PostgreSQL's planner cannot tell them apart.
        """
        self._update_index()
        every_word = " AND ".join(["strpos(words, lower(%s)) > 0"] * len(words))
        matches = f"SELECT incident FROM incident_words WHERE {every_word}"
        few = [row["incident"] for row in self._database.rows(f"{matches} LIMIT %s", *words, FEW_MATCHES)]
        return ("id = ANY(%s)", [few]) if len(few) < FEW_MATCHES else (f"id IN ({matches})", [*words])

    def _update_index(self) -> None:
        [indexed] = self._database.rows("SELECT coalesce(max(last_event), 0) AS last FROM incident_words")
        stale = [row["id"] for row in self._database.rows(_FIND_UNINDEXED, indexed["last"])]
        for start in range(0, len(stale), INDEXED_AT_ONCE):
            texts: dict[str, set[str]] = {incident: set() for incident in stale[start : start + INDEXED_AT_ONCE]}
            with self._database.transaction() as db:
                rows = db.execute(_RECORDED, {"ids": list(texts)}).fetchall()
            for row in rows:
                texts[row["incident"]].update(_texts_in(row["kind"], row["content"]))
            shown = {text: one_line(redact_text(text)) for text in set().union(*texts.values())}
            words = ["\n".join(shown[text] for text in own) for own in texts.values()]
            self._database.rows(_UPDATE_INDEX, list(texts), words)

    def _incidents(self, condition: str, *params: object) -> list[Incident]:
        return self._database.load(Incident, f"SELECT * FROM incidents WHERE {condition}", *params)
