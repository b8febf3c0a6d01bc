"""Prints `pawl status` and `pawl show` as text."""

from collections.abc import Iterator

from rich.text import Text

from pawl.cli.flags import describe_cluster
from pawl.cli.repair_output import cause_lines, change_lines, print_report
from pawl.cli.terminal import out, plain, print_table, short_time, state
from pawl.domain.states import ProposalState
from pawl.ledger.responders import ResponderKind
from pawl.service.summaries import attempt_at, edit_in_words
from pawl.service.views import DiagnosisView, IncidentView, ProposalView, StatusView, StoryView


def print_status(status: StatusView) -> None:
    for halt in status.halts:
        since, where = short_time(halt.since), "" if halt.cluster == "*" else f" in cluster {halt.cluster}"
        out.print(plain(f"Writes are stopped{where} since {since}, by {halt.actor}: {halt.reason}", "bold red"))
    print_table(
        "Not over",
        [
            (i.id, i.namespace, i.impact.text if i.impact else i.key, str(status.responders.get(i.id, "")))
            for i in status.incidents
            if not i.is_over and (i.impact or i.id in status.responders)
        ],
    )
    print_table(
        "Calling for a person, until `pawl ack ID`",
        [(c.incident, short_time(c.since), state(c.state), c.reason) for c in status.calls],
    )
    print_table(
        "Changes that are in progress, or ended badly",
        [(t.transaction, t.namespace, state(t.state), t.meaning) for t in status.transactions],
    )
    print_table(
        "Waiting for approval",
        [
            (p.id, p.incident, f"until {short_time(p.expires_at)}", _drill(p) + p.change.summary)
            for p in status.proposals
        ],
    )
    print_table("Pull requests", [(each.proposal, each.text) for each in status.pull_requests])
    print_table(
        "Paused, until `pawl continue ID`",
        [(p.incident, f"until {short_time(p.until)}", p.actor) for p in status.pauses],
    )
    print_table("Open breakers", [(b.id, b.namespace, b.target, b.reason) for b in status.breakers])
    print_table(
        "Taken over",
        [
            (
                s.incident or "the whole of",
                s.namespace if s.incident else f"{s.namespace}, in {describe_cluster(s.cluster)}",
                f"until {short_time(s.until)}",
                s.actor,
                s.reason,
            )
            for s in status.snoozes
        ],
    )
    print_table(
        "Recent incidents",
        [(i.id, short_time(i.updated_at), i.namespace, state(i.outcome), i.key + _branch(i)) for i in status.incidents],
    )
    if unseen := status.expired_unseen:
        out.print(plain(f"\nProposals that expired unseen in the last 7 days: {unseen}", "bold yellow"))
    if not any(dict(status).values()):
        out.print("There has been no incident.")


def print_story(story: StoryView) -> None:
    print_report(story, list(_who_has_it(story)), story.impact.text if story.impact else "")
    print_table("History", [(short_time(e.at), e.subject, e.event, e.actor, e.detail) for e in story.audit])
    print_table("Alerts", [(short_time(a.starts_at), a.name, a.workload or "", a.state) for a in story.alerts])
    edits = [edit for episode in story.episodes for edit in episode.edits]
    print_table("Who changed what", [(edit_in_words(e), ", ".join(each.field for each in e.fields)) for e in edits])
    print_table("Diagnoses", [(d.id, d.cause or "no cause", _judged(d)) for d in story.diagnoses])
    if story.proposals:
        out.print(plain("\nProposals", "underline"))
    for proposal in story.proposals:
        for line in _proposal_lines(proposal, story):
            out.print(Text("  ") + line)


def _who_has_it(story: StoryView) -> Iterator[Text]:
    if snooze := story.snooze:
        yield plain(f"{snooze.actor} has taken over until {short_time(snooze.until)}.")
    elif story.responder and story.responder.kind is ResponderKind.PERSON:
        yield plain(f"{story.responder}.")
    if story.calls:
        yield plain(f"It calls for a person until someone runs `pawl ack {story.id}`.", "bold red")


def _proposal_lines(proposal: ProposalView, story: StoryView) -> Iterator[Text]:
    yield plain(f"{proposal.id}: {proposal.change.summary}", "bold")
    attempt = attempt_at(story, proposal)
    other_cause = [cause for cause in proposal.causes[:1] if cause.summary not in (c.summary for c in story.causes)]
    lines = [
        plain(f"proposed {short_time(proposal.created_at)}, from checkpoint {proposal.checkpoint}"),
        *(line for cause in other_cause for line in cause_lines(cause, "because ")),
        # The report already shows the diff of a proposal that waits or was tried.
        *([] if attempt or proposal.id == story.proposal else change_lines(proposal.change)),
        *([plain(f"not auto, because {proposal.needs_approval}")] if proposal.needs_approval else []),
        plain(_decision(proposal)),
        *([plain(f"{attempt.transaction} is ") + state(attempt.state)] if attempt else []),
    ]
    yield from (Text("  ") + line for line in lines)


def _decision(proposal: ProposalView) -> str:
    if proposal.state is ProposalState.PENDING:
        return f"waits until {short_time(proposal.expires_at)}"
    if proposal.state is ProposalState.EXPIRED:
        return f"expired {short_time(proposal.expires_at)}" + ("" if proposal.seen else ", unseen")
    when = f" {short_time(proposal.decided_at)}" if proposal.decided_at else ""
    return f"{proposal.state.decision}{when} by {proposal.decided_by}" + (f": {proposal.note}" if proposal.note else "")


def _judged(diagnosis: DiagnosisView) -> str:
    stated = "" if diagnosis.confidence is None else f"{diagnosis.confidence:.0%} confident, "
    if diagnosis.correct is not None:
        return f"{stated}marked {'right' if diagnosis.correct else 'wrong'} by {diagnosis.marked_by}"
    measured = {None: "not known to be right or wrong", True: "its repair helped", False: "its repair did not help"}
    return stated + measured[diagnosis.measured]


def _drill(proposal: ProposalView) -> str:
    return "(drill) " if proposal.drill else ""


def _branch(incident: IncidentView) -> str:
    return f" (a branch of {incident.parent})" if incident.parent else ""
