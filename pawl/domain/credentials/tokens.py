"""Credentials that show what they are by their own form, with no name beside them."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise

from pawl.domain.credentials import Span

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
_WORD = re.compile(r"(?<![\w.:+/=~-])[\w.:+/=~-]{16,}+", re.ASCII)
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


def tokens_in(text: str) -> Iterator[Span]:
    """Finds credentials by their own format, with no name beside them."""
    text = _PUBLIC_BLOCK.sub(lambda public: " " * len(public[0]), text)
    for found in _WORD.finditer(text):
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
