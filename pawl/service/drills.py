"""Registers drills, so that the service treats a namespace's incidents as practice."""

from typing import Self

from pydantic import computed_field

from pawl.domain.cases import RunKind
from pawl.domain.errors import NotFoundError, RefusedError
from pawl.domain.redaction import printable, redact_text
from pawl.ledger.audit import EventKind
from pawl.ledger.drills import Drill, DrillGrade
from pawl.ledger.ledger import Ledger


class DrillView(Drill):
    """A period in which incidents in a namespace count as practice."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> RunKind:
        return super().kind

    @classmethod
    def of(cls, drill: Drill) -> Self:
        return cls(**dict(drill))


def begin(
    ledger: Ledger, cluster: str, namespace: str, seconds: float, learns: bool, stands_for: str | None, actor: str
) -> DrillView:
    """Opens a drill, unless the namespace has an open drill or a real incident."""
    if other := ledger.drills.open_in(cluster, namespace):
        raise RefusedError(f"{other} is still open in {namespace}")
    if real := ledger.incidents.live(cluster, namespace):
        raise RefusedError(f"{real[0].id} is a real incident in {namespace}, and is not over")
    drill = _known(ledger, ledger.drills.register(cluster, namespace, seconds, learns, stands_for))
    detail = f"{drill.id} is {drill.kind.noun}, for up to {seconds:g} s: {drill.kind.meaning}"
    ledger.audit.tell(None, f"namespace/{namespace}", EventKind.DRILL_BEGAN, detail, actor, cluster)
    return DrillView.of(drill)


def end(ledger: Ledger, subject: str, actor: str, problem: str | None, ruling: DrillGrade | None) -> DrillView:
    """Closes a drill. `ruling` is an independent judge's grade of the diagnosis."""
    drill = _known(ledger, subject)
    ledger.drills.end(drill.id, problem and redact_text(problem))
    if ruling:
        ledger.drills.calibrate(drill.id, ruling)
    if drill.is_open:
        ledger.audit.tell(None, f"namespace/{drill.namespace}", EventKind.DRILL_ENDED, drill.id, actor, drill.cluster)
    return DrillView.of(_known(ledger, drill.id))


def _known(ledger: Ledger, subject: str) -> Drill:
    drill = ledger.drills.get(printable(subject.strip()))
    if drill is None:
        raise NotFoundError(f"there is no drill {subject[:80]!r}")
    return drill
