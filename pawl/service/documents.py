"""The JSON that scripts read. Fields may be added, and none may change. Credentials are masked here."""

from datetime import UTC, datetime

from pawl.domain.fields import Change
from pawl.domain.objects import Json
from pawl.domain.plans import Cause, Plan, Preview, Write
from pawl.domain.redaction import (
    masked_call,
    masked_write,
    redact,
    redact_change,
    redact_parameters,
    redact_text,
    redact_texts,
)
from pawl.domain.reports import Attempt, Report
from pawl.service.kubectl import kubectl_for, withheld


def report_document(report: Report) -> Json:
    return {
        "incident": report.incident,
        "namespace": report.namespace or None,
        "outcome": report.outcome,
        "reason": redact_text(report.reason),
        "severity": report.severity,
        "symptoms": [
            {"signal": redact_text(s.key), "kind": s.kind, "summary": redact_text(s.summary), "value": s.value}
            for s in report.symptoms
        ],
        "causes": list(map(cause_document, report.causes)),
        "attempts": list(map(attempt_document, report.attempts)),
        "proposal": report.proposal,
        "change": preview_document(report.preview) if report.preview else None,
        "notes": list(map(redact_text, report.notes)),
        "tokens": report.usage.prompt_tokens + report.usage.reply_tokens,
        "model": report.usage.model_dump(),
        "kind": report.kind,
        "past_cases": redact_texts(report.past_cases.model_dump()),
    }


def cause_document(cause: Cause) -> Json:
    return dict(redact_texts(cause.model_dump(exclude={"repairs", "explains"})))


def attempt_document(attempt: Attempt) -> Json:
    return {
        "transaction": attempt.transaction,
        "summary": redact_text(", then ".join(plan.summary for plan in attempt.plans)),
        "actions": [call for plan in attempt.plans for call in call_documents(plan)],
        "by_model": any(plan.by_model for plan in attempt.plans),
        "diff": [_write(write) for preview in attempt.previews for write in _masked_writes(preview)],
        **redact_texts(attempt.result.model_dump(mode="json")),
        "meaning": attempt.result.state.meaning,
    }


def preview_document(preview: Preview) -> Json:
    radii, shown = [step.blast_radius for step in preview.steps], _masked_writes(preview)
    return {
        "summary": redact_text(preview.plan.summary),
        "confidence": preview.plan.confidence,
        "actions": call_documents(preview.plan),
        "diff": list(map(_write, shown)),
        "blast_radius": {
            "pods_replaced": sum(radius.pods_replaced for radius in radii),
            "down_at_once": sum(radius.down_at_once for radius in radii),
            "callers": sorted({caller for radius in radii for caller in radius.callers}),
            "last_replica": any(radius.last_replica for radius in radii),
        },
        "lands_in": max((step.lands_in for step in preview.steps), default=0),
        "reversible": not any(write.no_inverse for write in preview.writes),
        "risk": (risk := preview.risk) and {"class": risk.level, "reasons": list(map(redact_text, risk.reasons))},
        "warnings": list(map(redact_text, preview.warnings)),
        "kubectl": [kubectl_for(w) if w == s else withheld(w) for w, s in zip(preview.writes, shown, strict=True)],
    }


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def call_documents(plan: Plan) -> list[Json]:
    calls = [masked_call(call, plan.credential_variables) for call in plan.calls]
    return [{"action": c.action, "target": c.target.model_dump(), "params": redact_parameters(c.params)} for c in calls]


def change_document(change: Change) -> Json:
    shown = redact_change(change)
    lines = {"lines": shown.lines} if shown.lines else {}
    return {"field": shown.field, "old": shown.old, "new": shown.new, **lines}


def _masked_writes(preview: Preview) -> list[Write]:
    return [masked_write(write, preview.plan.credential_variables) for write in preview.writes]


def _write(write: Write) -> Json:
    changes = list(map(change_document, write.changes))
    created = {"object": redact(write.body)} if write.body else {}
    created |= {"jobs": redact(write.jobs.model_dump())} if write.jobs else {}
    target = write.target.model_dump()
    return {"verb": write.verb, "target": target, "changes": changes, **created, "no_inverse": write.no_inverse or None}
