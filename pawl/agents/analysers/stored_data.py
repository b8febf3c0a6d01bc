"""Trouble in what a database holds. Only a runbook can reach it, so by itself Pawl says where it lies."""

import re
from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.agents.mending import about, lately_changed
from pawl.domain.objects import Json, Ref, controller_of, dig, epoch_seconds
from pawl.domain.plans import Cause
from pawl.sensing.history import clock
from pawl.sensing.logs import Complaint
from pawl.sensing.pods import statuses_of
from pawl.sensing.timeline import timeline

_LOCKED = re.compile(r"(acquir|obtain|wait)\w*\b.{0,40}\block|\block\b.{0,40}(held|time.?out)|is locked", re.IGNORECASE)
_DATA_MISSING = re.compile(
    r"no such (table|key|column|collection)|(relation|table|database|index|key)\b.{0,80}(does ?n.t exist|not found)"
    r"|unknown (database|table)|no rows|record not found|\bno \w+ (found|for) ",
    re.IGNORECASE,
)


def analyse_stored_data(case: Case) -> Iterator[Cause]:
    """Finds an abandoned lock or missing data inside a database.

    Only a runbook can repair those, so by itself Pawl says where the trouble lies.
    """
    for workload in filter(case.fails_by_itself, case.view.workloads):
        # A caller that has just changed may be asking for the wrong thing.
        if not lately_changed(case, workload, about("containers")):
            for pattern, examine in ((_LOCKED, _abandoned_lock), (_DATA_MISSING, _missing_data)):
                complaints = case.evidence.dependencies.complaints_by(Ref.of(workload))
                for complaint in [c for c in complaints if pattern.search(c.text)][:1]:
                    server = case.server_behind(workload, complaint)
                    yield from examine(case, complaint, server) if server.kind == "StatefulSet" else ()


def _abandoned_lock(case: Case, complaint: Complaint, server: Ref) -> Iterator[Cause]:
    for pod in case.view.all("Pod"):
        owner, ended = controller_of(pod), _failed_at(pod)
        if owner and owner["kind"] == "Job" and ended and case.is_timely(ended):
            job = f"job/{owner['name']}"
            yield cause(
                server,
                f"{server} seems to hold a lock that {job} left when it failed, and {complaint.workload} waits for it",
                0.7,
                [complaint, f"{Ref.of(pod)} failed at {clock(ended)}, which fits the start of the symptoms"],
                next_step=f"check in the log of {job} that it held the lock, and release it inside {server}",
                explains=[complaint.workload],
            )
            return


def _missing_data(case: Case, complaint: Complaint, server: Ref) -> Iterator[Cause]:
    # A change further up may have made the caller ask for what was never there.
    edits = [edit for edit in timeline(case.evidence) if edit.what != "was created" and edit.target != server]
    rivals = [edit for edit in edits if edit.target.kind != "Secret" and (not edit.at or case.is_timely(edit.at))]
    yield cause(
        server,
        f"data that {complaint.workload} needs seems to be missing from {server}",
        0.3 if rivals else 0.6,
        [complaint, not rivals and "no change on record fits the start of the symptoms"],
        next_step=f"check whether {server} has lost data, and restore it from a backup or from its source",
        explains=[complaint.workload],
    )


def _failed_at(pod: Json) -> float | None:
    ends = [dig(status, "state", "terminated", default={}) for status in statuses_of(pod)]
    return next(
        (epoch_seconds(end["finishedAt"]) for end in ends if end.get("exitCode") and end.get("finishedAt")), None
    )
