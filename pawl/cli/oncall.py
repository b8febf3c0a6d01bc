"""The commands for whoever is on call."""

from typing import Annotated

import typer

from pawl.cli.clusters import AllClusters, Cluster, named_cluster
from pawl.cli.flags import AsJson, Config, Context, NoConfig, Reason, Subject, invoking_user

app = typer.Typer()


@app.command()
def status(config: NoConfig = None, as_json: AsJson = False) -> None:
    """List what needs a person, and recent incidents."""
    from pawl.cli.bookkeeping import report
    from pawl.cli.stories import print_status
    from pawl.service import overview
    from pawl.service.views import StatusView

    report(lambda ledger: StatusView.of(overview.status(ledger)), print_status, as_json)


@app.command()
def show(
    subject: Subject,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as Markdown, for the post-mortem.")] = False,
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Tell an incident's whole story."""
    from pawl.cli.bookkeeping import report
    from pawl.cli.stories import print_story
    from pawl.service import overview
    from pawl.service.postmortem import postmortem
    from pawl.service.views import PostmortemView, StoryView

    if markdown:
        report(
            lambda ledger: PostmortemView(markdown=postmortem(ledger, subject)),
            lambda written: print(written.markdown, end=""),
            as_json,
        )
    else:
        report(lambda ledger: StoryView.of(overview.show(ledger, subject)), print_story, as_json)


@app.command()
def approve(subject: Subject, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Approve a proposal, and see it through."""
    from pawl.cli.asking import ask_until_settled
    from pawl.cli.progress import Progress
    from pawl.cli.reporting import finish
    from pawl.service import repairing
    from pawl.service.options import Options

    with Progress() as progress:
        options = Options(config, context, progress)
        report = ask_until_settled(options, repairing.approve(options, subject, invoking_user()))
    finish(report, as_json)


@app.command()
def reject(
    subject: Subject, reason: Reason = "", config: NoConfig = None, context: Context = None, as_json: AsJson = False
) -> None:
    """Reject a proposal. It is not made again for that incident."""
    from pawl.cli.reporting import finish
    from pawl.service import repairing

    finish(repairing.reject(subject, invoking_user(), reason), as_json)


@app.command()
def undo(subject: Subject, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Revert a change that was kept, or retry an undo that failed."""
    from pawl.cli.settlements import report_settlement
    from pawl.service import settling

    report_settlement(lambda options: settling.undo(options, subject, invoking_user()), config, context, as_json)


@app.command()
def recover(config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Undo what a dead process left open."""
    from pawl.cli.settlements import report_settlement
    from pawl.service import settling

    report_settlement(settling.recover, config, context, as_json)


@app.command()
def stop(
    reason: Reason = "the red button", config: Config = None, context: Context = None, as_json: AsJson = False
) -> None:
    """Halt every writer, and undo what is open."""
    from pawl.cli.settlements import report_settlement
    from pawl.service import settling

    report_settlement(lambda options: settling.stop(options, invoking_user(), reason), config, context, as_json)


@app.command()
def resume(
    cluster: Cluster = None,
    all_clusters: AllClusters = False,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Allow writes again: lift the red button, and this cluster's halts."""
    named = named_cluster(cluster, all_clusters)
    from pawl.cli.bookkeeping import confirm
    from pawl.ledger.halts import EVERYWHERE
    from pawl.ledger.ledger import Ledger
    from pawl.service import handing_over
    from pawl.service.options import Options
    from pawl.service.sites import cluster_meant
    from pawl.service.views import ResumeView

    def lift(ledger: Ledger) -> ResumeView:
        # Where only the red button is in force, it makes no difference which cluster is meant.
        matters = named or any(halt.cluster != EVERYWHERE for halt in ledger.halts.all())
        meant = cluster_meant(Options(config, context), ledger, named) if matters else ""
        lifted = handing_over.resume(ledger, meant, invoking_user())
        return ResumeView.of(lifted, ledger.halts.all())

    def sentences(done: ResumeView) -> str:
        others = sorted({halt.cluster for halt in done.remaining})
        here = " here" if others else ""
        first = f"Writes are allowed again{here}." if done.lifted else f"Writes were not stopped{here}."
        return "\n".join([first, *(f"They stay stopped in {c}, until `pawl resume --cluster {c}`." for c in others)])

    confirm(lift, sentences, as_json)
