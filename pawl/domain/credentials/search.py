"""Finds every credential in a text, through several layers of escaping.

There are four searches: for values assigned to a credential's name, for those in a whole YAML or JSON file, for
those at a known position in a URL, command or file format, and for tokens that their own format gives away.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise

import yaml

from pawl.domain.credentials.names import (
    OPAQUE,
    CredentialKind,
    Span,
    credential_in,
    credential_kind,
    describes_a_credential,
)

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
_BARE_VALUE = re.compile(
    r"""(?:[^\s"',;&\\]|\\(?![nrt"\\])|["'](?=\w)|[,;&](?![\s"']|\Z|[\w.-]{1,40}=|[A-Z]\w{1,9} \w{1,9}=))++"""
)
_DEFAULT = re.compile(r":?[-=:](?!\?)([^}\n]*+)")
_WORDS = re.compile(rf"{_BARE_VALUE.pattern}(?: (?![\w.-]{{1,40}} ?=){_BARE_VALUE.pattern})*+")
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


def find_in_assignments(text: str) -> Iterator[Span]:
    """Finds values that follow a credential's name, in any syntax, even in fragments that no parser would accept."""
    position = 0
    while found := _ASSIGNMENT.search(text, position):
        position = found.end()
        if (kind := credential_kind(found["name"])) and (value := _value_after(found, kind)):
            start, end = value
            if part := credential_in(text[start:end], kind):
                yield start + part[0], start + part[1]
                position = max(position, end)
            elif not text[start:end].strip():
                position = max(position, end)


def _value_after(found: re.Match[str], kind: CredentialKind) -> Span | None:
    text, at, sign = found.string, found.end(), found["sign"].strip()
    before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
    if sign == "," and not (found["name"].startswith("-") or before[:-1].rstrip().endswith("(")):
        return None  # A list of names. In a call, as in define('NAME', 'value'), the value comes next.
    if kind is CredentialKind.DOUBTFUL:
        opaque = OPAQUE.match(text, at + text.startswith(("'", '"'), at))
        return opaque.span() if opaque and sign else None
    if not sign:
        return _after_a_space(found, kind, before)
    if before.endswith("${"):
        return default.span(1) if (default := _DEFAULT.match(text, found.end("name"))) else None
    if sign == ":" and not found["close"] and _is_no_assignment(found, kind, before):
        return None
    if block := _BLOCK.match(text, at):
        return block.span(2)
    if items := _LIST.match(text, at):
        return items.span(1)
    if scheme := _SCHEME.match(text, at):
        at = scheme.end()
    if found["sign"] != sign and _LINE_START.search(before):
        return _value_at(text, at, _REST_OF_LINE)
    return _value_at(text, at, _WORDS if kind is CredentialKind.PASSWORD and " = " in found["sign"] else _BARE_VALUE)


def _is_no_assignment(found: re.Match[str], kind: CredentialKind, before: str) -> bool:
    """Whether a colon only follows an object's name, a host or an image, or joins the parts of an error message."""
    text, at = found.string, found.end()
    if before.endswith(("/", "@")) or _SENTENCE_START.match(text, at):
        return True
    if kind is CredentialKind.PASSWORD or _SCHEME.match(text, at):
        return False
    return bool((_PORT_OR_TAG if found["sign"] == ":" else _SENTENCE).match(text, at))


def _after_a_space(found: re.Match[str], kind: CredentialKind, before: str) -> Span | None:
    """The value after a name and a space, which only a flag or a directive as in nginx.conf has."""
    text, at, name = found.string, found.end(), found["name"]
    is_quoted = text.startswith(("'", '"'), at)
    if found["close"] or text.startswith(("-", "}"), at):
        return None
    if name.startswith("-") or (is_quoted and kind is CredentialKind.PASSWORD):
        return _value_at(text, at, _BARE_VALUE)
    if _REMARK.match(text, at):
        return None
    starts_a_line = _DIRECTIVE_START.search(before)
    if not (starts_a_line or _DIRECTIVE_IN_A_LOG.match(text, at)) or not (value := _value_at(text, at, _BARE_VALUE)):
        return None
    is_english = name.isalpha() and not (kind is CredentialKind.PASSWORD and _LINE_START.search(before))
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


MAX_DEPTH = 50
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def find_in_documents(text: str) -> Iterator[Span]:
    """Finds credentials in a whole YAML or JSON file, where only a parser can tell which name a value belongs to.

    Other text yields nothing. No value is constructed, and no alias is expanded.
    """
    for root in _documents_in(text):
        for node, kind in _scalars(root, None, set()):
            start, end = node.start_mark.index, node.end_mark.index
            if node.style in ("|", ">"):
                start = text.find("\n", start, end) + 1 or end
            elif node.style and text[start] == node.style:
                start, end = start + 1, end - 1
            if part := credential_in(node.value, kind):
                yield (start + part[0], start + part[1]) if text[start:end] == node.value else (start, end)


def _documents_in(text: str) -> list[yaml.Node]:
    depth = 0
    try:
        # The parser needs no stack, but building the tree does.
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                return []
        return list(yaml.compose_all(text, _LOADER))
    except (yaml.YAMLError, UnicodeError):
        return []


def _scalars(
    node: yaml.Node, kind: CredentialKind | None, seen: set[tuple[int, CredentialKind | None]], depth: int = 0
) -> Iterator[tuple[yaml.ScalarNode, CredentialKind]]:
    if (id(node), kind) in seen or depth > MAX_DEPTH:
        return
    seen.add((id(node), kind))
    if isinstance(node, yaml.ScalarNode):
        yield from [(node, kind)] if kind else []
    elif isinstance(node, yaml.SequenceNode):
        flags = ["", *(_text_of(item) for item in node.value)]
        for item, flag in zip(node.value, flags, strict=False):
            own = (
                credential_kind(flag)
                if flag.startswith("-") and not ("=" in flag or _text_of(item)[:1] == "-")
                else None
            )
            yield from _scalars(item, own or kind, seen, depth + 1)
    else:
        fields = [(_text_of(key), value) for key, value in node.value]
        label = next((_text_of(value) for key, value in fields if key in ("name", "key")), "")
        for key, value in fields:
            yield from _scalars(value, _kind_within(kind, key, label), seen, depth + 1)


def _kind_within(outer: CredentialKind | None, key: str, label: str) -> CredentialKind | None:
    if key in ("value", "default"):
        return credential_kind(label) or outer
    # Under `passwords`, a key names the password's owner. Under `auth`, it names a setting.
    inherits = outer in (CredentialKind.PASSWORD, CredentialKind.SEVERAL) and not describes_a_credential(key)
    return (outer if key == "key" else None) or credential_kind(key) or (outer if inherits else None)


def _text_of(node: yaml.Node) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else ""


_SOME_WORDS = r"(?:\S{1,100}+ ){0,8}?"
_ARGUMENT = r"""["']?((?<=")[^"\n]++|(?<=')[^'\n]++|[^\s"'-]\S*+)"""
_POSITION_PATTERNS = [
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


def find_by_position(text: str) -> Iterator[Span]:
    """Finds credentials where a protocol, a tool or a file format keeps them without a name of their own."""
    lowered = text.lower()
    found = [match for hint, pattern in _POSITION_PATTERNS if hint in lowered for match in pattern.finditer(text)]
    for rule in _ACL_RULE.finditer(text):
        found += _ACL_PASSWORD.finditer(text, *rule.span(1))
    for match in found:
        yield from _credential_span(text, match.span(1), CredentialKind.PASSWORD)
    for pair in _NAMED_VALUE.finditer(text):
        yield from _credential_span(text, pair.span(pair.lastindex or 0), credential_kind(pair["name"]))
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
        kind = credential_kind(text[start:end]) or credential_kind(previous if tag == "value" else tag)
        if "value" in attributes:
            yield from _credential_span(text, attributes["value"], kind)
        if text.startswith("</", element.end()):
            yield from _credential_span(text, element.span("text"), kind)
        previous = element["text"] if tag in ("name", "key") else "" if kind is None else text[start:end]


def _credential_span(text: str, value: Span, kind: CredentialKind | None) -> Iterator[Span]:
    if part := credential_in(text[value[0] : value[1]], kind):
        yield value[0] + part[0], value[0] + part[1]


DETECTORS = (
    "aws.AWSKeyDetector",
    "discord.DiscordBotTokenDetector",
    "github_token.GitHubTokenDetector",
    "gitlab_token.GitLabTokenDetector",
    "jwt.JwtTokenDetector",
    "mailchimp.MailchimpDetector",
    "openai.OpenAIDetector",
    "pypi_token.PypiTokenDetector",
    "sendgrid.SendGridDetector",
    "slack.SlackDetector",
    "square_oauth.SquareOAuthDetector",
    "stripe.StripeDetector",
    "telegram_token.TelegramBotTokenDetector",
    "twilio.TwilioKeyDetector",
)
"""The detect-secrets plugins that recognise a token alone. The others need a name, or take addresses for secrets."""
SHORTEST_RANDOM = 20

_END_OF_TOKEN = re.compile(r"\(\?!\\w\)$|(?<=\d,)\d{4,}(?=\})")
_LONG_WORD = re.compile(r"(?<![\w.:+/=~-])[\w.:+/=~-]{16,}+", re.ASCII)
# Issuers change a token's length more often than its prefix, and a log may have cut it short.
_PREFIXED = re.compile(
    r"(?<![A-Za-z0-9])(?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|xox[a-z]-|xapp-\d|sk-(?:ant|proj)-|hvs\.)"
    r"[\w.-]{8,}+"
)
_BASE64 = re.compile(rf"(?<![\w+/-])[\w+/-]{{{SHORTEST_RANDOM},}}+={{0,2}}", re.ASCII)
_ORDINARY_PART = re.compile(r"[A-Z]?[a-z]{3,}+|[A-Z]{4,}+(?![a-z])")
_PUBLIC_BLOCK = re.compile(
    r"-----BEGIN (?:CERTIFICATE|PUBLIC KEY)-----[^-]*+|\b(?:ssh-[a-z0-9]{3,8} AAAA|sha\d{3}[-:])[\w+/=]*+"
)


def find_tokens(text: str) -> Iterator[Span]:
    """Finds credentials by their own format, with no name beside them."""
    text = _PUBLIC_BLOCK.sub(lambda public: " " * len(public[0]), text)
    for found in _LONG_WORD.finditer(text):
        word, start = found[0], found.start()
        if (at := _known_token_finder()(word)) is not None:
            yield start + at, start + len(word.rstrip(".:"))
        for token in (*_PREFIXED.finditer(word), *(run for run in _BASE64.finditer(word) if _is_random(run[0]))):
            yield start + token.start(), start + token.end()


def _is_random(run: str) -> bool:
    """Whether a run looks generated, in mixed case. Kubernetes's names, hashes and UUIDs have one case.

    Identifiers have both cases too, but consist of words.
    """
    if run.islower() or run.isupper():
        return False
    parts = re.split(r"[/_-]", run)
    is_a_path = len(parts) > 1 + len(run) / 8
    if any(_is_jumbled(part) for part in parts if len(part) >= SHORTEST_RANDOM):
        return True
    return not is_a_path and _is_jumbled(run)


def _is_jumbled(run: str) -> bool:
    case_changes = sum(a.isalpha() and b.isalpha() and a.islower() != b.islower() for a, b in pairwise(run))
    in_words = sum(map(len, _ORDINARY_PART.findall(run)))
    return case_changes >= max(3, len(run) / 7) and in_words < 0.6 * len(run)


@cache
def _known_token_finder() -> Callable[[str], int | None]:
    """Compiles the patterns of detect-secrets on first use, which keeps start-up quick.

    Only the patterns are taken, so no token is sent to its issuer. RE2 runs them, since it never backtracks. It has no
    lookahead and counts only to 1,000, so such limits on a token's end are dropped: a token is hidden to the end of its
    word anyway.
    """
    import re2

    patterns = []
    for detector in DETECTORS:
        module, name = detector.split(".")
        patterns += getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist
    sources = [f"(?{'i' if p.flags & re.IGNORECASE else ''}:{_END_OF_TOKEN.sub('', p.pattern)})" for p in patterns]
    search = re2.compile("|".join(sources).encode()).search
    return lambda word: found.start() if (found := search(word.encode())) else None


ESCAPE_LAYERS = 4
"""How many layers of escaping are searched. A request's JSON, quoted in an error in a JSON log, has two."""
_ENCODED = re.compile(
    r"""\\(?:u00[0-7][0-9a-fA-F]|["'\\/nrt])|%[2-7][0-9A-F]|&(?:quot|apos|lt|gt|amp|#34|#39);"""
    r"|[\x1b\ufffd]\[[0-9;]{0,20}m"
)
"""The escapes of JSON, URLs and XML, and terminal colour codes, also after `printable` has altered them."""


def spans_in_text(text: str) -> list[Span]:
    """Where the credentials in a text are, in order and without overlaps."""
    return merge_spans(_through_escapes(text, ESCAPE_LAYERS))


def spans_in_value(value: str, name: str) -> list[Span]:
    """Where the credentials are in the whole value of a field, variable or key, which may be a file."""
    if whole := credential_in(value, credential_kind(name)):
        return [whole]
    is_structured = "\n" in value.strip() or value.lstrip().startswith(("{", "["))
    return merge_spans([*_through_escapes(value, ESCAPE_LAYERS), *(find_in_documents(value) if is_structured else [])])


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return joined


def _through_escapes(text: str, layers: int) -> Iterator[Span]:
    for search in (find_in_assignments, find_by_position, find_tokens):
        yield from search(text)
    if layers and _ENCODED.search(text):
        plain, original = _unescaped(text)
        yield from ((original(start), original(end)) for start, end in _through_escapes(plain, layers - 1))


def _unescaped(text: str) -> tuple[str, Callable[[int], int]]:
    """The text with one layer of escaping removed, and a function that maps its positions to the original's."""
    positions, shifts = [0], [0]

    def decode(escape: re.Match[str]) -> str:
        plain = _decoded(escape[0])
        shifts.append(shifts[-1] + len(escape[0]) - len(plain))
        positions.append(escape.end() - shifts[-1])
        return plain

    return _ENCODED.sub(decode, text), lambda at: at + shifts[bisect_right(positions, at) - 1]


def _decoded(escape: str) -> str:
    if escape.startswith(("%", "\\u")):
        return chr(int(escape[-2:], 16))
    if escape.startswith("\\"):
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
    return html.unescape(escape) if escape.startswith("&") else ""
