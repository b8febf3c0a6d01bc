"""A pass is what a browser holds in place of a token: a random secret, sealed to the token that it was given for."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

from pawl.interfaces.keyring import Caller, Keyring
from pawl.ledger.ledger import Ledger

LIFETIME = 12 * 3_600
LINK_LIFETIME = 900


@dataclass(frozen=True)
class Pass:
    """A browser's session: a random secret that its cookie holds in place of an API token."""

    secret: str
    caller: Caller

    @property
    def key(self) -> str:
        return _key_of(self.secret)

    @property
    def csrf(self) -> str:
        return hmac.new(self.secret.encode(), b"csrf", "sha256").hexdigest()


class Passes:
    """Issues, finds and ends sessions. Each is sealed to the API token that signed in, and ends if that is removed."""

    def __init__(self, ledger: Ledger, keyring: Keyring) -> None:
        self._sign_ins, self._keyring = ledger.sign_ins, keyring

    def issue(self, caller: Caller, as_link: bool = False) -> Pass:
        """Begins a session. With `as_link`, the secret is for a short-lived sign-in link that works once."""
        issued = Pass(secrets.token_urlsafe(32), caller)
        lifetime = LINK_LIFETIME if as_link else LIFETIME
        self._sign_ins.begin(issued.key, self._keyring.seal(caller, issued.secret), lifetime, as_link)
        return issued

    def find(self, secret: str) -> Pass | None:
        seal = self._sign_ins.seal_of(_key_of(secret)) if secret else None
        caller = self._keyring.caller_behind(seal, secret) if seal else None
        if seal and not caller:
            self._sign_ins.end(_key_of(secret))  # Its token was removed. Restoring that must not revive it.
        return Pass(secret, caller) if caller else None

    def use_link(self, secret: str) -> Caller | None:
        seal = self._sign_ins.use_link(_key_of(secret))
        return self._keyring.caller_behind(seal, secret) if seal else None

    def end(self, session: Pass) -> None:
        self._sign_ins.end(session.key)


def _key_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
