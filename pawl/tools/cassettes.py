"""Records a run's exchanges with its model, and plays them back in place of the model."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

from pawl.domain.conversation import EvidenceKind
from pawl.domain.errors import ReplayError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import mask_secrets

MAX_BYTES = 50_000_000
EMPTY = '{"version": 1, "interactions": []}\n'
PLACEHOLDER_URL = "http://model/"
UNANSWERED = {"status": {"code": 504, "message": ""}, "body": {"string": b"it gave no answer when this was recorded"}}
# What differs between two occurrences of one fault: moments, addresses, and the suffixes that Kubernetes generates.
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*|\b\d{1,3}(\.\d{1,3}){3}\b|(?<=-)[bcdfghjklmnpqrstvwxz24-9]{5,10}\b"
)


@dataclass(frozen=True)
class Cassette:
    path: Path
    records: bool
    namespace: str
    _numbers: Iterator[int] = field(default_factory=lambda: count(1))

    @contextmanager
    def in_use(self, secrets: Sequence[str]) -> Iterator[None]:
        """Records or replays one request.

        Only the model's HTTP client is patched. With the others patched too, a replayed call can reach the network.
        """
        import vcr
        from vcr.errors import CannotOverwriteExistingCassetteException
        from vcr.patch import PATCHER_NAMES

        uri, sent = f"{PLACEHOLDER_URL}{next(self._numbers)}", []

        def bare(request: Any) -> Any:
            if not request.uri.startswith(PLACEHOLDER_URL):
                sent.append(request := self._scrubbed_request(request, uri))
            return request

        recorder = vcr.VCR(
            serializer="json",
            record_mode="all" if self.records else "none",
            match_on=["uri", "prompt"],
            before_record_request=bare,
            before_record_response=lambda response: _scrubbed_response(response, secrets),
            decode_compressed_response=True,
            skip_patchers=[name for name in PATCHER_NAMES if name != "httpx2"],
        )
        recorder.register_matcher("prompt", lambda one, other: prompt_of(one.body) == prompt_of(other.body))
        with recorder.use_cassette(str(self.path)) as tape:
            try:
                yield
            except Exception as error:
                recorded = [request for request in tape.requests if request.uri == uri]
                # The client reports a request that the cassette lacks as a failure to connect.
                if isinstance(error.__cause__ or error, CannotOverwriteExistingCassetteException):
                    why = _difference(recorded, sent[-1])
                    raise ReplayError(f"{self.path} has no answer to this request: {why}. Record it again") from error
                if self.records and sent and not recorded:
                    tape.append(sent[-1], {**UNANSWERED, "headers": {}})
                raise

    def _scrubbed_request(self, request: Any, uri: str) -> Any:
        """The request without headers, host and query, which may hold a key.

        The namespace is replaced by a placeholder, because the lab gives every problem a new one.
        """
        body = re.sub(rf"(?<![\w-]){re.escape(self.namespace)}(?!\w)", "$namespace", request.body.decode())
        return type(request)(request.method, uri, body, {})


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
    """The lines of a request that have to match for its recorded answer to be played.

    The model's own replies are left out, since they come from the cassette.
    """
    request = json.loads(body)
    said = [message["content"] for message in request.pop("messages") if message["role"] != "assistant"]
    lasting = [
        line
        for text in said
        for line in text.splitlines()
        if line[:1] not in (EvidenceKind.STATE, EvidenceKind.HEARSAY)
    ]
    settings = [f"{name}: {json.dumps(value, sort_keys=True)}" for name, value in sorted(request.items())]
    return [*settings, *(_VOLATILE.sub("#", line) for line in lasting)]


def _difference(recorded: list[Any], asked: Any) -> str:
    for request in recorded:
        for was, now in zip_longest(prompt_of(request.body), prompt_of(asked.body), fillvalue=""):
            if was != now:
                return f"the prompt has changed. It had {was[:200]!r}, and now has {now[:200]!r}"
    return "the recorded run asked fewer questions"


def _scrubbed_response(response: Json, secrets: Sequence[str]) -> Json:
    """The response without secrets, and without its headers, which name the account."""
    body = mask_secrets(secrets, response["body"]["string"].decode(errors="replace"))
    return {**response, "headers": {"content-type": ["application/json"]}, "body": {"string": body.encode()}}


def _check(path: Path) -> None:
    from vcr.serialize import deserialize
    from vcr.serializers import jsonserializer

    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        for request in deserialize(path.read_text("utf-8"), jsonserializer)[0]:
            prompt_of(request.body)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is not a cassette as `--record` writes it: {error}") from error
