"""The commands that fork a run, and pause or step one."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from pawl.cli.flags import Allow, AsJson, Config, Context, NoConfig, Reason, Subject, Yes, approver_for, invoking_user
from pawl.domain.errors import UsageError

if TYPE_CHECKING:
    from pawl.domain.reports import Report
    from pawl.orchestrator.session import Approver
    from pawl.service.options import Options
    from pawl.service.steering.receipts import Receipt
    from pawl.service.steering.workbench import ForkContext

app = typer.Typer()
branch = typer.Typer(help="Look at branches, and clear what keeps one from starting.", no_args_is_help=True)
Branch = Annotated[str, typer.Argument(metavar="BRANCH")]


@app.command()
def checkpoints(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """List an incident's run node by node, with the checkpoints to fork from."""
    from pawl.cli.bookkeeping import report
    from pawl.cli.receipts import print_run
    from pawl.service.steering.documents import run_document

    report(lambda ledger: run_document(ledger, subject), print_run, as_json)


@app.command()
def fork(
    subject: Annotated[str, typer.Argument(metavar="INCIDENT")],
    checkpoint: Annotated[str | None, typer.Option(metavar="ID", help="Default: before the latest diagnosis.")] = None,
    hint: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Objects, field=value, or words for a model.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND/NAME", help="Blame and change nothing else. `all` lifts the limit."),
    ] = None,
    cause: Annotated[str | None, typer.Option(metavar="KIND/NAME", help="In place of the diagnosis.")] = None,
    plan: Annotated[
        list[str] | None, typer.Option(metavar="'ACTION KIND/NAME KEY=VALUE'", help="A step of a plan to try first.")
    ] = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Send this as the model's next message.")] = None,
    reply: Annotated[str | None, typer.Option(metavar="TEXT", help="Take this as the model's next reply.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Another model of the same endpoint.")] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(metavar="TASK=FILE", help="For detection, diagnosis or mitigation.")
    ] = None,
    max_attempts: Annotated[int | None, typer.Option(metavar="N", help="Attempts that may be undone.")] = None,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Make a branch of an investigation, without running it, and print its receipt."""
    from pawl.service.steering import forking
    from pawl.service.steering.edits import ForkAuthor, ForkEdit

    edit = ForkEdit.of(
        hint=hint,
        only=[] if only == ["all"] else only,
        cause=cause,
        plan=plan,
        message=message,
        reply=reply,
        model=model,
        prompts=prompt and dict(map(_prompt, prompt)),
        max_attempts=max_attempts,
    )
    author = ForkAuthor(invoking_user())
    _show(lambda ctx: forking.fork(ctx, subject, checkpoint, edit, author), subject, config, context, as_json)


def run_branch(
    subject: str,
    namespace: str | None,
    approver: "Approver | None",
    config: Path | None,
    context: str | None,
    as_json: bool,
) -> NoReturn:
    from pawl.interfaces.slack.inquiry import slack_inquiry
    from pawl.service.steering.at_the_terminal import run_branch_here

    def use_case(options: "Options") -> "Report":
        return run_branch_here(options, subject, slack_inquiry, invoking_user(), approver, namespace)

    _drive(use_case, config, context, as_json)


@app.command()
def pause(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Hold a run before its next node, for an hour at most. An open transaction is seen through first."""
    from pawl.cli.bookkeeping import confirm
    from pawl.cli.tables import short_time
    from pawl.service.steering import driving

    confirm(
        lambda ledger: driving.pause(ledger, subject, invoking_user()).model_dump(mode="json"),
        lambda done: f"{done['incident']} is paused until {short_time(done['until'])}, or until `pawl continue`.",
        as_json,
    )


@app.command()
def step(
    subject: Subject,
    yes: Yes = False,
    allow: Allow = "routine",
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Run one node, and pause. A transaction is one step."""
    from pawl.interfaces.slack.inquiry import slack_inquiry
    from pawl.service.steering.at_the_terminal import step_here

    approver = approver_for(yes, allow)
    _drive(lambda o: step_here(o, subject, slack_inquiry, invoking_user(), approver), config, context, as_json)


@app.command("continue")
def carry_on(
    subject: Subject,
    yes: Yes = False,
    allow: Allow = "routine",
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """End a pause, and see the run through."""
    from pawl.interfaces.slack.inquiry import slack_inquiry
    from pawl.service.steering.at_the_terminal import continue_here

    approver = approver_for(yes, allow)
    _drive(
        lambda o: continue_here(o, subject, slack_inquiry, invoking_user(), approver),
        config,
        context,
        as_json,
    )


@branch.command("list")
def list_branches(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Show an incident and its branches as a tree."""
    from pawl.cli.bookkeeping import report
    from pawl.cli.receipts import print_tree
    from pawl.service.steering.documents import tree_document

    report(lambda ledger: tree_document(ledger, subject), print_tree, as_json)


@branch.command()
def compare(left: Subject, right: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Set two investigations side by side, and mark where they first differ."""
    from pawl.cli.bookkeeping import report
    from pawl.cli.receipts import print_comparison
    from pawl.service.steering import paths
    from pawl.service.steering.documents import comparison_document

    report(lambda ledger: comparison_document(paths.compare(ledger, left, right)), print_comparison, as_json)


@branch.command()
def receipt(subject: Branch, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Print a branch's receipt, as it stands now."""
    from pawl.service.steering.receipts import receipt_of

    _show(lambda ctx: receipt_of(ctx, subject), subject, config, context, as_json)


@branch.command()
def reconcile(
    subject: Branch,
    effect: Annotated[str, typer.Argument(metavar="EFFECT", help="An id from the receipt.")],
    reverted: Annotated[bool, typer.Option("--reverted", help="It is gone. By default, it remains.")] = False,
    reason: Reason = "",
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Say that you have checked a pending or irreversible effect, and that the branch may go on."""
    from pawl.service.steering import forking

    user = invoking_user()
    _show(
        lambda ctx: forking.reconcile(ctx, subject, effect, reverted, user, reason), subject, config, context, as_json
    )


@branch.command()
def authorise(subject: Branch, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Allow an edit that widens the target, scope or budget."""
    from pawl.service.steering import forking

    _show(lambda ctx: forking.authorise(ctx, subject, invoking_user()), subject, config, context, as_json)


@branch.command()
def pin(subject: Branch, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Record that this configuration differs from the checkpoint's on purpose."""
    from pawl.service.steering import forking

    _show(lambda ctx: forking.pin(ctx, subject, invoking_user()), subject, config, context, as_json)


def _show(
    use_case: Callable[["ForkContext"], "Receipt"],
    subject: str,
    config: Path | None,
    context: str | None,
    as_json: bool,
) -> NoReturn:
    from pawl.cli.progress import Progress
    from pawl.cli.receipts import finish_with_receipt
    from pawl.interfaces.slack.inquiry import slack_inquiry
    from pawl.service.options import Options
    from pawl.service.steering.workbench import open_fork_context

    with Progress() as progress, open_fork_context(Options(config, context, progress), subject, slack_inquiry) as ctx:
        found = use_case(ctx)
    finish_with_receipt(found, as_json)


def _drive(
    use_case: Callable[["Options"], "Report"], config: Path | None, context: str | None, as_json: bool
) -> NoReturn:
    from pawl.cli.asking import ask_until_settled
    from pawl.cli.progress import Progress
    from pawl.cli.reporting import finish
    from pawl.service.options import Options

    with Progress() as progress:
        options = Options(config, context, progress)
        report = ask_until_settled(options, use_case(options))
    finish(report, as_json)


def _prompt(setting: str) -> tuple[str, str]:
    from pawl.config.files import expanded
    from pawl.service.steering.edits import LONGEST_MESSAGE

    task, equals, path = setting.partition("=")
    if not equals:
        raise UsageError(f"--prompt takes TASK=FILE, not {setting[:80]!r}")
    try:
        with expanded(path).open(encoding="utf-8-sig") as file:
            return task, file.read(2 * LONGEST_MESSAGE)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from error
