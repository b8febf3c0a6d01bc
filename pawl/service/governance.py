"""How operators see and set how far Pawl is trusted: circuit breakers, autonomy, marked diagnoses and calibration."""

from collections.abc import Callable
from datetime import datetime
from typing import Self

from pawl.actions.registry import action_named, registry
from pawl.config.settings import Autonomy, Level, Rule
from pawl.domain.cases import RememberedCause, RunKind
from pawl.domain.errors import ClusterError, NotFoundError, RefusedError, UsageError
from pawl.domain.objects import Value
from pawl.domain.redaction import printable, redact_text
from pawl.domain.reports import a_few_of
from pawl.governance.autonomy import eligibility_of
from pawl.governance.calibration import Reliability, reliability_of
from pawl.ledger.cases import DiagnosisRecord, diagnosis_behind
from pawl.ledger.ledger import Ledger
from pawl.ledger.outcomes import AutonomyScope, Breaker, EpisodeSummary, TrackRecord
from pawl.service.namespaces import check_exists
from pawl.service.queries import incident_of
from pawl.service.views import DiagnosisView, Hidden, ItemList, NullIfEmpty, Number
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.discovery import parse_ref
from pawl.tools.kube.resources import checked_name


class BreakerEpisodeView(EpisodeSummary):
    """All that one episode of an incident did to the breaker's target."""

    within_the_hour: Hidden[bool]


class BreakerOpeningView(Value):
    """An earlier time that the breaker on the same target was open."""

    id: str
    reason: str
    opened_at: datetime
    reset_at: datetime | None
    reset_by: str | None


class BreakerView(Breaker):
    """A circuit breaker, with the changes that opened it."""

    drill: NullIfEmpty
    history: list[BreakerEpisodeView]
    earlier: list[BreakerOpeningView]

    @classmethod
    def of(cls, ledger: Ledger, breaker: Breaker) -> Self:
        episodes, openings = ledger.breakers.episodes(breaker), ledger.breakers.openings(breaker)
        return cls(
            **dict(breaker),
            history=[BreakerEpisodeView(**dict(episode)) for episode in episodes],
            earlier=[BreakerOpeningView(**dict(each)) for each in openings if each.id != breaker.id],
        )


class TrackRecordView(TrackRecord):
    """How one action has done in one namespace, and the level of autonomy that follows."""

    forecasts: Hidden[list[tuple[float, bool]]]
    configured: Level
    level: Level
    lower_bound: Number
    brier: float | None
    earned: bool
    lacks: str

    @classmethod
    def of(cls, ledger: Ledger, rules: Autonomy, scope: AutonomyScope) -> Self:
        current = eligibility_of(ledger, rules, scope)
        return cls(
            **dict(current.record),
            configured=current.configured,
            level=current.level,
            lower_bound=round(current.lower_bound, 3),
            brier=None if current.brier is None else round(current.brier, 3),
            earned=not current.lacks,
            lacks=current.lacks,
        )


class AutonomyView(Value):
    """The configured levels, and every action that has a track record or a grant in some namespace."""

    default: Level
    rules: list[Rule]
    items: list[TrackRecordView]


def open_breakers(ledger: Ledger) -> ItemList[BreakerView]:
    return ItemList[BreakerView](items=[BreakerView.of(ledger, breaker) for breaker in ledger.breakers.all_open()])


def reset_breaker(ledger: Ledger, subject: str, actor: str, reason: str = "") -> BreakerView:
    breaker = ledger.breakers.get(printable(subject.strip()))
    if breaker is None:
        raise NotFoundError(f"there is no breaker {subject[:80]!r}: `pawl breakers` lists the open ones")
    if breaker.reset_at:
        raise RefusedError(f"{breaker.id} was already reset by {breaker.reset_by}")
    ledger.breakers.reset(breaker, actor, reason)
    return BreakerView.of(ledger, ledger.breakers.get(breaker.id) or breaker)


def autonomy(ledger: Ledger, rules: Autonomy) -> AutonomyView:
    records = [TrackRecordView.of(ledger, rules, scope) for scope in ledger.track_records.scopes()]
    return AutonomyView(default=rules.default, rules=rules.rules, items=records)


def autonomy_scope(cluster: str, namespace: str, action: str) -> AutonomyScope:
    """Validates the namespace and action that a person named."""
    action_named(action)
    return AutonomyScope(cluster=cluster, namespace=checked_name(namespace), action=action)


def grant(
    ledger: Ledger, rules: Autonomy, scope: AutonomyScope, actor: str, reason: str, kube: Callable[[], KubeReader]
) -> TrackRecordView:
    """Lets an action run without approval in a namespace, whatever its track record.

    `kube` is called only for a namespace that Pawl has never seen, to ask whether it exists.
    """
    if not reason.strip():
        raise UsageError("a grant needs a reason, for the audit trail")
    if not registry()[scope.action].reversible:
        raise RefusedError(f"{scope.action} cannot be undone, so it never runs under auto")
    if rules.level_of(scope.namespace, scope.action) is Level.OBSERVE:
        raise RefusedError(f"the configuration sets {scope.action} in {scope.namespace} to observe")
    if granter := TrackRecordView.of(ledger, rules, scope).granted_by:
        raise RefusedError(f"{granter} has already granted auto to {scope.action} in {scope.namespace}")
    try:
        check_exists(ledger, scope.cluster, scope.namespace, kube)
    except ClusterError as error:
        raise RefusedError(f"cannot tell whether the namespace {scope.namespace} exists: {error}") from error
    ledger.track_records.grant(scope, actor, reason)
    return TrackRecordView.of(ledger, rules, scope)


def revoke(ledger: Ledger, rules: Autonomy, scope: AutonomyScope, actor: str, reason: str = "") -> TrackRecordView:
    """Takes away a grant, or a track record that counts toward `auto`. It refuses if there is neither."""
    current = TrackRecordView.of(ledger, rules, scope)
    if not (current.granted_by or (current.configured is Level.AUTO and current.incidents)):
        on_auto = [f"{i.action} in {i.namespace}" for i in autonomy(ledger, rules).items if i.level is Level.AUTO]
        raise RefusedError(
            f"{scope.action} in {scope.namespace} has no auto to revoke. On auto: {a_few_of(on_auto) or 'nothing'}"
        )
    ledger.track_records.revoke(scope, actor, reason)
    return TrackRecordView.of(ledger, rules, scope)


class MarkedDiagnosisView(DiagnosisView):
    """A diagnosis that a person has just marked, and the kind of run that made it."""

    kind: RunKind


class CalibrationView(Value):
    """How often diagnoses were right, beside how sure they were."""

    real: Reliability
    drills: Reliability


def mark(
    ledger: Ledger, subject: str, right: bool, actor: str, cause: str | None = None, note: str = ""
) -> MarkedDiagnosisView:
    """Records a person's verdict on a diagnosis.

    `subject` is a diagnosis, or an incident, which stands for its report's first cause. `cause` is the true cause, as
    KIND/NAME.
    """
    if right and (cause or note):
        raise UsageError("a true cause and its note go with `wrong`")
    if note and not cause:
        raise UsageError("a note describes the true cause, so give that too, as KIND/NAME, such as deployment/web")
    diagnosis = ledger.diagnoses.get(printable(subject.strip())) or _first_named(ledger, subject)
    incident = incident_of(ledger, diagnosis.incident)
    true_cause = None
    if cause:
        ref, summary = parse_ref(cause, incident.namespace), redact_text(note) or "it was at fault"
        true_cause = RememberedCause(ref=ref, summary=summary, by=redact_text(actor))
    ledger.diagnoses.mark(diagnosis, right, actor, true_cause)
    marked = ledger.diagnoses.get(diagnosis.id) or diagnosis
    return MarkedDiagnosisView(**dict(DiagnosisView.of(marked)), kind=ledger.drills.kind_of(incident.drill))


def calibration(ledger: Ledger) -> CalibrationView:
    counts = ledger.diagnoses.counts()
    return CalibrationView(
        real=reliability_of([each for each in counts if not each.drill]),
        drills=reliability_of([each for each in counts if each.drill]),
    )


def _first_named(ledger: Ledger, subject: str) -> DiagnosisRecord:
    """The latest diagnosis that named the report's first cause, or else the latest of all."""
    incident = incident_of(ledger, subject)
    diagnoses = ledger.diagnoses.of(incident.id)
    if not diagnoses:
        raise RefusedError(f"{incident.id} has no diagnosis to mark")
    return diagnosis_behind(incident.report.causes if incident.report else [], diagnoses) or diagnoses[-1]
