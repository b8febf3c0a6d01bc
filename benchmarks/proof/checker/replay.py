"""Rebuilds each version of one object from the requests that named it."""

import math
from dataclasses import dataclass
from functools import cached_property

from benchmarks.proof.checker.audit import Request
from benchmarks.proof.checker.fields import RESTART_STAMP, Differences, Json, Path, content, differences, merged


@dataclass(frozen=True, eq=False)
class Write:
    """A request that took effect."""

    request: Request
    at: float
    before: Json | None
    after: Json | None

    @cached_property
    def changes(self) -> Differences:
        return differences(self.before, self.after)

    def __str__(self) -> str:
        return f"{self.request.transaction or 'someone else'}'s {self.request.verb} of {self.request.target}"


ONE_WAY = ("jobs", "persistentvolumeclaims", "persistentvolumes", "pods")


def is_one_way(write: Write, path: Path) -> bool:
    """Whether Pawl may journal this part of a write as having no inverse.

    That holds for a restart, and for what a Job, a pod, a claim or a volume is made or told to do.
    """
    resource = write.request.target.resource
    return path == RESTART_STAMP or (resource in ONE_WAY and path[:1] in ((), ("spec",)))


def replay(requests: list[Request], final: Json | None) -> list[Write]:
    """Replays one object's requests as writes.

    `final` is the object's content now. It decides a last request whose outcome the log does not give.
    """
    ordered = _in_storage_order([r for r in requests if r.succeeded or (r.in_doubt and r.transaction)])
    writes: list[Write] = []
    for position, request in enumerate(ordered):
        before = writes[-1].after if writes else None
        after = _outcome(request, before)
        following = next((later for later in ordered[position + 1 :] if later.succeeded), None)
        is_last_in_doubt = following in ordered[position + 1 : position + 2]
        counted = is_last_in_doubt and before != after and _skips_a_generation(writes, following)
        if request.succeeded or counted or _took_effect(before, after, following, final):
            writes.append(Write(request, max([request.answered_at, *(w.at for w in writes[-1:])]), before, after))
    return writes


def _outcome(request: Request, before: Json | None) -> Json | None:
    if request.verb in ("delete", "evict"):
        return None
    if not request.succeeded:
        return content(merged(before, request.body))
    if request.answer.get("kind") == "Scale":
        return content(merged(before, {"spec": {"replicas": request.answer["spec"].get("replicas", 0)}}))
    return content(request.answer)


def _skips_a_generation(writes: list[Write], following: Request | None) -> bool:
    """Whether the object's generation skips a number.

    That is the only trace of a write in doubt, if the next one overwrites the same field.
    """
    if not (writes and following):
        return False
    last, then = (request.answer.get("metadata", {}).get("generation") for request in (writes[-1].request, following))
    return bool(last and then and then > last + 1)


def _took_effect(before: Json | None, after: Json | None, following: Request | None, final: Json | None) -> bool:
    if before == after:
        return False
    if before is None or after is None:
        exists = following.verb != "create" if following else final is not None
        return exists == (after is not None)
    if following and following.transaction and following.verb == "patch":
        # The server changes the resourceVersion only for a patch that changes something.
        moved = _version(following) != int(following.preconditions.get("resourceVersion", 0))
        if moved and content(merged(before, following.body)) == before:
            return True
        if content(merged(before, following.body)) == _outcome(following, before):
            return False
    later = _outcome(following, before) if following else final
    return not differences(before, after).keys() & differences(after, later).keys()


def _in_storage_order(requests: list[Request]) -> list[Request]:
    """Sorts requests as they were stored.

    Responses can overtake each other, so those with a resourceVersion are sorted by it.
    """
    by_time = sorted(requests, key=lambda request: request.answered_at if request.succeeded else request.received_at)
    versioned = iter(sorted((r for r in by_time if math.isfinite(_version(r))), key=_version))
    return [next(versioned) if math.isfinite(_version(request)) else request for request in by_time]


def _version(request: Request) -> float:
    version = request.answer.get("metadata", {}).get("resourceVersion")
    return int(version) if version and request.verb != "delete" else math.inf
