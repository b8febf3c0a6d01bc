"""The console's sessions and failed sign-in attempts, which all replicas share."""

from pawl.domain.redaction import redact_text
from pawl.ledger.database import Store


class SignIns(Store):
    """A session's `key` is a hash of its cookie. Its `seal` ties it to a token or a person: see `Keyring.seal`."""

    def begin(self, key: str, seal: str, seconds: float, is_link: bool = False) -> None:
        self._database.rows("DELETE FROM sign_ins WHERE expires_at <= now()")
        self._database.rows(
            """INSERT INTO sign_ins (id, seal, is_link, expires_at)
               VALUES (%s, %s, %s, now() + %s * interval '1 second') ON CONFLICT DO NOTHING""",
            *(key, seal, is_link, seconds),
        )

    def seal_of(self, key: str) -> str | None:
        return self._one("SELECT seal FROM sign_ins WHERE id = %s AND NOT is_link AND expires_at > now()", key)

    def use_link(self, key: str) -> str | None:
        """Uses up a one-time sign-in link, and returns its seal."""
        return self._one("DELETE FROM sign_ins WHERE id = %s AND is_link AND expires_at > now() RETURNING seal", key)

    def end(self, key: str) -> None:
        self._database.rows("DELETE FROM sign_ins WHERE id = %s", key)

    def leave_notice(self, key: str, notice: str) -> None:
        """Stores a message to show on the session's next page."""
        self._database.rows("UPDATE sign_ins SET notice = %s WHERE id = %s", redact_text(notice), key)

    def take_notice(self, key: str) -> str | None:
        return self._one(
            """UPDATE sign_ins SET notice = NULL FROM sign_ins before
               WHERE sign_ins.id = %s AND before.id = sign_ins.id AND before.notice IS NOT NULL
               RETURNING before.notice""",
            key,
        )

    def count_try(self, address: str, window: float) -> int:
        """Counts a sign-in attempt, and returns the address's total in the window.

        Call it before checking the token, so that concurrent attempts cannot slip under the limit.
        """
        self._database.rows("DELETE FROM sign_in_tries WHERE until <= now()")
        [row] = self._database.rows(
            """INSERT INTO sign_in_tries AS old (address, until) VALUES (%s, now() + %s * interval '1 second')
               ON CONFLICT (address) DO UPDATE SET tries = old.tries + 1 RETURNING tries""",
            *(address, window),
        )
        return int(row["tries"])

    def forgive_try(self, address: str) -> None:
        self._database.rows("UPDATE sign_in_tries SET tries = greatest(tries - 1, 0) WHERE address = %s", address)

    def _one(self, query: str, key: str) -> str | None:
        return next((value for row in self._database.rows(query, key) for value in row.values()), None)
