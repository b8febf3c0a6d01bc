"""Gives undone fields back to their field managers, or the next server-side apply that changes one would conflict."""

from collections.abc import Iterator
from functools import partial

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json
from pawl.domain.states import EntryState
from pawl.ledger.journal import Entry
from pawl.transaction.patience import patiently
from pawl.transaction.scribe import Scribe
from pawl.transaction.writer import BACKWARD, FENCE

Member = tuple[str, ...]
ITSELF = "."
"""In `fieldsV1`, marks a field that is owned as well as some of those within it."""


def hand_back(scribe: Scribe) -> None:
    """Gives undone fields back to their earlier managers, or their next server-side apply would conflict.

    The values are restored by now, so a failure here does not fail the undo.
    """
    undone = [entry for entry in scribe.entries if entry.state is EntryState.UNDONE and entry.managed_fields]
    for entry in {entry.write.target: entry for entry in reversed(undone)}.values():
        try:
            patiently(scribe.site, partial(_hand_back, scribe, entry))
        except ClusterError as error:
            note = f"{entry.write.target} is restored, but its field manager is still {BACKWARD}: {error}"
            scribe.mark(entry, EntryState.UNDONE, note)


def returned_to_owners(now: list[Json], before: list[Json]) -> list[Json]:
    """The `managedFields` in `now`, with the undo's fields given to their owners `before`. Later edits are kept."""
    undone = {member for each in now if each["manager"] == BACKWARD for member in _field_paths(each["fieldsV1"])}
    if not undone:
        return now
    entries = {_manager_key(each): each for each in now if each["manager"] != BACKWARD}
    for earlier in before:
        if returned := undone.intersection(_field_paths(earlier["fieldsV1"])):
            entry = entries.get(_manager_key(earlier), {**earlier, "fieldsV1": {}})
            entries[_manager_key(earlier)] = {
                **entry,
                "fieldsV1": _fields_v1(returned.union(_field_paths(entry["fieldsV1"]))),
            }
    return list(entries.values())


def _hand_back(scribe: Scribe, entry: Entry) -> None:
    live = scribe.site.kube.get(entry.write.target)
    if live is None or live["metadata"]["uid"] != entry.write.uid:
        return
    now = live["metadata"].get("managedFields", [])
    if (owners := returned_to_owners(now, entry.managed_fields)) != now:
        # The server gives a changed field to whoever changed it, so this cannot be part of the undo's own request.
        after = {**live, "metadata": {**live["metadata"], "managedFields": owners}}
        scribe.site.writer.patch(live, after, FENCE, scribe.transaction)


def _manager_key(entry: Json) -> tuple[str, ...]:
    version = entry["apiVersion"] if entry["operation"] == "Update" else ""
    return entry["manager"], entry["operation"], version, entry.get("subresource", "")


def _field_paths(fields: Json, path: Member = ()) -> Iterator[Member]:
    if path and (not fields or ITSELF in fields):
        yield path
    for key in fields.keys() - {ITSELF}:
        yield from _field_paths(fields[key], (*path, key))


def _fields_v1(members: set[Member]) -> Json:
    keys = sorted({member[0] for member in members if member})
    itself: Json = {ITSELF: {}} if keys and () in members else {}
    return itself | {key: _fields_v1({member[1:] for member in members if member[:1] == (key,)}) for key in keys}
