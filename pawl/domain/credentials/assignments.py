"""Values that follow a credential's name, in any syntax, and in fragments that no parser would accept."""

import re
from collections.abc import Iterator

from pawl.domain.credentials import Span
from pawl.domain.credentials.names import OPAQUE, Meaning, credential_in, meaning_of

_NAME = r"(?<![\w.-])(?P<name>[\w.-]++)"
_ASSIGNMENT = re.compile(
    rf"""{_NAME}(?P<close>["']?\]?)(?P<sign>[ \t]*+(?:=>|:=|=(?!=)|:(?!:|//))[ \t]*+|(?<=["']),\s*+(?=["'])|[ \t]++)"""
)
_QUOTED = re.compile(
    r'''[bru]?(?:"""((?s:.*?))(?:"""|\Z)|\'\'\'((?s:.*?))(?:\'\'\'|\Z)'''
    r"""|"((?:[^"\\\n]|\\.)*+)"?|'((?:[^'\\\n]|\\.|'')*+)'?)"""
)
_EXPRESSION = re.compile(
    r"""(?:\$\([^)\n]{0,200}\)|\$?\{\{[^}\n]{0,200}\}\}|\$\{[^}\n]{0,200}\}|`[^`\n]{0,200}`|<%=[^%\n]{0,200}%>"""
    r"""|[\w.]{1,20}[(\[]["']\w{1,100}["'][)\]]|\[hidden\])(?![\w$])"""
)
# Punctuation ends a value only where what follows shows that it does: a password may hold any of it.
_BARE = re.compile(
    r"""(?:[^\s"',;&\\]|\\(?![nrt"\\])|["'](?=\w)|[,;&](?![\s"']|\Z|[\w.-]{1,40}=|[A-Z]\w{1,9} \w{1,9}=))++"""
)
_DEFAULT = re.compile(r":?[-=:](?!\?)([^}\n]*+)")
_WORDS = re.compile(rf"{_BARE.pattern}(?: (?![\w.-]{{1,40}} ?=){_BARE.pattern})*+")
_REST_OF_LINE = re.compile(r"[^\r\n]*+")
_LIST = re.compile(r"""\[\s*+["']((?:[^"']|["'](?!\s*+(?:,\s*+)?\]))*+)""")
_BLOCK = re.compile(r"[|>][-+]?\r?\n([ \t]++)([^\n]*+(?:\n++\1[^\n]*+)*+)")
_NESTED = re.compile(r"""[{\[](?:[\s"'\\{}\]]|\Z|\w{1,40}[:=])""")
_LINE_START = re.compile(r"(?:\A|\n)[ \t]*+(?:[-#;] ?)?\Z")
_REMARK = re.compile(r"\([A-Za-z]{1,12}\)(?!\S)")
_DIRECTIVE_START = re.compile(r"(?:\A|[\n;{])[ \t]*+(?:[\w-]++[ \t]++\$?)?\Z")
_DIRECTIVE_IN_A_LOG = re.compile(r"""[^\s;]{1,200}+;(?! \w)""")
_DIRECTIVE_END = re.compile(r"[ \t]{0,40}(?:;|\r?\n|#|\Z)")
_SENTENCE = re.compile(r"""[A-Za-z][a-z]{0,20} (?:[a-z]{1,20}(?![\w=])|["'])""")
_SENTENCE_START = re.compile(r"(?:it|is|was|the|no|not|must|cannot|field|permission|connection|invalid|Required) ")
_PORT_OR_TAG = re.compile(r"(?:v?\d{1,5}(?:\.\d{1,5}){0,3}|latest)(?![\w-])")
_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|apikey) ")
_LOOK_BACK = 80


def assigned_in(text: str) -> Iterator[Span]:
    """Finds values that follow a credential's name, in any syntax, even in fragments that no parser would accept."""
    position = 0
    while found := _ASSIGNMENT.search(text, position):
        position = found.end()
        if (meaning := meaning_of(found["name"])) and (value := _value_after(found, meaning)):
            start, end = value
            if part := credential_in(text[start:end], meaning):
                yield start + part[0], start + part[1]
                position = max(position, end)
            elif not text[start:end].strip():
                position = max(position, end)


def _value_after(found: re.Match[str], meaning: Meaning) -> Span | None:
    text, at, sign = found.string, found.end(), found["sign"].strip()
    before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
    if sign == "," and not (found["name"].startswith("-") or before[:-1].rstrip().endswith("(")):
        return None  # A list of names. In a call, as in define('NAME', 'value'), the value comes next.
    if meaning is Meaning.DOUBTFUL:
        opaque = OPAQUE.match(text, at + text.startswith(("'", '"'), at))
        return opaque.span() if opaque and sign else None
    if not sign:
        return _after_a_space(found, meaning, before)
    if before.endswith("${"):
        return default.span(1) if (default := _DEFAULT.match(text, found.end("name"))) else None
    if sign == ":" and not found["close"] and _is_no_assignment(found, meaning, before):
        return None
    if block := _BLOCK.match(text, at):
        return block.span(2)
    if items := _LIST.match(text, at):
        return items.span(1)
    if scheme := _SCHEME.match(text, at):
        at = scheme.end()
    if found["sign"] != sign and _LINE_START.search(before):
        return _value_at(text, at, _REST_OF_LINE)
    return _value_at(text, at, _WORDS if meaning is Meaning.PASSWORD and " = " in found["sign"] else _BARE)


def _is_no_assignment(found: re.Match[str], meaning: Meaning, before: str) -> bool:
    """Whether a colon only follows an object's name, a host or an image, or joins the parts of an error message."""
    text, at = found.string, found.end()
    if before.endswith(("/", "@")) or _SENTENCE_START.match(text, at):
        return True
    if meaning is Meaning.PASSWORD or _SCHEME.match(text, at):
        return False
    return bool((_PORT_OR_TAG if found["sign"] == ":" else _SENTENCE).match(text, at))


def _after_a_space(found: re.Match[str], meaning: Meaning, before: str) -> Span | None:
    """The value after a name and a space, which only a flag or a directive as in nginx.conf has."""
    text, at, name = found.string, found.end(), found["name"]
    is_quoted = text.startswith(("'", '"'), at)
    if found["close"] or text.startswith(("-", "}"), at):
        return None
    if name.startswith("-") or (is_quoted and meaning is Meaning.PASSWORD):
        return _value_at(text, at, _BARE)
    if _REMARK.match(text, at):
        return None
    starts_a_line = _DIRECTIVE_START.search(before)
    if not (starts_a_line or _DIRECTIVE_IN_A_LOG.match(text, at)) or not (value := _value_at(text, at, _BARE)):
        return None
    is_english = name.isalpha() and not (meaning is Meaning.PASSWORD and _LINE_START.search(before))
    if is_english and (not is_quoted or text[value[0] : value[1]].isalpha()):
        return None
    return value if _DIRECTIVE_END.match(text, value[1] + is_quoted) else None


def _value_at(text: str, at: int, unquoted: re.Pattern[str]) -> Span | None:
    if quoted := _QUOTED.match(text, at):
        return quoted.span(quoted.lastindex or 0)
    if expression := _EXPRESSION.match(text, at):
        return expression.span()
    if _NESTED.match(text, at):
        return None  # Its own fields have names.
    value = unquoted.match(text, at)
    return (at, at + len(value[0].rstrip())) if value else None
