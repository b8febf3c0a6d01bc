"""Whether an object is still as it was when a write was planned for it."""

from pawl.domain.errors import RefusedError
from pawl.domain.fields import apply, read
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Preview, Write
from pawl.tools.kube import KubeReader


def is_same_object(live: Json | None, write: Write) -> bool:
    return live is not None and live["metadata"]["uid"] == write.uid and "deletionTimestamp" not in live["metadata"]


def result_of(write: Write, live: Json | None) -> Json:
    """The object after the write. Raises RefusedError if it has drifted."""
    if write.verb == "create":
        if live:
            raise RefusedError(f"someone else has created {write.target} since the change was proposed")
        return write.body
    if live is None or not is_same_object(live, write):
        raise RefusedError(f"{write.target} has been deleted since the change was proposed")
    if drifted := [change.field for change in write.changes if read(live, change.path) != change.old]:
        raise RefusedError(f"{drifted[0]} of {write.target} has changed since the change was proposed")
    try:
        return apply(live, write.changes)
    except LookupError as error:
        raise RefusedError(f"{write.target} has changed since the change was proposed: {error}") from error


def drift_of(kube: KubeReader, preview: Preview) -> str | None:
    """How the targets have changed since the dry run, or None if its writes still apply."""
    objects: dict[Ref, Json | None] = {write.target: kube.get(write.target) for write in preview.writes}
    try:
        for write in preview.writes:
            objects[write.target] = result_of(write, objects[write.target])
    except RefusedError as error:
        return str(error)
    return None
