"""Places where a protocol, a tool or a file format keeps a credential that has no name of its own."""

import re
from collections.abc import Iterator

from pawl.domain.credentials import Span
from pawl.domain.credentials.names import Meaning, credential_in, meaning_of

_SOME_WORDS = r"(?:\S{1,100}+ ){0,8}?"
_ARGUMENT = r"""["']?((?<=")[^"\n]++|(?<=')[^'\n]++|[^\s"'-]\S*+)"""
_PLACES = [
    (hint, re.compile(pattern))
    for hint, pattern in (
        # URLs, and the connection strings of Go's MySQL driver and of Oracle.
        ("@", r"://[^/\s:@]{0,200}+:([^\s/]{1,200}|(?!\d{1,5}/)[^\s@]{1,200})(?=@)"),
        ("://", r"""://[\w.%-]{0,200}+:(?!\d{1,5}\b)([^\s/@"']{1,200}+)["']?\Z"""),  # Cut short before its `@`.
        ("@", r"://([^/\s:@]{20,200}+)(?=@)"),
        ("@", r"(?<![\w.-])[\w.-]{1,64}+:([^\s@]{1,200}+)(?=@(?:tcp|unix)\()"),
        ("@", r"(?:\bthin:|\boci:|\bsqlplus |\A)\w{1,64}+/([^\s@/]{1,200}+)(?=@(?!sha\d|v\d))"),
        ("=", r"""(?i)[?&](?:sig|[\w-]{0,20}signature|key|code)=([^\s"'&#]{12,}+)"""),
        ("hook", r"""(?:hooks\.slack\.com/\w{1,20}|/api/webhooks|\.office\.com/webhook\w{0,2})/([^\s"']++)"""),
        # HTTP.
        ("b", r"\b(?:[Bb]earer|BEARER|Basic) (?![Aa]uth|[A-Z][a-z]{1,20}\b|credential)([\w.~+/=-]{8,}+)"),
        ("authorization", r"""(?i)\bAuthorization: \w{1,10}+ ([^\s"']{8,}+)"""),
        ("cookie", r"""(?i)\bCookie: ([^\r\n"']++)"""),
        # Command lines.
        ("auth", r"(?i)-auth[= ][^\s:]{1,64}+:(?!//)(\S++)"),
        ("-p", rf"\b(?:mysql\w{{0,9}}|mariadb\S{{0,9}}) {_SOME_WORDS}-p{_ARGUMENT}"),
        ("-p", rf"\b(?:sshpass|mongo\w{{0,9}}|login) {_SOME_WORDS}-p {_ARGUMENT}"),
        ("-a", rf"\w-cli {_SOME_WORDS}-a {_ARGUMENT}"),
        ("curl", rf"""\bcurl {_SOME_WORDS}(?:-u|--user) ["']?[^\s:]{{1,64}}+:([^\s"']++)"""),
        # Redis's configuration and ACL rules, SQL, .netrc and .pgpass.
        ("", rf"\b(?:requirepass|masterauth|auth-pass \S{{1,100}}+)[ \t]++{_ARGUMENT}"),
        ("identified", r"(?i)\bIDENTIFIED (?:WITH \w{1,40}+ )?BY '([^'\n]++)"),
        ("password", r"\blogin \S{1,100}+\s++password (\S++)"),
        (":", r"(?m)^[\w.*-]++:(?:\d{4,5}|\*):[\w*-]++:[\w*-]++:(\S++)$"),
        # Password hashes, and private keys.
        ("$", r"(\$(?:2[abxy]|apr1|[156y]|argon2i?d?)\$[\w$./+=,]{16,}+|\bSCRAM-SHA-256\$[\w$:+/=]++)"),
        ("private key", r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----))*+)"),
    )
]
"""Patterns, each with a piece of lower-case text without which it cannot match."""
_ACL_RULE = re.compile(r"(?i)(?<![\w-])(?:user|setuser) \S{1,100}+ ([^\r\n]*+)")
_ACL_PASSWORD = re.compile(r"""(?<![^\s"'])(?:[><](?![=>/&]|\w{1,40}>)|#(?=[0-9a-f]{64}))([^\s"']++)""")
_NAMED_VALUE = re.compile(
    r"""(?i)\b(?:name|key)["']?[:=] ?["']?(?P<name>[\w.-]++)["']?,?\s++["']?value["']?[:=] ?"""
    r"""(?:"([^"\n]*+)|'([^'\n]*+)|(\S++))"""
)
_ELEMENT = re.compile(r"<(?P<tag>[\w:.-]++)(?P<attributes>[^<>]*+)>(?:<!\[CDATA\[)?(?P<text>[^<]*+)")
_ATTRIBUTE = re.compile(r"""(?<![\w:.-])([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")


def placed_in(text: str) -> Iterator[Span]:
    """Finds credentials where a protocol, a tool or a file format keeps them without a name of their own."""
    lowered = text.lower()
    found = [match for hint, pattern in _PLACES if hint in lowered for match in pattern.finditer(text)]
    for rule in _ACL_RULE.finditer(text):
        found += _ACL_PASSWORD.finditer(text, *rule.span(1))
    for match in found:
        yield from _credential_span(text, match.span(1), Meaning.PASSWORD)
    for pair in _NAMED_VALUE.finditer(text):
        yield from _credential_span(text, pair.span(pair.lastindex or 0), meaning_of(pair["name"]))
    yield from _in_xml(text)


def _in_xml(text: str) -> Iterator[Span]:
    """Finds credentials in XML, named by the tag, a `name` or `key` attribute, or a `<name>` element just before."""
    previous = ""
    for element in _ELEMENT.finditer(text):
        attributes = {
            each[1].lower(): each.span(each.lastindex or 0)
            for each in _ATTRIBUTE.finditer(text, *element.span("attributes"))
        }
        start, end = attributes.get("name") or attributes.get("key") or (0, 0)
        tag = element["tag"]
        meaning = meaning_of(text[start:end]) or meaning_of(previous if tag == "value" else tag)
        if "value" in attributes:
            yield from _credential_span(text, attributes["value"], meaning)
        if text.startswith("</", element.end()):
            yield from _credential_span(text, element.span("text"), meaning)
        previous = element["text"] if tag in ("name", "key") else "" if meaning is None else text[start:end]


def _credential_span(text: str, value: Span, meaning: Meaning | None) -> Iterator[Span]:
    if part := credential_in(text[value[0] : value[1]], meaning):
        yield value[0] + part[0], value[0] + part[1]
