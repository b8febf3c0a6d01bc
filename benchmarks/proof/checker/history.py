"""All the evidence about one namespace, arranged by transaction."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.proof.checker.audit import Request, Target, requests_in
from benchmarks.proof.checker.claims import Claim, Entry
from benchmarks.proof.checker.fields import Json, differences, spell
from benchmarks.proof.checker.health import Sample
from benchmarks.proof.checker.replay import Write, replay


@dataclass(frozen=True)
class Transaction:
    id: str
    writes: list[Write]
    claim: Claim | None

    @property
    def state(self) -> str | None:
        return self.claim.state if self.claim else None

    @property
    def closed_at(self) -> float:
        return self.claim.closed_at if self.claim and self.claim.closed_at else math.inf

    def made(self, *roles: str) -> list[Write]:
        return [write for write in self.writes if write.request.role in roles]

    def entry_for(self, write: Write) -> Entry | None:
        """The last journal row that names this request's object and version, and that was there when it arrived."""
        request = write.request
        named = (request.verb, request.target, request.preconditions.get("resourceVersion", ""))
        rows = [e for e in (self.claim.entries if self.claim else []) if e.journaled_at < request.received_at]
        return next((e for e in reversed(rows) if (e.write["verb"], e.target, e.resource_version) == named), None)

    def is_final(self, write: Write) -> bool:
        """Whether the write was journaled as having no inverse."""
        entry = self.entry_for(write)
        return entry is not None and entry.irreversible


@dataclass(frozen=True)
class History:
    writes: list[Write]
    """Everybody's writes, oldest first, to the objects that Pawl wrote to or meant to."""
    transactions: list[Transaction]
    samples: list[Sample]
    ledgers_read: bool
    gaps: list[str] = field(default_factory=list)
    """Signs that the audit log is not the whole story."""

    def on(self, target: Target) -> list[Write]:
        return [write for write in self.writes if write.request.target == target]


def assemble(
    namespace: str,
    since: float,
    events: list[Json],
    claims: list[Claim],
    ledgers_read: bool,
    samples: list[Sample],
    look_up: Callable[[str], Json | None],
) -> History:
    """Builds a namespace's history.

    `look_up` gives the present content of the object at a URL, which replaying the audit log has to reproduce.
    """
    by_target: dict[Target, list[Request]] = defaultdict(list)
    requests = list(requests_in(events))
    for request in requests:
        by_target[request.target].append(request)
    local = [request for request in requests if request.target.namespace == namespace]
    claimed = {claim.transaction: claim for claim in claims if (claim.closed_at or math.inf) >= since}
    active = [request.transaction for request in local if request.transaction and request.answered_at >= since]
    ids = dict.fromkeys([*active, *claimed])
    targets = {request.target for request in requests if request.transaction in ids}
    targets |= {entry.target for claim in claimed.values() for entry in claim.entries} & by_target.keys()
    writes: list[Write] = []
    gaps = [] if local else [f"the audit log has nothing about {namespace}"]
    for target in sorted(targets):
        tracked = target.resource not in ("pods", "leases")
        final = look_up(by_target[target][0].url) if tracked else None
        versions = replay(by_target[target], final)
        writes += versions
        gaps += _gaps(target, versions, final) if tracked else []
    gaps += [
        f"the audit log does not say whether {r.transaction} evicted {r.target}"
        for r in requests
        if r.transaction in ids and r.verb == "evict" and r.in_doubt
    ]
    gaps += [
        f"the audit log does not show the write of {claim.transaction} to {entry.target}"
        for claim in claimed.values()
        for entry in claim.entries
        if entry.state in ("applied", "undone") and entry.write["verb"] != "run" and entry.target not in by_target
    ]
    writes.sort(key=lambda write: write.at)
    known = {claim.transaction: claim for claim in claims}
    transactions = [Transaction(i, [w for w in writes if w.request.transaction == i], known.get(i)) for i in ids]
    return History(writes, transactions, samples, ledgers_read, gaps)


def _gaps(target: Target, versions: list[Write], final: Json | None) -> list[str]:
    unseen = differences(versions[-1].after, final) if versions else {}
    gaps = [f"{spell(path)} of {target} is not what the audit log adds up to" for path in unseen]
    if versions and versions[0].request.transaction and versions[0].request.verb != "create":
        gaps.append(f"the audit log does not show {target} as it was before Pawl's first write")
    return gaps
