"""What becomes of a complaint in a person's words, as `--ask` gives it, with a model and without one."""

from collections.abc import Iterator

from pawl.agents.context import DiagnosisContext
from pawl.agents.llm import briefing
from pawl.agents.llm.redactor import Redactor
from pawl.agents.llm.scope import named_in
from pawl.domain.conversation import Advice, Decision
from pawl.domain.errors import UsageError
from pawl.domain.objects import Ref
from pawl.domain.redaction import printable
from pawl.domain.reports import FEW, Detection
from pawl.domain.states import Outcome
from pawl.evidence.changes import Happened, timeline
from pawl.evidence.collector import Collector
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import health_of
from pawl.evidence.log_signals import with_logs

LONGEST_ASK = 10_000
NO_MODEL = "with no model to ask, Pawl cannot use the words that it was given"


def checked_ask(text: str | None) -> str:
    """The words as they are stored. Empty if none were given."""
    if text is not None and not 0 < len(text.strip()) <= LONGEST_ASK:
        raise UsageError(f"a question needs from 1 to {LONGEST_ASK:,} characters")
    return printable(text or "").strip()


def with_its_logs(collector: Collector, evidence: Evidence) -> Evidence:
    """Adds the logs, which are not read where all looks well."""
    return evidence if evidence.logs.read else with_logs(collector.kube, evidence)


def reviewed(found: Detection, advice: Advice, ask: str) -> tuple[Detection, Advice]:
    """What follows from a model's opinion of a namespace that has no measured symptom.

    Only a measurement makes an incident, as the model's check does if `found` has it among its symptoms. But what a
    person and the model both doubt is not called healthy.
    """
    if advice.decision is Decision.REPAIR:
        if found.symptoms:
            return found, advice
        causes = [cause.model_copy(update={"repairs": []}) for cause in advice.causes]
        advice = advice.but(decision=Decision.HAND_OVER, causes=causes)
    if advice.decision is not Decision.HAND_OVER:
        doubt = advice.summary if ask else ""
        advice = advice.but(causes=[], change=None, doubt=doubt and f"the model sees nothing to do: {doubt}")
    elif not ask:
        doubt = f"the model suspects trouble that Pawl cannot measure: {advice.summary}"
        advice = advice.but(causes=[], change=None, decision=None, doubt=doubt)
    if ask and (advice.failure or advice.decision is Decision.HAND_OVER):
        found = found.model_copy(update={"outcome": Outcome.UNKNOWN})
    return found, advice


def why_unknown(found: Detection, advice: Advice) -> str:
    """The reason for the outcome `unknown`."""
    if advice.decision is Decision.HAND_OVER:
        return f"Pawl measures no symptom, so it changes nothing, and {advice.why_no_repair}"
    unanswered = "Pawl measures no symptom, and the model gave no answer" if advice.failure else ""
    return found.coverage.why_unknown or unanswered or "some signals cannot be read"


def with_words_unused(found: Detection, collector: Collector, evidence: Evidence, ask: str) -> Detection:
    notes = unused_words_notes(collector, evidence, ask) if ask else []
    return found.model_copy(update={"notes": [*notes, *found.notes]})


def unused_words_notes(collector: Collector, evidence: Evidence, ask: str) -> list[str]:
    """Says that there is no model, and what is known of each object that the words name."""
    if not (named := named_in(ask, evidence.view)[:FEW]):
        return [f"{NO_MODEL}, and they name no object in {evidence.view.namespace}"]
    context, scrub = DiagnosisContext(with_its_logs(collector, evidence), []), Redactor(evidence).scrub
    facts = (scrub(f"{ref}: {'; '.join(_facts_of(context, ref))}") for ref in named)
    return [f"{NO_MODEL}. It examined what they name", *facts]


def _facts_of(context: DiagnosisContext, ref: Ref) -> Iterator[str]:
    obj, graph = context.view.objects[ref], context.evidence.dependencies
    yield health_of(context.view, obj).reason or "Kubernetes reports no trouble"
    yield from map(str, context.pod_warnings(obj)[:1])
    yield from (str(reference) for reference in graph.references_of(ref) if reference.is_broken)
    yield from (f"it logs: {line[:200]}" for line in context.logged_by(obj)[:2])
    own = {ref, *graph.direct(ref)}
    edits = [edit for edit in timeline(context.evidence) if edit.target in own and edit.what is not Happened.CREATED]
    yield from (line[:300] for line in list(briefing.changes(edits[-1:]))[:2])
