"""Records a run's exchanges with its model, and plays them back in place of the model."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, cycle, permutations, zip_longest
from pathlib import Path
from typing import Any

from pawl.domain.conversation import EvidenceKind
from pawl.domain.errors import ReplayError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import mask_secrets

MAX_BYTES = 50_000_000
EMPTY = '{"version": 1, "interactions": []}\n'
PLACEHOLDER_URL = "http://model/"
NAMESPACE = "$namespace"
"""Stands for the namespace, because the lab gives every problem a new one."""
UNANSWERED: Json = {
    "status": {"code": 504, "message": ""},
    "body": {"string": b"it gave no answer when this was recorded"},
}
# What differs between two occurrences of one fault: moments, addresses, and the suffixes that Kubernetes generates.
_VOLATILE = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ]|\b)\d\d:\d\d:\d\d(?:\.\d+)?|\b\d{1,3}(?:\.\d{1,3}){3}\b"
    r"|(?<=-)[bcdfghjklmnpqrstvwxz24-9]{5,10}\b"
)
_WORD = re.compile(r"\\+.|[\w-]+(?:[.:]\d+)*")
"""A name, an address or a time. An escape in JSON is matched alone, so that its letter joins no word."""


@dataclass(frozen=True)
class Cassette:
    path: Path
    records: bool
    namespace: str
    _numbers: Iterator[int] = field(default_factory=lambda: count(1))

    @contextmanager
    def in_use(self, secrets: Sequence[str], shown: Sequence[str]) -> Iterator[None]:
        """Records or replays one step of a conversation, in which the model has been `shown` these texts so far.

        Only the model's HTTP client is patched. With the others patched too, a replayed call can reach the network.
        """
        import vcr
        from vcr.errors import CannotOverwriteExistingCassetteException
        from vcr.patch import PATCHER_NAMES

        uri, sent = f"{PLACEHOLDER_URL}{next(self._numbers)}", []
        renamed = {} if self.records else self._renamed(shown)

        def stripped(request: Any) -> Any:
            """The request without headers, host and query, which may hold a key."""
            if not request.uri.startswith(PLACEHOLDER_URL):
                body = self._with_placeholder(json.dumps(_new_part(json.loads(request.body))))
                sent.append(request := type(request)(request.method, uri, body, {}))
            return request

        def rewritten(response: Json) -> Json | None:
            """The response without secrets, and without its headers, which name the account."""
            body, status = response["body"]["string"].decode(errors="replace"), response["status"]["code"]
            if not self.records:
                body = _WORD.sub(lambda word: renamed.get(word[0], word[0]), body.replace(NAMESPACE, self.namespace))
            elif (status in (408, 429) or status >= 500) and body.encode() != UNANSWERED["body"]["string"]:
                return None  # The request is sent again, and a replay need not wait for that.
            else:
                body = self._with_placeholder(mask_secrets(secrets, body))
            return {**response, "headers": {"content-type": ["application/json"]}, "body": {"string": body.encode()}}

        recorder = vcr.VCR(
            serializer="json",
            record_mode="all" if self.records else "none",
            match_on=["uri", "prompt"],
            before_record_request=stripped,
            before_record_response=rewritten,
            decode_compressed_response=True,
            skip_patchers=[name for name in PATCHER_NAMES if name != "httpx2"],
        )
        recorder.register_matcher("prompt", lambda one, other: prompt_of(one.body) == prompt_of(other.body))
        with recorder.use_cassette(str(self.path)) as tape:
            try:
                yield
            except Exception as error:
                recorded = [request for request in tape.requests if request.uri == uri]
                if isinstance(error, CannotOverwriteExistingCassetteException):
                    why = _difference(recorded, sent[-1])
                    raise ReplayError(f"{self.path} has no answer to this request: {why}. Record it again") from error
                if self.records and sent and sent[-1].body not in [request.body for request in recorded]:
                    tape.append(sent[-1], {**UNANSWERED, "headers": {}})
                raise

    def _with_placeholder(self, document: str) -> str:
        return re.sub(rf"(?:(?<![\w$-])|(?<=\\n)){re.escape(self.namespace)}(?!\w)", NAMESPACE, document)

    def _renamed(self, shown: Sequence[str]) -> dict[str, str]:
        """What each generated name, address and time of the recording is in this run, by order of appearance."""
        recorded = [text for request in _requests_in(self.path) for text in _texts(json.loads(request.body))]
        was, now = _volatile_words(text.replace(NAMESPACE, self.namespace) for text in recorded), _volatile_words(shown)
        renamed: dict[str, str] = {}
        for shape, words in was.items():
            present = now.get(shape, [])
            gone, new = ([word for word in one if word not in other] for one, other in permutations([words, present]))
            renamed |= dict(zip(gone, cycle(new or present)))
        return renamed


def open_cassette(record: Path | None, replay: Path | None, namespace: str) -> Cassette | None:
    """The cassette for `--record` or `--replay`. Recording overwrites an earlier cassette, but no other file."""
    if record and replay:
        raise UsageError("give --record or --replay, not both")
    if (path := record or replay) is None:
        return None
    try:
        if replay or (path.exists() and path.stat().st_size):
            _check(path)
        if record:
            path.write_text(EMPTY, "utf-8")
    except OSError as error:
        raise UsageError(f"cannot use the cassette {path}: {error.strerror}") from error
    return Cassette(path, bool(record), namespace)


def prompt_of(body: str | bytes) -> list[str]:
    """The lines of a request that have to match for its recorded answer to be played."""
    request = json.loads(body)
    lasting = [
        line
        for text in _texts(request)
        for line in text.splitlines()
        if line[:1] not in (EvidenceKind.STATE, EvidenceKind.HEARSAY)
    ]
    settings = [f"{name}: {json.dumps(value)}" for name, value in sorted(request.items()) if name != "messages"]
    return [*settings, *(_VOLATILE.sub("#", line) for line in lasting)]


def _new_part(request: Json) -> Json:
    """What a request adds to the one before it: the messages after the model's last, in either of OpenAI's APIs."""
    messages = request.pop("input", None) or request["messages"]
    replies = [
        place
        for place, message in enumerate(messages, 1)
        if message.get("role") == "assistant" or message.get("type") in ("function_call", "reasoning")
    ]
    if replies:
        request.pop("tools", None)
    return request | {"messages": messages[max(replies, default=0) :]}


def _texts(request: Json) -> list[str]:
    return [message.get("content") or message["output"] for message in request["messages"]]


def _volatile_words(texts: Iterable[str]) -> dict[str, list[str]]:
    """The words that hold something volatile, grouped by what is left of them without it."""
    words: dict[str, list[str]] = {}
    for word in dict.fromkeys(word for text in texts for word in _WORD.findall(text)):
        if (shape := _VOLATILE.sub(lambda part: "#" + re.sub(r"\w", "", part[0]), word)) != word:
            words.setdefault(shape, []).append(word)
    return words


def _difference(recorded: list[Any], asked: Any) -> str:
    for request in recorded[:1]:
        for was, now in zip_longest(prompt_of(request.body), prompt_of(asked.body), fillvalue=""):
            if was != now:
                return f"the prompt has changed. It had {was[:200]!r}, and now has {now[:200]!r}"
    return "the recorded run asked fewer questions"


def _requests_in(path: Path) -> list[Any]:
    from vcr.serialize import deserialize
    from vcr.serializers import jsonserializer

    return list(deserialize(path.read_text("utf-8"), jsonserializer)[0])


def _check(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        for request in _requests_in(path):
            prompt_of(request.body)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is not a cassette as `--record` writes it: {error}") from error
