"""Maps API tokens and single sign-on groups to roles, for both the API and the console."""

import hashlib
import hmac
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass

from pawl.config.settings import Oidc, Role, Secret, Token
from pawl.domain.errors import UsageError

ADMIN_TOKEN_VARIABLE = "PAWL_API_TOKEN"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Caller:
    """The holder of a token, or a person whom the identity provider has vouched for."""

    name: str
    roles: tuple[Role, ...]
    groups: tuple[str, ...] = ()
    """The groups that give a person their roles. A token has none."""

    @property
    def actor(self) -> str:
        return f"{self.name} (API)"

    def has(self, role: Role) -> bool:
        return any(held.includes(role) for held in self.roles)


class Keyring:
    """The configured tokens and groups. It keeps only digests of their secrets."""

    def __init__(self, tokens: list[Token], oidc: Oidc | None = None) -> None:
        self._roles = oidc.groups if oidc else {}
        self._provider = _digest(f"{oidc.issuer} {oidc.client_id} {oidc.client_secret.read()}") if oidc else b""
        self._callers: dict[bytes, Caller] = {}
        for token in tokens:
            if len(secret := token.secret.read()) < SHORTEST_TOKEN:
                raise UsageError(f"the token {token.name!r} is shorter than {SHORTEST_TOKEN} characters")
            self._add(secret, Caller(token.name, tuple(token.roles)))
        if os.environ.get(ADMIN_TOKEN_VARIABLE):
            self._add(Secret(env=ADMIN_TOKEN_VARIABLE).read(), Caller(ADMIN_TOKEN_VARIABLE, (Role.ADMIN,)))

    def __len__(self) -> int:
        return len(self._callers)

    def caller_with(self, authorization: str) -> Caller | None:
        scheme, _, secret = authorization.partition(" ")
        return self._callers.get(_digest(secret.strip())) if scheme.lower() == "bearer" else None

    def person(self, name: str, groups: Iterable[str]) -> Caller | None:
        """A person with the roles of their groups, or None if no group of theirs has one."""
        known = tuple(sorted(self._roles.keys() & groups))
        return Caller(name, tuple(sorted({self._roles[group] for group in known})), known) if known else None

    def seal(self, caller: Caller, secret: str) -> str:
        """An HMAC that binds a session's `secret` to the caller's token or provider, and reveals no secret.

        A person's name and groups follow it, so that their roles always come from the present configuration.
        """
        if caller.groups:
            return self._seal_person(json.dumps([caller.name, caller.groups]), secret)
        digest = next(digest for digest, holder in self._callers.items() if holder is caller)
        return hmac.new(secret.encode(), digest + caller.name.encode(), "sha256").hexdigest()

    def caller_behind(self, seal: str, secret: str) -> Caller | None:
        if person := seal.partition(" ")[2]:
            return self.person(*json.loads(person)) if seal == self._seal_person(person, secret) else None
        callers = self._callers.values()
        return next((caller for caller in callers if hmac.compare_digest(self.seal(caller, secret), seal)), None)

    def _seal_person(self, person: str, secret: str) -> str:
        return f"{hmac.new(secret.encode(), self._provider + person.encode(), 'sha256').hexdigest()} {person}"

    def _add(self, secret: str, caller: Caller) -> None:
        if (twin := self._callers.setdefault(_digest(secret), caller)) is not caller:
            raise UsageError(f"the tokens {twin.name!r} and {caller.name!r} have the same secret")


def _digest(secret: str) -> bytes:
    """Tokens are looked up by digest, so that the time taken says nothing about how nearly right a guess was."""
    return hashlib.sha256(secret.encode()).digest()
