"""Decides from a value's name whether it is a credential.

The name is read as words, so `TOKEN_SERVICE_URL` is a URL. A ConfigMap's value also counts as a credential if a
container reads it into a variable that is named like one.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from pawl.domain.objects import Json, dig, name_of

Span = tuple[int, int]
"""Where a credential starts and ends in a text."""


LONGEST_NAME = 200
LONGEST_HARMLESS_VALUE = 300


class CredentialKind(Enum):
    """What a name says that its value is."""

    PASSWORD = auto()
    """Chosen by a person, so it may be a number or several words."""
    TOKEN = auto()
    """A token, key or secret. These words also name services and stand in sentences."""
    SEVERAL = auto()
    """A plural: a list of credentials, or a count such as `MAX_TOKENS`."""
    DOUBTFUL = auto()
    """It may be about a credential or be one, as `API_KEY_USER` or a bare `key`. Only an opaque value is hidden."""


OPAQUE = re.compile(r"(?=[A-Za-z]{0,200}+\d)[A-Za-z0-9]{16,}+={0,2}(?![\w.:/-])")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(r".*(?:pass(?:word|wd|phrase|code)|pwd|pswd).*|pw|(?:db|root|bind|admin|user)pw")
_PASS = re.compile(r"(?!bypass|compass).*pass")
_TOKEN = re.compile(
    r".*(?:secret|token|credential|(?:api|access|private|secret|auth|app|master|license|signing|encryption)key)"
    r"|cred|psk|masterauth|userlist|netrc|dockerconfigjson|dockercfg"
)
_TOKEN_IF_LAST = re.compile(r"auth|authorization|cookie|salt|pepper|bearer|jwt|pat|hmac|sessionid")
_SEVERAL = re.compile(r".*(?:secrets|tokens|credentials|apikeys)|creds")
_FILE_TYPE = re.compile(r"txt|ya?ml|json|conf|cfg|ini|toml|xml|properties|env|pem")
_ABOUT_A_CREDENTIAL = re.compile(
    r"(?:ur[li]|host|hostname|addr|address|endpoint|server|service|svc|port|domain|file|filename|path|dir|directory"
    r"|location|name|namespace|ref|arn|user|username|ttl|timeout|lifetime|expiry|expiration|expire|age|interval|second"
    r"|minute|hour|day|m|length|len|size|count|limit|rate|budget|type|kind|mode|method|algorithm|format|policy|provider"
    r"|backend|source|issuer|audience|scope|region|version|enabled|disabled|required|encryption|authentication"
    r"|stdin|env|var|time|at)s?"
)
_WHOSE = re.compile(r"user|source|server|service|backend")
_NOT_A_CREDENTIAL = re.compile(
    r"(?:routing|partition|shard|sort|primary|foreign|unique|index|cache|queue|list|stream|lock|idempotency|topology"
    r"|label|annotation|taint|map|object|group|message|public|pub|password|missing|unknown|duplicate) keys?$"
    r"|(?:existing|pull) secrets?$|(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached) pass\b"
)
_SETTING = re.compile(
    r"true|false|yes|no|on|off|null|nil|none|undefined|~|enabled|disabled|required|optional|bearer|basic"
    r"|\*+|<\w+>|\[hidden\]",
    re.IGNORECASE,
)
_REFERENCE = re.compile(
    r"(?:(?:Bearer|Basic|Token) )?(?:\$[A-Z_][A-Z0-9_]*|\$[a-z]+_[a-z_]+|\$\d|\$\{[\w.]+(?::?\?[^}]*|:?-)?\}|\$\(.*\)"
    r"|`(?:cat|printenv) .*`|\$?\{\{.*\}\}|%\(\w+\)s|<%=.*%>|(?:process\.env|os\.environ|ENV)[.\[][\w'\"\]]+"
    r"|(?:os\.|System\.)?(?i:getenv|env|environ\.get)\(['\"]\w+['\"]\))"
    r"|(?:file:(?://)?)?/(?:etc|run|var|mnt|opt|srv|home|data|app|vault|secrets?|certs?|tls|config)(?:/[\w.-]+)+"
)
_WITH_DEFAULT = re.compile(r"\$\{[\w.]+:?[-=:](.+)\}")
_ADDRESS = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?:/[a-z/]*)?|[a-z][a-z0-9.-]*:\d{2,5}")


def credential_kind(name: str) -> CredentialKind | None:
    """The kind of credential that a name stands for, or None if it stands for none."""
    return _kind_of_name(name[-LONGEST_NAME:])


def describes_a_credential(name: str) -> bool:
    """Whether a field beside a credential only describes it, as its user, address, file or lifetime does."""
    words = _words_of(name[-LONGEST_NAME:])
    return bool(words and _ABOUT_A_CREDENTIAL.fullmatch(words[-1]))


def credential_in(value: str, kind: CredentialKind | None) -> Span | None:
    """The part to hide of a value whose name is of this kind. None for a switch, or a reference to a credential."""
    if kind is None or not (bare := value.strip()):
        return None
    if kind is CredentialKind.DOUBTFUL:
        return (0, len(value)) if OPAQUE.fullmatch(bare) else None
    if len(value) <= LONGEST_HARMLESS_VALUE:
        if _SETTING.fullmatch(bare) or _REFERENCE.fullmatch(bare):
            return None
        if default := _WITH_DEFAULT.fullmatch(value):
            return None if _REFERENCE.fullmatch(default[1]) or _SETTING.fullmatch(default[1]) else default.span(1)
        if kind is not CredentialKind.PASSWORD and _ADDRESS.fullmatch(bare):
            return None
        if kind is CredentialKind.SEVERAL and re.fullmatch(r"-?[\d.]{1,9}[kKmM]?", bare):
            return None
    return 0, len(value)


def _words_of(name: str) -> list[str]:
    words = [word.lower() for word in _WORDS.findall(name)]
    return words[:-1] if len(words) > 1 and "." in name and _FILE_TYPE.fullmatch(words[-1]) else words


@lru_cache(maxsize=4096)
def _kind_of_name(name: str) -> CredentialKind | None:
    words = _words_of(name)
    if not words or _NOT_A_CREDENTIAL.search(" ".join(words)):
        return None
    kind = _kind_of_words(words)
    if words == ["key"] or (kind and _ABOUT_A_CREDENTIAL.fullmatch(words[-1])):
        # A bare `key` usually names an entry, as it does throughout Kubernetes.
        return kind if kind is CredentialKind.PASSWORD and _WHOSE.fullmatch(words[-1]) else CredentialKind.DOUBTFUL
    return kind


def _kind_of_words(words: list[str]) -> CredentialKind | None:
    *qualifiers, last = words
    if any(_PASSWORD.fullmatch(word) or _PASS.fullmatch(word) for word in words):
        return CredentialKind.PASSWORD
    if any(map(_TOKEN.fullmatch, words)) or _TOKEN_IF_LAST.fullmatch(last):
        return CredentialKind.TOKEN
    if last == "key" or re.search(r"(?:api|access|private|client) key(?! id)", " ".join(words)):
        return CredentialKind.TOKEN
    return CredentialKind.SEVERAL if any(map(_SEVERAL.fullmatch, words)) or (qualifiers and last == "keys") else None


CredentialVariables = dict[str, dict[str, list[str]]]
"""By ConfigMap and key, the environment variables that read the key and are named like a credential."""


def credential_variables(objects: Iterable[Json]) -> CredentialVariables:
    objects, found = list(objects), CredentialVariables()
    keys: dict[str, set[str]] = {}
    for configmap in (obj for obj in objects if obj.get("kind") == "ConfigMap"):
        keys.setdefault(name_of(configmap), set()).update(configmap.get("data") or {})
    owners = [dig(obj, "spec", "jobTemplate", default=obj) for obj in objects]
    specs = [dig(owner, "spec", "template", "spec") or dig(owner, "spec") for owner in owners]
    containers = [
        each for spec in specs if spec for key in ("containers", "initContainers") for each in _items(spec, key)
    ]
    containers = list({id(each): each for each in containers}.values())  # One workload's pods share theirs.
    for name, key, variable in sorted(
        {taken for container in containers for taken in _configmap_variables(container, keys)}
    ):
        if _name_adds_information(credential_kind(variable), credential_kind(key)):
            found.setdefault(name, {}).setdefault(key, []).append(variable)
    return found


def is_a_credential(value: Any, variables: Iterable[str]) -> bool:
    return isinstance(value, str) and any(credential_in(value, credential_kind(name)) for name in variables)


def _name_adds_information(variable: CredentialKind | None, key: CredentialKind | None) -> bool:
    return variable is not None and variable is not key


def _items(holder: Any, key: str) -> list[Json]:
    """The maps in a list. A custom resource may hold anything under a key that a pod spec also has."""
    items = dig(holder, key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _configmap_variables(container: Json, keys: Mapping[str, set[str]]) -> Iterator[tuple[str, str, str]]:
    for variable in _items(container, "env"):
        if source := dig(variable, "valueFrom", "configMapKeyRef"):
            yield source.get("name", ""), source.get("key", ""), variable.get("name", "")
    for bulk in _items(container, "envFrom"):
        if prefix := bulk.get("prefix"):
            name = dig(bulk, "configMapRef", "name", default="")
            yield from ((name, key, prefix + key) for key in keys.get(name, ()))
