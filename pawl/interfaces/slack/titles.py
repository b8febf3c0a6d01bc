"""How a card or a reply names its incident."""

from pawl.domain.cases import RunKind
from pawl.service.views import StoryView


def drill_mark(story: StoryView) -> str:
    """A prefix such as `[DRILL] `, or an empty string for a real incident."""
    return "" if story.kind == RunKind.REAL else f"[{story.kind.upper()}] "


def place(story: StoryView) -> str:
    """The incident's key and namespace, and its parent if it is a branch."""
    where = f"{story.key} in {story.namespace}" if story.namespace else story.key
    return f"{where} (a branch of {story.parent})" if story.parent else where
