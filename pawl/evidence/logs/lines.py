"""Parses one log line: JSON, logfmt, klog, an access log, or text behind a level."""

import json
import re
from dataclasses import dataclass
from enum import IntEnum

from pawl.domain.objects import Json


class Level(IntEnum):
    DEBUG = 1
    INFO = 2
    WARNING = 3
    ERROR = 4
    FATAL = 5


_LEVEL_NAMES = {
    Level.DEBUG: "trace debug dbg dbug trce verbose fine finer finest",
    Level.INFO: "info inf information notice note log",
    Level.WARNING: "warn warning wrn",
    Level.ERROR: "error err eror severe fail",
    Level.FATAL: "fatal ftl critical crit alert emerg emergency panic dpanic",
}
LEVELS = {name: level for level, names in _LEVEL_NAMES.items() for name in names.split()}
_KLOG_LEVELS = {"I": Level.INFO, "W": Level.WARNING, "E": Level.ERROR, "F": Level.FATAL}

# A nested field is known by its dotted path, in lower case, without `_`, `-` and `@`.
_LEVEL_KEYS = ("level", "severity", "lvl", "levelname", "loglevel", "log.level", "severitytext", "s", "l")
_MESSAGE_KEYS = ("msg", "message", "event", "shortmessage", "body", "log", "m", "mt")
_ERROR_KEYS = ("error", "err", "error.message", "err.message", "exception.message", "exception", "excinfo", "x")
_STATUS_KEYS = (
    *("status", "statuscode", "code", "responsecode", "downstreamstatus", "res.statuscode", "response.status"),
    *("http.status", "http.statuscode", "http.code", "http.response.statuscode", "httprequest.status"),
)
_PATH_KEYS = (
    *("path", "uri", "requesturi", "requestpath", "route", "request", "url", "req.url", "request.uri"),
    *("http.path", "http.url", "url.path", "httprequest.requesturl"),
)
_AGENT_KEYS = ("useragent", "httpuseragent", "req.headers.useragent", "useragent.original", "httprequest.useragent")

HEADER_LENGTH = 120
METHODS = "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS"
_NAMES = "|".join(sorted(LEVELS, key=len, reverse=True))
_LEVEL = re.compile(
    rf"(?<![\w/.=-])({_NAMES.upper()})(?![\w/.=-])|(?i:[\[<:]({_NAMES})\s*+[\]>]|^({_NAMES}):|\t({_NAMES})\t)"
)
_KLOG = re.compile(r"([IWEF])\d{4} \d\d:\d\d:\d\d\.\d++ ++\d++ \S++ ")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_PAIR = re.compile(r'(?<!\S)([\w.@-]++)=("(?:[^"\\]|\\.)*+"|\S*+)')
_ACCESS = tuple(
    map(
        re.compile,
        (
            # The common and combined formats, which Envoy's follows too.
            rf'"(?:{METHODS}) (?P<path>/\S*+) HTTP/[\d.]++" (?P<status>\d{{3}})\b'
            r'(?: \S++ "[^"]*+" "(?P<agent>[^"]*+))?',
            # HAProxy and Gin give the status first.
            rf'(?:/\+?\d++|\|) (?P<status>\d{{3}}) [^"]{{0,120}}?'
            rf'(?:"(?:{METHODS}) |(?:{METHODS}) ++")(?P<path>/[^\s"]*+)',
            rf"\b(?:{METHODS}) (?P<path>/\S*+) (?:HTTP/[\d.]++ )?(?:- |-> |=> )?(?P<status>[1-5]\d\d)(?![\w.])",
        ),
    )
)


@dataclass(frozen=True, slots=True)
class Request:
    """A request that a program served, as its access log gives it."""

    path: str
    status: int
    agent: str = ""


@dataclass(frozen=True, slots=True)
class Line:
    message: str
    """For a structured line, its message and error without the other fields. Otherwise the whole line."""
    level: Level | None = None
    request: Request | None = None
    has_error: bool = False
    """True for a structured line with an error field."""
    has_header: bool = True
    """False if it has no time, level or structure of its own, and so may continue the line before it."""


def parse_line(text: str) -> Line:
    if fields := _json_fields(text) or _logfmt_fields(text):
        return _structured(text, fields)
    if klog := _KLOG.match(text):
        return Line(text, _KLOG_LEVELS[klog[1]])
    named = _LEVEL.search(text, 0, HEADER_LENGTH)
    level, request = LEVELS[named[named.lastindex or 0].lower()] if named else None, _request_in(text)
    return Line(text, level, request, has_header=bool(level or request or _CLOCK.search(text, 0, HEADER_LENGTH // 2)))


def _request_in(text: str) -> Request | None:
    if found := next(filter(None, (pattern.search(text) for pattern in _ACCESS)), None):
        return Request(found["path"].partition("?")[0], int(found["status"]), found.groupdict().get("agent") or "")
    return None


def _json_fields(text: str) -> Json:
    if not text.startswith('{"') and not text.startswith('{ "'):
        return {}
    try:
        return _flattened(json.loads(text))
    except (ValueError, RecursionError):
        # A line that was cut short still has its first fields.
        pairs = re.findall(r'[{,] ?"([\w.@-]++)": ?(?:"((?:[^"\\]|\\.)*+)|(\d{1,9}))', text)
        return _flattened({key: int(number) if number else value for key, value, number in reversed(pairs)})


def _logfmt_fields(text: str) -> Json:
    if not _PAIR.match(text):
        return {}
    fields = _flattened({key: value.strip('"') for key, value in reversed(_PAIR.findall(text))})
    return fields if _first(fields, (*_LEVEL_KEYS, *_MESSAGE_KEYS, *_STATUS_KEYS)) is not None else {}


def _flattened(fields: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in fields.items():
        name = prefix + key.lower().replace("_", "").replace("-", "").replace("@", "")
        flat |= _flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _first(fields: Json, keys: tuple[str, ...]) -> str | None:
    values = (fields.get(key) for key in keys)
    return next((str(value) for value in values if type(value) in (str, int) and value != ""), None)


def _structured(text: str, fields: Json) -> Line:
    said, error = _first(fields, _MESSAGE_KEYS), _first(fields, _ERROR_KEYS)
    if error and error.lower() in ("0", "nil", "<nil>", "null", "none", "false", "-"):
        error = None
    if error and "\nTraceback (" in f"\n{error}":
        error = error.rstrip().rpartition("\n")[2]
    message = ": ".join(filter(None, [said, error and error.partition("\n")[0]]))
    status, path = _first(fields, _STATUS_KEYS) or "", _first(fields, _PATH_KEYS) or ""
    # A whole URL is more likely one that the program called than one that it served.
    served = re.match(rf"(?:(?:{METHODS}) )?(/[^\s?]*+)", path) if re.fullmatch("[1-5][0-9][0-9]", status) else None
    request = Request(served[1], int(status), _first(fields, _AGENT_KEYS) or "") if served else _request_in(message)
    if not served and (re.fullmatch("5[0-9][0-9]", status) or "://" in path):
        message = f"{message} {path} status={status}"
    return Line(message or text, _level_of(_first(fields, _LEVEL_KEYS) or ""), request, bool(error))


def _level_of(name: str) -> Level | None:
    """Numbers below 10 are syslog's, and the others Bunyan's and pino's, or from 100 up Monolog's."""
    if not re.fullmatch("[0-9]{1,3}", name):
        return LEVELS.get(name.lower()) or _KLOG_LEVELS.get(name)
    number = int(name)
    if number < 10:
        # Level 0 to 2 is as often a logger's verbosity as syslog's emergency, so it says nothing.
        return {3: Level.ERROR, 4: Level.WARNING, 5: Level.INFO, 6: Level.INFO, 7: Level.DEBUG}.get(number)
    return Level(min(Level.FATAL, number // 100 if number >= 100 else max(1, number // 10 - 1)))
