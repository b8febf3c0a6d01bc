"""The kubectl command that would make the same write, for a person to run or to copy into Git.

A command is exact or is not printed: one with a masked value would overwrite the credential.
"""

import json
import shlex

from pawl.domain.diff import Change, changed_lines, is_file, lines_in
from pawl.domain.plans import Write
from pawl.domain.redaction import MASK, credentials_in, redact_change, redact_text
from pawl.ledger.database import new_id
from pawl.tools.kube.resources import built_in
from pawl.transaction.runbook_jobs import with_run_id

STDIN = ["-f", "-"]


def kubectl_for(write: Write) -> str:
    command = _command(write)
    return withheld(write) if command is None or MASK in redact_text(command) else command


def withheld(write: Write) -> str:
    """The comment that is printed in place of a command that would hold a credential."""
    return f"# the command for {write.target} would hold a credential, and is not printed"


def _command(write: Write) -> str | None:
    ref = write.target
    kubectl = ["kubectl", *(["-n", ref.namespace] if ref.namespace else [])]
    if body := with_run_id(write.jobs.forward, new_id("by-hand")) if write.jobs else write.body:
        return (
            None if credentials_in(body) else _piped(["printf", "%s", json.dumps(body)], [*kubectl, "create", *STDIN])
        )
    if write.verb == "evict":
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": ref.name}}
        create = ["kubectl", "create", "--raw", f"{built_in('Pod').path(ref.namespace, ref.name)}/eviction", *STDIN]
        return _piped(["printf", "%s", json.dumps(eviction)], create)
    if any(MASK in json.dumps(redact_change(change).new) for change in write.changes):
        return None
    if ref.kind == "ConfigMap" and all(c.path[0] == "data" for c in write.changes) and any(map(_edits, write.changes)):
        program = " | ".join(map(_jq_step, write.changes))
        return _piped([*kubectl, "get", str(ref), "-o", "json"], ["jq", program], [*kubectl, "replace", *STDIN])
    if credentials_in(write.json_patch):
        return None
    return shlex.join([*kubectl, "patch", str(ref), "--type=json", "-p", json.dumps(write.json_patch)])


def _piped(*commands: list[str]) -> str:
    return " | ".join(map(shlex.join, commands))


def _edits(change: Change) -> bool:
    """Whether it changes some lines of a file. A patch would have to print all the other lines too."""
    return None not in (change.old, change.new) and (is_file(change.old) or is_file(change.new))


def _jq_step(change: Change) -> str:
    """The jq filter for one ConfigMap key. It fails, so that nothing is written, if the file has since changed."""
    entry = f".data[{json.dumps(change.path[1])}]"
    if not _edits(change):
        return f"del({entry})" if change.new is None else f"{entry} = {json.dumps(change.new)}"
    before, after, hunks = lines_in(change.old), lines_in(change.new), changed_lines(change.old, change.new)
    shown = zip((index for hunk in hunks for index in hunk.old), lines_in(redact_change(change).old), strict=True)
    tests = [f"length == {len(before)}", *(f".[{i}] == {json.dumps(before[i])}" for i, s in shown if MASK not in s)]
    edits = [f".[{old.start}:{old.stop}] = {json.dumps(after[new.start : new.stop])}" for old, new in reversed(hunks)]
    lines = r'[scan("[^\n]*\n|[^\n]+")]'
    edited = f'if {" and ".join(tests)} then {" | ".join(edits)} else error("the file has changed") end'
    return f'{entry} |= ({lines} | {edited} | join(""))'
