"""The general action, which sets or removes any fields of any object."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from pawl.actions.action import ANY_KIND, ActionContext, Structured, without_nulls
from pawl.actions.steps import PatchAction
from pawl.domain.credentials.names import is_a_credential
from pawl.domain.diff import Change, Path, changed_lines, changed_passage, is_file, lines_in
from pawl.domain.errors import UsageError
from pawl.domain.field_paths import holder_of, parse_path, path_text, put, value_at
from pawl.domain.objects import Json, Ref
from pawl.domain.redaction import credentials_in, redact

MAX_EDITS = 100


class Edit(BaseModel):
    """Sets the field at `path` to `value`, where null removes it. Or replaces its passage `old` by `new`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str = Field(min_length=1, max_length=1000)
    value: Annotated[Any, AfterValidator(without_nulls)] = None
    old: str | None = Field(default=None, min_length=1)
    new: str | None = None
    index: int | None = Field(default=None, ge=0, description="Where a new list item goes. By default, last.")

    @model_validator(mode="after")
    def _is_of_one_form(self) -> Self:
        given = {"value"} & self.model_fields_set | {name for name in ("old", "new") if getattr(self, name) is not None}
        if given not in ({"value"}, {"old", "new"}):
            raise ValueError("takes either `value`, where null removes the field, or both `old` and `new`")
        parse_path(self.path)
        return self

    def apply_to(self, obj: Json, context: ActionContext) -> None:
        path = parse_path(self.path)
        put(obj, path, self.value if self.old is None else self._edited_text(obj, path, context), self.index)

    def _edited_text(self, obj: Json, path: Path, context: ActionContext) -> str:
        ref, name, old = Ref.of(obj), holder_of(path), str(self.old)
        text = found if isinstance(found := value_at(obj, path), str) else ""
        # Credentials are left out of the search, or the error below would confirm guesses at them.
        variables = context.evidence.credential_variables.get(ref.name, {}).get(name, [])
        if is_a_credential(text, variables) or not _can_be_found(old, text, name):
            raise UsageError(f"old= has to occur exactly once in {name} of {ref}, outside any credential")
        return text.replace(old, str(self.new))


Edits = Annotated[Structured[list[Edit]], Field(max_length=MAX_EDITS)]


class Patch(PatchAction):
    """Change fields of any object. Each edit is {"path": "spec.ports[name=web].port", "value": 80}, where null removes
    the field and [0] picks a list item by position, or {"path": "data.app.conf", "old": "one passage", "new": "..."}.
    """

    action = "k8s.patch"
    kinds = (ANY_KIND,)
    paths = None

    edits: Edits = Field(min_length=1)
    restart: bool | None = None

    @classmethod
    def setting(cls, path: Path, value: Any) -> Self:
        """The patch that sets one field, or removes it if `value` is None."""
        return cls(edits=[Edit(path=path_text(path), value=value)])

    @classmethod
    def making(cls, changes: Iterable[Change]) -> Self:
        """The patch that takes each field from `old` to `new`. Of a file it holds only the changed passages."""
        ordered = sorted(changes, key=lambda change: (change.new is not None, change.index or 0))
        return cls(edits=[edit for change in ordered for edit in _edits_for(change)])

    def edit(self, obj: Json, context: ActionContext) -> None:
        for edit in self.edits:
            edit.apply_to(obj, context)


def _edits_for(change: Change) -> list[Edit]:
    path = path_text(change.path)
    if is_file(change.old) and isinstance(change.new, str):
        passages = list(_passages(change.old, change.new))
        name = holder_of(change.path)
        are_found = len(passages) <= MAX_EDITS // 10 and all(_can_be_found(p[0], t, name) for t, p in passages)
        # What marks a value as a credential may lie outside its passage.
        shown = "".join(redact(new, name) for _, (_, new) in passages)
        if are_found and not any(value in shown for value in credentials_in(change.new, name)):
            return [Edit(path=path, old=old, new=new) for _, (old, new) in passages]
    place = {} if change.index is None or change.new is None else {"index": change.index}
    return [Edit.model_validate({"path": path, "value": change.new, **place})]


def _passages(old: str, new: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """For each run of changed lines, the text as the earlier runs leave it, and the passage with its replacement."""
    before, after, text = lines_in(old), lines_in(new), old
    for hunk in changed_lines(old, new)[: MAX_EDITS // 10 + 1]:
        edited = "".join([*after[: hunk.new.stop], *before[hunk.old.stop :]])
        yield text, changed_passage(text, edited)
        text = edited


def _can_be_found(passage: str, text: str, name: str) -> bool:
    return bool(passage) and text.count(passage) == 1 and redact(text, name).count(passage) == 1
