"""Authenticates tokens and gives their roles, for both the API and the console."""

import hashlib
import hmac
import os
from dataclasses import dataclass

from pawl.config.settings import Role, Secret, Token
from pawl.domain.errors import UsageError

EVERY_ROLE = "PAWL_API_TOKEN"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Caller:
    """The holder of a token."""

    name: str
    roles: tuple[Role, ...]

    @property
    def actor(self) -> str:
        return f"{self.name} (API)"

    def has(self, role: Role) -> bool:
        return any(held.includes(role) for held in self.roles)


class Keyring:
    """The configured tokens. It keeps only their digests."""

    def __init__(self, tokens: list[Token]) -> None:
        self._callers: dict[bytes, Caller] = {}
        for token in tokens:
            if len(secret := token.secret.read()) < SHORTEST_TOKEN:
                raise UsageError(f"the token {token.name!r} is shorter than {SHORTEST_TOKEN} characters")
            self._add(secret, Caller(token.name, tuple(token.roles)))
        if os.environ.get(EVERY_ROLE):
            self._add(Secret(env=EVERY_ROLE).read(), Caller(EVERY_ROLE, (Role.ADMIN,)))

    def __len__(self) -> int:
        return len(self._callers)

    def caller_with(self, authorization: str) -> Caller | None:
        scheme, _, secret = authorization.partition(" ")
        return self._callers.get(_digest(secret.strip())) if scheme.lower() == "bearer" else None

    def seal(self, caller: Caller, secret: str) -> str:
        """An HMAC that binds a session's `secret` to the caller's present token, and reveals neither."""
        digest = next(digest for digest, holder in self._callers.items() if holder is caller)
        return hmac.new(secret.encode(), digest + caller.name.encode(), "sha256").hexdigest()

    def caller_behind(self, seal: str, secret: str) -> Caller | None:
        callers = self._callers.values()
        return next((caller for caller in callers if hmac.compare_digest(self.seal(caller, secret), seal)), None)

    def _add(self, secret: str, caller: Caller) -> None:
        if (twin := self._callers.setdefault(_digest(secret), caller)) is not caller:
            raise UsageError(f"the tokens {twin.name!r} and {caller.name!r} have the same secret")


def _digest(secret: str) -> bytes:
    """Tokens are looked up by digest, so that the time taken says nothing about how nearly right a guess was."""
    return hashlib.sha256(secret.encode()).digest()
