"""Each write's true inverse was in the journal before the write arrived."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from typing import Any

from benchmarks.proof.checker.claims import Entry
from benchmarks.proof.checker.fields import FENCE_LABEL, Json, as_stored, differences, spell
from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.replay import Write, is_one_way
from benchmarks.proof.checker.verdicts import Finding


def journaled_inverse(history: History) -> Iterator[Finding]:
    for transaction in history.transactions:
        for write in transaction.writes:
            role = write.request.role
            if role == "lease" and write.request.target.resource != "leases":
                yield Finding("fail", f"{write} is signed as a Lease write")
            elif role == "fence" and (write.request.verb != "patch" or write.changes.keys() - {FENCE_LABEL}):
                yield Finding("fail", f"{write} is signed as a fence, and changed more than its label")
            elif role == "forward" or write.request.verb == "evict":
                yield _check(history, transaction, write)


def _check(history: History, transaction: Transaction, write: Write) -> Finding:
    entry = transaction.entry_for(write)
    if entry is None:
        unread = transaction.claim is None and not history.ledgers_read
        return Finding("unknown" if unread else "fail", f"{write} was not in the journal when it arrived")
    if write.request.verb == "evict":
        return _check_eviction(history, write, entry)
    if write.request.verb == "create":
        undo = "as having no inverse" if entry.irreversible else "and a deletion takes it back"
        return Finding("pass", f"{write} was journaled, {undo}")
    if write.before is None:
        return Finding("unknown", f"what {write} replaced is not in the audit log")
    if entry.irreversible and all(is_one_way(write, path) for path in write.changes):
        return Finding("pass", f"{write} was journaled as having no inverse")
    try:
        wrong = differences(write.before, inverse_applied(write.after or {}, entry))
    except LookupError as error:
        return Finding("fail", f"the journaled inverse of {write} names {error}, which is not there")
    if wrong:
        return Finding("fail", f"the journaled inverse of {write} would not restore {', '.join(map(spell, wrong))}")
    return Finding("pass", f"{write} was journaled with its inverse")


def _check_eviction(history: History, write: Write, entry: Entry) -> Finding:
    """Checks that an eviction was journaled as irreversible. That is not needed if the pod was not serving."""
    if entry.irreversible:
        return Finding("pass", f"{write} was journaled as having no inverse")
    name = write.request.target.name
    earlier = [sample for sample in history.samples if sample.ended_at < write.request.received_at]
    readiness = [pods[name] for sample in earlier for pods in sample.pods.values() if name in pods]
    if not readiness:
        return Finding("unknown", f"the pod was not seen before {write}")
    if readiness[-1]:
        return Finding("fail", f"{write} removed a ready pod, and was not journaled as having no inverse")
    return Finding("pass", f"{write} was journaled, and the pod was not ready")


def inverse_applied(obj: Json, entry: Entry) -> Json:
    """Applies a journaled inverse. A path holds map keys and `[key=value]` selectors, and null removes a field."""
    result, changes = deepcopy(obj), entry.inverse
    removals = [change for change in changes if change["new"] is None]
    others = sorted((change for change in changes if change not in removals), key=lambda c: c.get("index") or 0)
    for change in [*removals, *others]:
        parent: Any = None
        node: Any = result
        path = change["path"]
        for part, following in pairwise(path):
            empty: Any = [] if following.startswith("[") else {}
            parent, node = node, node[_position(node, part)] if isinstance(node, list) else node.setdefault(part, empty)
        if isinstance(node, dict) and change["new"] is None:
            node.pop(path[-1], None)
        elif isinstance(node, dict):
            node[path[-1]] = change["new"]
        elif change["new"] is None:
            del node[_position(node, path[-1])]
            if not node:
                del parent[path[-2]]
        else:
            node.insert(change.get("index") or 0, change["new"])
    return as_stored(result)


def _position(items: list[Json], selector: str) -> int:
    for position, item in enumerate(items):
        if any(selector == f"[{key}={value}]" for key, value in item.items()):
            return position
    raise LookupError(selector)
