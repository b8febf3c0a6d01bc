"""Finds the addresses that a command line calls. Much else looks like one, such as `--user app:1000` or a bucket."""

import re
from collections.abc import Iterator
from itertools import pairwise

_FLAG = re.compile(r"--?[a-zA-Z][\w.-]*")
_FLAG_WITH_VALUE = re.compile(rf"({_FLAG.pattern})=(.+)")
_NOT_A_CALL = re.compile(r"listen|bind|advertise|external|public|^-[a-z]?c$", re.IGNORECASE)
_A_SCRIPT = re.compile(r"[\s|;`]|\$\{")
_A_URL = re.compile(r"(jdbc:)?(https?|wss?|grpcs?|tcp|rediss?|postgres(ql)?|mysql|mongodb|amqps?|nats)://")
_NAMES_A_HOST = re.compile(r"(host(name)?|addr(ess)?|url|endpoint)s?$", re.IGNORECASE)
_NAMES_A_SERVER = re.compile(r"(server|service|upstream|broker|backend|target)s?$", re.IGNORECASE)


def addresses_among(words: list[str]) -> Iterator[tuple[int, str, str]]:
    """The addresses that a command line connects to: each one's index, its flag if any, and its value.

    Much else looks like an address, such as `--user app:1000` or a bucket, and is left out.
    """
    for place, (before, word) in enumerate(pairwise(["", *words])):
        joined = _FLAG_WITH_VALUE.fullmatch(word)
        flag, value = joined.groups() if joined else (before if _FLAG.fullmatch(before) else "", word)
        if not (_NOT_A_CALL.search(flag) or _A_SCRIPT.search(value)) and _is_an_address(flag, value):
            yield place, flag, value


def _is_an_address(flag: str, value: str) -> bool:
    if "://" in value:
        return bool(_A_URL.match(value))
    return bool(_NAMES_A_HOST.search(flag) or (_NAMES_A_SERVER.search(flag) and re.search(r":\d+$", value)))
