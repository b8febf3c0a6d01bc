"""The commands for whoever is on call."""

from typing import Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import (
    AllClusters,
    AsJson,
    Cluster,
    Config,
    Context,
    NoConfig,
    Reason,
    Subject,
    invoking_user,
    named_cluster,
)

app = Commands()


@app.command()
def status(config: NoConfig = None, as_json: AsJson = False) -> None:
    """List what needs a person, and recent incidents."""
    from pawl.cli.ledger_commands import report
    from pawl.cli.oncall_output import print_status
    from pawl.service import queries
    from pawl.service.views import StatusView

    report(lambda ledger: StatusView.of(queries.status(ledger)), print_status, as_json)


@app.command()
def show(
    subject: Subject,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as Markdown, for the post-mortem.")] = False,
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Tell an incident's whole story."""
    from pawl.cli.ledger_commands import report
    from pawl.cli.oncall_output import print_story
    from pawl.service import queries
    from pawl.service.postmortem import postmortem
    from pawl.service.views import PostmortemView, StoryView

    if markdown:
        report(
            lambda ledger: PostmortemView(markdown=postmortem(ledger, subject)),
            lambda written: print(written.markdown, end=""),
            as_json,
        )
    else:
        report(lambda ledger: StoryView.of(queries.show(ledger, subject)), print_story, as_json)


@app.command()
def approve(subject: Subject, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Approve a proposal, and see it through."""
    from pawl.cli.approval_prompt import prompt_for_approvals
    from pawl.cli.options import with_progress
    from pawl.cli.repair_output import finish
    from pawl.service import repair

    with with_progress(config, context) as options:
        report = prompt_for_approvals(options, repair.approve(options, subject, invoking_user()))
    finish(report, as_json)


@app.command()
def reject(
    subject: Subject, reason: Reason = "", config: NoConfig = None, context: Context = None, as_json: AsJson = False
) -> None:
    """Reject a proposal. It is not made again for that incident."""
    from pawl.cli.repair_output import finish
    from pawl.service import repair

    finish(repair.reject(subject, invoking_user(), reason), as_json)


@app.command()
def undo(subject: Subject, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Revert a change that was kept, or retry an undo that failed."""
    from pawl.cli.recovery_output import report_recovery
    from pawl.service import recovery

    report_recovery(lambda options: recovery.undo(options, subject, invoking_user()), config, context, as_json)


@app.command()
def recover(config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Undo what a dead process left open."""
    from pawl.cli.recovery_output import report_recovery
    from pawl.service import recovery

    report_recovery(recovery.recover, config, context, as_json)


@app.command()
def stop(
    reason: Reason = "no reason given", config: Config = None, context: Context = None, as_json: AsJson = False
) -> None:
    """Halt every writer, and undo what is open."""
    from pawl.cli.recovery_output import report_recovery
    from pawl.service import recovery

    report_recovery(lambda options: recovery.stop(options, invoking_user(), reason), config, context, as_json)


@app.command()
def resume(
    cluster: Cluster = None,
    all_clusters: AllClusters = False,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Allow writes again. It lifts `pawl stop`, and this cluster's halts."""
    named = named_cluster(cluster, all_clusters)
    from pawl.cli.ledger_commands import confirm
    from pawl.cli.options import options_of
    from pawl.ledger.holds import EVERYWHERE
    from pawl.ledger.ledger import Ledger
    from pawl.service import oncall
    from pawl.service.connections import resolve_cluster
    from pawl.service.views import ResumeView

    def lift(ledger: Ledger) -> ResumeView:
        # Where only the red button is in force, it makes no difference which cluster is meant.
        matters = named or any(halt.cluster != EVERYWHERE for halt in ledger.halts.all())
        meant = resolve_cluster(options_of(config, context), ledger, named) if matters else ""
        lifted = oncall.resume(ledger, meant, invoking_user())
        return ResumeView.of(lifted, ledger.halts.all())

    def sentences(done: ResumeView) -> str:
        others = sorted({halt.cluster for halt in done.remaining})
        here = " here" if others else ""
        first = f"Writes are allowed again{here}." if done.lifted else f"Writes were not stopped{here}."
        return "\n".join([first, *(f"They stay stopped in {c}, until `pawl resume --cluster {c}`." for c in others)])

    confirm(lift, sentences, as_json)
