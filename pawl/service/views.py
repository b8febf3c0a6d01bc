"""What the interfaces show of reports, incidents and proposals, with credentials masked.

`model_dump(mode="json")` of a view is the JSON that scripts read: fields may be added, and none may change.
A view extends the domain's or the ledger's model where it can. A model that is shown whole needs only `redacted`.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from pawl.domain.cases import PastCases, RunKind
from pawl.domain.conversation import Usage
from pawl.domain.diff import Change
from pawl.domain.episodes import Edit, Episode
from pawl.domain.git import GitLocation, PullRequestStatus
from pawl.domain.impact import Effect, Impact, span_in_words
from pawl.domain.objects import Json, Ref, Value
from pawl.domain.plans import ActionCall, BlastRadius, Cause, DryRun, Plan, Route, RunbookJobs, Write
from pawl.domain.redaction import (
    masked_write,
    redact,
    redact_change,
    redact_text,
    redact_texts,
    redacted_calls,
)
from pawl.domain.reports import Attempt, Coverage, Report, TransactionResult
from pawl.domain.risk import Risk, RiskClass
from pawl.domain.signals import Reading, SignalKind
from pawl.domain.states import Outcome, ProposalState, State, Verdict
from pawl.ledger.alerts import StoredAlert
from pawl.ledger.audit import AuditEvent
from pawl.ledger.cases import DiagnosisRecord
from pawl.ledger.holds import Halt, Pause, Snooze
from pawl.ledger.incidents import Incident
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.outbox import OnCallPage
from pawl.ledger.outcomes import Breaker
from pawl.ledger.proposals import Proposal
from pawl.ledger.responders import Responder
from pawl.service.kubectl import kubectl_for, withheld
from pawl.service.queries import StatusSummary, Story

T = TypeVar("T")
V = TypeVar("V", bound=Value)

Hidden = Annotated[T, Field(exclude=True), SkipJsonSchema()]
"""An inherited field that is in neither the JSON nor its schema."""
NullIfEmpty = Annotated[
    str,
    BeforeValidator(lambda text: text or "", json_schema_input_type=str | None),
    PlainSerializer(lambda text: text or None, return_type=str | None, when_used="json"),
]
Number = Annotated[float | int, WithJsonSchema({"type": "number"})]
"""Keeps a default of 0 from being printed as 0.0."""


def redacted(value: V) -> V:
    """A copy with the credentials in each of its texts masked."""
    return value.model_validate(redact_texts(value.model_dump()))


def all_redacted(values: Iterable[V]) -> list[V]:
    return list(map(redacted, values))


def to_the_second(epoch_seconds: float | None) -> datetime | None:
    return None if epoch_seconds is None else datetime.fromtimestamp(epoch_seconds, UTC).replace(microsecond=0)


class ItemList(Value, Generic[T]):
    """A list, inside an object so that fields can be added."""

    items: list[T]


class Paginated(ItemList[T], Generic[T]):
    """One page of a list."""

    next: str | None = Field(default=None, description="Give this as `before` for the next page.")


class SymptomView(Value):
    """A signal that is over its limit."""

    signal: str
    kind: SignalKind
    summary: str
    value: float | None

    @classmethod
    def of(cls, reading: Reading) -> Self:
        signal, summary = redact_text(reading.key), redact_text(reading.summary)
        return cls(signal=signal, kind=reading.kind, summary=summary, value=reading.value)


class CauseView(Cause):
    """An object that may be at fault, and the evidence against it."""

    # Always empty: a repair's parameters may hold credentials.
    repairs: Hidden[list[Plan]] = []
    explains: Hidden[list[Ref]] = []
    is_a_named_change: Hidden[bool] = False

    @classmethod
    def of(cls, cause: Cause) -> Self:
        return cls(**redact_texts(cause.model_dump(exclude={"repairs", "explains"})))


class FieldChangeView(Value):
    """One field's old and new value. For a file, only the lines that differ, with their numbers in `lines`."""

    field: str
    old: Any
    new: Any
    lines: dict[str, list[int]] | None = Field(default=None, exclude_if=lambda lines: not lines)

    @classmethod
    def of(cls, change: Change) -> Self:
        shown = redact_change(change)
        return cls(field=shown.field, old=shown.old, new=shown.new, lines=shown.lines)


class WriteView(Value):
    """One request to the API server."""

    verb: str = Field(description="patch, create, evict or run.")
    target: Ref
    changes: list[FieldChangeView]
    object: Json | None = Field(default=None, exclude_if=lambda body: body is None)
    jobs: RunbookJobs | None = Field(default=None, exclude_if=lambda jobs: jobs is None)
    no_inverse: NullIfEmpty

    @classmethod
    def of(cls, write: Write) -> Self:
        """`write` has been through `masked_write`, which knows the plan's credential variables."""
        return cls(
            verb=write.verb,
            target=write.target,
            changes=list(map(FieldChangeView.of, write.changes)),
            object=redact(write.body) if write.body else None,
            jobs=RunbookJobs(**redact(write.jobs.model_dump())) if write.jobs else None,
            no_inverse=write.no_inverse,
        )


class BlastRadiusView(BlastRadius):
    """What all the steps of a plan disturb together."""

    pods_added: Hidden[int] = 0

    @classmethod
    def of(cls, radii: list[BlastRadius]) -> Self:
        return cls(
            pods_replaced=sum(radius.pods_replaced for radius in radii),
            down_at_once=sum(radius.down_at_once for radius in radii),
            pods_added=sum(radius.pods_added for radius in radii),
            callers=sorted({caller for radius in radii for caller in radius.callers}),
            last_replica=any(radius.last_replica for radius in radii),
        )


class RiskView(Risk):
    """A change's risk class, and the reasons for it."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    level: RiskClass = Field(alias="class")

    @classmethod
    def of(cls, risk: Risk) -> Self:
        return cls(level=risk.level, reasons=list(map(redact_text, risk.reasons)))


class GitLocationView(GitLocation):
    """Where an object is deployed from, and the command that reverts the suspect commit."""

    revert: NullIfEmpty

    @classmethod
    def of(cls, location: GitLocation) -> Self:
        return cls(**dict(redacted(location)), revert=redact_text(location.revert_command))


class PullRequestView(PullRequestStatus):
    """What has become of an approved proposal's pull request."""

    text: str

    @classmethod
    def of(cls, status: PullRequestStatus) -> Self:
        return cls(**dict(redacted(status)), text=redact_text(str(status)))


class ChangeView(Value):
    """A change as the API server's dry run returned it."""

    summary: str
    diff: list[WriteView] = Field(description="Each write, as the API server's dry run returned it.")
    blast_radius: BlastRadiusView
    reversible: bool
    risk: RiskView | None = Field(description="Its `class`, routine or guarded, and the `reasons`.")
    lands_in: Number = Field(description="The longest that it may take to have an effect, in seconds.")
    warnings: list[str]
    git: list[GitLocationView] = Field(default=[], description="Where Argo CD or Flux deploys its targets from.")
    route: Route = Field(default=Route.LIVE, description="Made live, by a pull request, or both under a pause.")


class DryRunView(ChangeView):
    """A change that a person is asked to approve, with the kubectl commands that would make it."""

    confidence: Number
    actions: list[ActionCall]
    kubectl: list[str]

    @classmethod
    def of(cls, preview: DryRun) -> Self:
        shown = _masked_writes(preview)
        commands = [
            kubectl_for(w) if w == s else withheld(w)
            for w, s in zip(preview.writes, shown[len(preview.pauses) :], strict=True)
        ]
        return cls(
            summary=redact_text(preview.plan.summary),
            confidence=preview.plan.confidence,
            actions=redacted_calls(preview.plan),
            diff=list(map(WriteView.of, shown)),
            blast_radius=BlastRadiusView.of([step.blast_radius for step in preview.steps]),
            lands_in=max((step.lands_in for step in preview.steps), default=0),
            reversible=preview.route is not Route.PULL_REQUEST
            and not any(write.no_inverse for write in preview.writes),
            risk=RiskView.of(risk) if (risk := preview.risk) else None,
            warnings=list(map(redact_text, preview.warnings)),
            git=list(map(GitLocationView.of, preview.git)),
            route=preview.route,
            kubectl=[] if preview.would_be_reverted else commands,
        )


VERDICTS = {
    Verdict.RECOVERED: "it ended the symptoms",
    Verdict.IMPROVED: "it helped",
    Verdict.UNCHANGED: "it did not help",
    Verdict.HARMLESS: "it did no harm",
    Verdict.REGRESSED: "it made things worse",
    Verdict.INCONCLUSIVE: "its effect could not be measured",
}


class AttemptView(TransactionResult):
    """What one transaction changed, and how it ended."""

    transaction: str
    summary: str
    actions: list[ActionCall]
    by_model: bool
    diff: list[WriteView]
    meaning: str

    @property
    def verdict_in_words(self) -> str:
        """The verdict, unless it would read as the present state of a change that has been taken back."""
        was_taken_back = self.helped and self.state is not State.COMMITTED
        return "it had helped" if was_taken_back else VERDICTS[self.verdict] if self.verdict else ""

    @classmethod
    def of(cls, attempt: Attempt) -> "AttemptView":
        return AttemptView(
            **dict(redacted(attempt.result)),
            transaction=attempt.transaction,
            summary=redact_text(", then ".join(plan.summary for plan in attempt.plans)),
            actions=[call for plan in attempt.plans for call in redacted_calls(plan)],
            by_model=any(plan.by_model for plan in attempt.plans),
            diff=[WriteView.of(write) for preview in attempt.previews for write in _masked_writes(preview)],
            meaning=attempt.result.state.meaning,
        )


class TransactionView(AttemptView):
    """An attempt that is listed apart from its incident."""

    incident: str
    namespace: str

    @classmethod
    def of(cls, record: TransactionRecord) -> Self:  # type: ignore[override]
        return cls(**dict(AttemptView.of(record.attempt)), incident=record.incident, namespace=record.namespace)


class AnswerView(Value):
    """The answer to a question about an incident."""

    incident: str
    answer: str | None
    """The model's words. None with no model."""
    citations: list[str]
    """The lines of evidence that it rests on, as Pawl has them."""
    notes: list[str]
    model: Usage


class ReportView(Value):
    """What a run found and did."""

    incident: str | None
    context: NullIfEmpty = Field(description="The kubeconfig context through which the cluster was reached.")
    namespace: NullIfEmpty
    outcome: Outcome
    reason: str
    severity: Number
    symptoms: list[SymptomView]
    causes: list[CauseView]
    attempts: list[AttemptView]
    pull_requests: list[PullRequestView]
    proposal: str | None
    change: DryRunView | None
    notes: list[str]
    tokens: int
    model: Usage
    kind: RunKind
    past_cases: PastCases
    coverage: Coverage
    blocked_by: NullIfEmpty = Field(description="The halt or the open breaker that keeps Pawl from writing.")

    @classmethod
    def of(cls, report: Report) -> "ReportView":
        return ReportView(
            incident=report.incident,
            context=report.context,
            namespace=report.namespace,
            outcome=report.outcome,
            reason=redact_text(report.reason),
            severity=report.severity,
            symptoms=list(map(SymptomView.of, report.symptoms)),
            causes=list(map(CauseView.of, report.causes)),
            attempts=list(map(AttemptView.of, report.attempts)),
            pull_requests=list(map(PullRequestView.of, report.pull_requests)),
            proposal=report.proposal,
            change=DryRunView.of(report.preview) if report.preview else None,
            notes=list(map(redact_text, report.notes)),
            tokens=report.usage.prompt_tokens + report.usage.reply_tokens,
            model=report.usage,
            kind=report.kind,
            past_cases=redacted(report.past_cases),
            coverage=redacted(report.coverage),
            blocked_by=redact_text(report.blocked_by),
        )


STALE_AFTER = timedelta(seconds=90)


class ImpactView(Impact):
    """What an episode costs users: now, and at its worst."""

    announced: Hidden[Effect]
    seconds: int = Field(description="How long it has lasted: until its end, or else its latest measurement.")
    text: str

    @classmethod
    def of(cls, impact: Impact, ended_at: datetime | None) -> Self:
        shown, span = redacted(impact), (ended_at or impact.measured_at) - impact.since
        if ended_at:
            text = f"over after {span_in_words(span)}. At its worst: {shown.worst.summary}"
        else:
            text = f"{shown.latest.summary}, for {span_in_words(span)}"
            if (age := datetime.now(UTC) - impact.measured_at) > STALE_AFTER:
                text += f" (last measured {span_in_words(age)} ago)"
        return cls(**dict(shown), seconds=round(span.total_seconds()), text=text)


class EditView(Value):
    """A change to an object that someone other than Pawl made."""

    target: Ref
    what: str
    made_at: datetime | None
    author: str | None
    fields: list[FieldChangeView]

    @classmethod
    def of(cls, edit: Edit) -> Self:
        # The record holds them masked, and a file cut down to the lines that differ.
        fields = [
            FieldChangeView(field=each.field, old=each.old, new=each.new, lines=each.lines) for each in edit.changes
        ]
        author = edit.author and redact_text(edit.author)
        return cls(target=edit.target, what=edit.what, made_at=edit.made_at, author=author, fields=fields)


class FindingsView(Value):
    """The causes that Pawl named at one time."""

    at: datetime | None
    causes: list[CauseView]


class EndingView(Value):
    """When and how an episode's symptoms ended."""

    at: datetime | None
    outcome: Outcome
    reason: str


class EpisodeView(Value):
    """The record of one episode. Nothing in it is ever rewritten."""

    number: int
    opened_at: datetime | None
    symptoms: list[str] = Field(description="As Pawl first measured them.")
    causes: list[CauseView] = Field(description="As they were found, likeliest first.")
    diagnoses: list[FindingsView] = Field(description="Each diagnosis as it was made, oldest first.")
    edits: list[EditView]
    impact: ImpactView | None
    ending: EndingView | None = Field(description="Null while it lasts.")

    @classmethod
    def of(cls, episode: Episode, story: Story) -> Self:
        lasts = episode.number == story.incident.episode and not story.incident.is_over
        opening, ending = next(iter(episode.openings), None), None if lasts else next(reversed(episode.endings), None)
        impact = ending.impact if ending else story.incident.impact if lasts else None
        return cls(
            number=episode.number,
            opened_at=opening.at if opening else None,
            symptoms=list(map(redact_text, opening.symptoms if opening else [])),
            causes=list(map(CauseView.of, episode.causes(story.report.proven))),
            diagnoses=[FindingsView(at=d.at, causes=list(map(CauseView.of, d.causes))) for d in episode.diagnoses],
            edits=list(map(EditView.of, episode.edits)),
            impact=ImpactView.of(impact, ending.at if ending else None) if impact else None,
            ending=EndingView(at=ending.at, outcome=ending.outcome, reason=redact_text(ending.reason))
            if ending
            else None,
        )


class IncidentView(Incident):
    """An incident as lists show it: of its report, only the reason and the causes."""

    report: Hidden[None] = None
    impact: ImpactView | None = None
    reason: str
    causes: list[CauseView]

    @classmethod
    def of(cls, incident: Incident) -> "IncidentView":
        report, ended_at = incident.report, incident.updated_at if incident.is_over else None
        return IncidentView(
            **incident.model_dump(exclude={"report", "impact"}),
            impact=ImpactView.of(incident.impact, ended_at) if incident.impact else None,
            reason=redact_text(report.reason) if report and report.outcome is incident.outcome else "",
            causes=list(map(CauseView.of, report.causes)) if report else [],
        )


class ProposalView(Value):
    """A change that was put to a person, why, and what was decided."""

    id: str
    run: str
    incident: str
    namespace: str
    drill: str | None
    episode: int
    key: str
    state: ProposalState
    checkpoint: str | None
    decided_by: str | None
    note: str
    transaction: str | None
    expires_at: datetime
    created_at: datetime
    decided_at: datetime | None
    seen: bool
    change: DryRunView
    confidence: Number
    symptoms: list[str]
    causes: list[CauseView]
    past_cases: PastCases
    needs_approval: str
    blocked_by: NullIfEmpty = Field(
        description="While it is pending, the halt or breaker that keeps it from being approved."
    )

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        grounds = proposal.grounds
        return cls(
            **redact_texts(proposal.model_dump(exclude={"preview", "grounds"})),
            change=DryRunView.of(proposal.preview),
            confidence=proposal.preview.plan.confidence,
            symptoms=list(map(redact_text, grounds.symptoms)),
            causes=list(map(CauseView.of, grounds.causes)),
            past_cases=redacted(grounds.past_cases),
            needs_approval=grounds.needs_approval,
        )


class DiagnosisView(DiagnosisRecord):
    """A cause that Pawl named, and whether it turned out to be right."""

    finding: Hidden[None] = None
    summary: str

    @classmethod
    def of(cls, diagnosis: DiagnosisRecord) -> "DiagnosisView":
        summary = diagnosis.finding.summary if diagnosis.finding else "no cause was found"
        return DiagnosisView(**diagnosis.model_dump(exclude={"finding"}), summary=redact_text(summary))


class AlertView(StoredAlert):
    """An alert that was received, and what became of it."""

    drill: NullIfEmpty
    alertname: str = Field(serialization_alias="name")

    model_config = ConfigDict(serialize_by_alias=True)

    @property
    def name(self) -> str:
        return self.alertname

    @classmethod
    def of(cls, alert: StoredAlert) -> Self:
        masked = {"labels": redact(alert.labels), "annotations": redact(alert.annotations)}
        return cls(**dict(alert) | masked, alertname=redact_text(alert.name))


class StoryView(ReportView, IncidentView):
    """All that is known of one incident. Where the incident and its report share a field, this is the report's."""

    proposals: list[ProposalView]
    audit: list[AuditEvent]
    diagnoses: list[DiagnosisView]
    alerts: list[AlertView]
    calls: list[OnCallPage]
    snooze: Snooze | None
    pause: Pause | None
    undoable: list[str]
    episodes: list[EpisodeView] = Field(description="Its record, oldest first.")
    responder: Responder | None = Field(description="Who has it, while it is not over.")

    @classmethod
    def of(cls, story: Story) -> Self:  # type: ignore[override]
        return cls(
            **dict(IncidentView.of(story.incident)) | dict(ReportView.of(story.report)),
            proposals=list(map(ProposalView.of, story.proposals)),
            audit=all_redacted(story.audit),
            diagnoses=list(map(DiagnosisView.of, story.diagnoses)),
            alerts=list(map(AlertView.of, story.alerts)),
            calls=all_redacted(story.calls),
            snooze=story.snooze,
            pause=story.pause,
            undoable=story.undoable,
            episodes=[EpisodeView.of(episode, story) for episode in story.episodes],
            responder=story.responder,
        )


class StatusView(Value):
    """What waits for a person, what holds Pawl back, and the latest incidents."""

    halts: list[Halt]
    proposals: list[ProposalView]
    transactions: list[TransactionView]
    incidents: list[IncidentView]
    calls: list[OnCallPage]
    snoozes: list[Snooze]
    breakers: list[Breaker]
    expired_unseen: int
    pauses: list[Pause]
    responders: dict[str, Responder] = Field(description="Who has each of `incidents` that is not over, by its id.")
    pull_requests: list[PullRequestView] = Field(description="Those that wait, or under which a sync is paused.")

    @classmethod
    def of(cls, status: StatusSummary) -> Self:
        return cls(
            halts=all_redacted(status.halts),
            proposals=list(map(ProposalView.of, status.proposals)),
            transactions=list(map(TransactionView.of, status.transactions)),
            incidents=list(map(IncidentView.of, status.incidents)),
            calls=all_redacted(status.calls),
            snoozes=all_redacted(status.snoozes),
            breakers=all_redacted(status.breakers),
            expired_unseen=status.expired_unseen,
            pauses=all_redacted(status.pauses),
            responders=status.responders,
            pull_requests=list(map(PullRequestView.of, status.pull_requests)),
        )


class ResumeView(Value):
    """The halts that a resume lifted, and those that are still in force."""

    lifted: list[Halt]
    remaining: list[Halt]

    @classmethod
    def of(cls, lifted: list[Halt], remaining: list[Halt]) -> Self:
        return cls(lifted=all_redacted(lifted), remaining=all_redacted(remaining))


class PostmortemView(Value):
    markdown: str


def _masked_writes(preview: DryRun) -> list[Write]:
    return [masked_write(write, preview.plan.credential_variables) for write in (*preview.pauses, *preview.writes)]
