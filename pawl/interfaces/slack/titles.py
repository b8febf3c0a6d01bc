"""How a card or a reply names its incident. `story` is always a story's document."""

from pawl.domain.cases import RunKind
from pawl.domain.objects import Json


def drill_mark(story: Json) -> str:
    """A prefix such as `[DRILL] `, or an empty string for a real incident."""
    return "" if story["kind"] == RunKind.REAL else f"[{story['kind'].upper()}] "


def place(story: Json) -> str:
    """The incident's key and namespace, and its parent if it is a branch."""
    where = f"{story['key']} in {story['namespace']}" if story["namespace"] else str(story["key"])
    return f"{where} (a branch of {story['parent']})" if story["parent"] else where
