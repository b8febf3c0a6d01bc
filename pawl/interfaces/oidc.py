"""Asks an OpenID Connect provider who someone is: the authorization code flow with PKCE, through Authlib.

The state, the nonce and the PKCE verifier all derive from one secret that the browser holds. So Pawl stores nothing
until a sign-in has succeeded, and any replica can finish it.
"""

import hmac
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError

from pawl.config.settings import Oidc, Service
from pawl.domain.errors import OverloadedError, PawlError, RefusedError
from pawl.domain.redaction import printable, redact_text
from pawl.interfaces.web import OIDC_CALLBACK, console_url
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.tools.http import NoResponseError, ca_bundle, proxies_for, root_cause

TIMEOUT = 5
CLOCK_SKEW = 60
MAX_AT_ONCE = 8
"""Sign-ins that may wait for the provider. Each holds one of the threads that also take alerts."""
MAX_NAME = 254
MAX_REASON = 300


class _Session(OAuth2Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options["proxies"] = proxies_for(request.url or "")
        return super().send(request, **options)


class _Client(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = _Session


class IdentityProvider:
    """Each sign-in reads the provider's settings and keys afresh, so that neither is ever out of date."""

    def __init__(self, settings: Service, config: Oidc) -> None:
        self.callback = console_url(settings, OIDC_CALLBACK)
        self._config, self._client_secret = config, config.client_secret.read()
        self._ca_bundle = ca_bundle(config.ca_file)
        self._slots = threading.BoundedSemaphore(MAX_AT_ONCE)

    def sign_in_url(self, secret: str) -> str:
        with self._client() as client:
            derived = {purpose: _derive(secret, purpose) for purpose in ("state", "nonce", "code_verifier")}
            return str(client.create_authorization_url(self.callback, **derived)["url"])

    def identify(self, secret: str, answer: Mapping[str, str]) -> tuple[str, list[str]]:
        """The name and groups of the person whom the provider has sent back with `answer`."""
        if not secret or not hmac.compare_digest(answer.get("state", "").encode(), _derive(secret, "state").encode()):
            raise RefusedError("this sign-in has expired, or began in another browser or tab. Try again")
        if "code" not in answer:
            raise RefusedError(f"the identity provider said {_quoted(answer.get('error', 'nothing'))}")
        with self._client() as client:
            verifier = _derive(secret, "code_verifier")
            token = client.fetch_access_token(self.callback, code=answer["code"], code_verifier=verifier)
            audience: Any = {"aud": {"essential": True, "values": [self._config.client_id]}}
            claims = client.parse_id_token(token, _derive(secret, "nonce"), audience, leeway=CLOCK_SKEW)
            if claims is None:
                raise RefusedError("the identity provider sent no ID token")
            is_complete = {self._config.name_claim, self._config.groups_claim} <= claims.keys()
            if not is_complete and "userinfo_endpoint" in client.server_metadata:
                return self._person_in(client.userinfo(token={**token, "userinfo": claims}) | claims)
        return self._person_in(claims)

    def check(self) -> None:
        with self._client() as client:
            client.fetch_jwk_set()

    def _person_in(self, claims: Mapping[str, Any]) -> tuple[str, list[str]]:
        name_claim, groups_claim = self._config.name_claim, self._config.groups_claim
        name, groups = claims.get(name_claim), claims.get(groups_claim)
        if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME or not name.isprintable():
            raise RefusedError(f"the identity provider sent no usable {name_claim!r} claim to name you by")
        if name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise RefusedError(f"the identity provider has not verified the address {name}")
        if not isinstance(groups, list | str):
            raise RefusedError(
                f"the identity provider sent no {groups_claim!r} claim for {name}. Either you are in no group, "
                "or whoever runs Pawl has to correct service.oidc.scopes or groups_claim"
            )
        return name, [groups] if isinstance(groups, str) else list(map(str, groups))

    @contextmanager
    def _client(self) -> Iterator[_Client]:
        """Turns whatever goes wrong into a PawlError that a person can read."""
        config = self._config
        client = _Client(
            FrameworkIntegration("oidc"),
            client_id=config.client_id,
            client_secret=self._client_secret,
            issuer=config.issuer,
            server_metadata_url=f"{config.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *config.scopes])),
                "code_challenge_method": "S256",
                "default_timeout": TIMEOUT,
                "verify": self._ca_bundle,
                "trust_env": False,
            },
        )
        if not self._slots.acquire(blocking=False):
            raise OverloadedError("too many sign-ins are waiting for the identity provider. Try again, or use a token")
        try:
            yield client
        except requests.RequestException as error:
            reason = _quoted(root_cause(error))
            raise NoResponseError(f"the identity provider is not working ({reason}). API tokens still work") from error
        # Authlib raises the built-in errors for a document or a token of the wrong shape.
        except (AuthlibBaseError, JoseError, ValueError, RuntimeError, LookupError, TypeError, AttributeError) as error:
            raise RefusedError(f"the identity provider's answer was not accepted ({_quoted(error)})") from error
        finally:
            self._slots.release()


def check_oidc(settings: Service, config: Oidc) -> DoctorCheck:
    try:
        (provider := IdentityProvider(settings, config)).check()
    except PawlError as error:
        fix = "Check service.oidc, and that this machine can reach the issuer, through HTTPS_PROXY if need be."
        return DoctorCheck("single sign-on", CheckStatus.FAILED, str(error), fix)
    detail = f"{config.issuer} answers with its keys. Only a sign-in shows that the client and the groups are right"
    fix = f"Register {provider.callback} as the client's redirect URI, and sign in."
    return DoctorCheck("single sign-on", CheckStatus.UNCHECKED, detail, fix)


def _derive(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()


def _quoted(said: object) -> str:
    return printable(redact_text(str(said)))[:MAX_REASON]
