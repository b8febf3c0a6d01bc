"""The commands that fork, pause and step a run, and how they print receipts, runs, trees and comparisons."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import Allow, AsJson, Config, Context, NoConfig, Reason, Subject, Yes, approver_for, invoking_user
from pawl.domain.errors import UsageError

if TYPE_CHECKING:
    from pawl.domain.forks import SideEffect
    from pawl.domain.reports import Report
    from pawl.orchestrator.session import Approver
    from pawl.service.forks.context import ForkContext
    from pawl.service.forks.receipts import ForkReceipt
    from pawl.service.forks.views import ComparisonView, ReceiptView, RunView, StepView, TreeView
    from pawl.service.options import Options

app = Commands()
branch = Commands(help="Look at branches, and clear what keeps one from starting.", no_args_is_help=True)
Branch = Annotated[str, typer.Argument(metavar="BRANCH")]

GATE_STYLES = {True: "", False: "bold red", None: "dim"}
NEXT_STEPS = {
    "invalid_lineage": "`pawl checkpoints {parent}` lists the checkpoints.",
    "restore_uncertain": "Fork from another checkpoint, or have Pawl look again.",
    "effects_unreconciled": "Check each pending or irreversible one, then run `pawl branch reconcile {branch} EFFECT`.",
    "needs_approval": "An approver can run `pawl branch authorise {branch}`.",
    "config_unpinned": "To accept the new configuration, run `pawl branch pin {branch}`.",
    "resume_ready": "Nothing is verified yet. Run `pawl run --branch {branch}` or `pawl step {branch}`.",
}
"""The next step for each ReceiptState, which is not imported here because pydantic would slow `--help` down."""


@app.command()
def checkpoints(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """List an incident's run step by step. Each step has a checkpoint to fork from."""
    from pawl.cli.ledger_commands import report
    from pawl.service.forks.views import RunView

    report(lambda ledger: RunView.read(ledger, subject), _print_run, as_json)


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
    """Make a branch of an investigation. It prints the receipt, and does not run the branch."""
    from pawl.service.forks import branches
    from pawl.service.forks.edits import ForkAuthor, ForkEdit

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
    _show(lambda ctx: branches.fork(ctx, subject, checkpoint, edit, author), subject, config, context, as_json)


def run_branch(
    subject: str,
    namespace: str | None,
    approver: "Approver | None",
    config: Path | None,
    context: str | None,
    as_json: bool,
) -> NoReturn:
    from pawl.interfaces.slack.delivery_check import slack_delivery_check
    from pawl.service.forks.runs import run_branch_here

    def use_case(options: "Options") -> "Report":
        return run_branch_here(options, subject, slack_delivery_check, invoking_user(), approver, namespace)

    _drive(use_case, config, context, as_json)


@app.command()
def pause(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Hold a run before its next step, for an hour at most. A change in progress is finished first."""
    from pawl.cli.ledger_commands import confirm
    from pawl.cli.terminal import short_time
    from pawl.service.forks import runs

    confirm(
        lambda ledger: runs.pause(ledger, subject, invoking_user()),
        lambda done: f"{done.incident} is paused until {short_time(done.until)}, or until `pawl continue`.",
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
    """Run one step, and pause. Applying, measuring and undoing a change are one step."""
    from pawl.interfaces.slack.delivery_check import slack_delivery_check
    from pawl.service.forks.runs import step_here

    approver = approver_for(yes, allow)
    _drive(lambda o: step_here(o, subject, slack_delivery_check, invoking_user(), approver), config, context, as_json)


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
    from pawl.interfaces.slack.delivery_check import slack_delivery_check
    from pawl.service.forks.runs import continue_here

    approver = approver_for(yes, allow)
    _drive(
        lambda o: continue_here(o, subject, slack_delivery_check, invoking_user(), approver),
        config,
        context,
        as_json,
    )


@branch.command("list")
def list_branches(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Show an incident and its branches as a tree."""
    from pawl.cli.ledger_commands import report
    from pawl.service.forks.views import TreeView

    report(lambda ledger: TreeView.read(ledger, subject), _print_tree, as_json)


@branch.command()
def compare(left: Subject, right: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Set two investigations side by side, and mark where they first differ."""
    from pawl.cli.ledger_commands import report
    from pawl.service.forks import steps
    from pawl.service.forks.views import ComparisonView

    report(lambda ledger: ComparisonView.of(steps.compare(ledger, left, right)), _print_comparison, as_json)


@branch.command()
def receipt(subject: Branch, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Print a branch's receipt, as it stands now."""
    from pawl.service.forks.receipts import receipt_of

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
    from pawl.service.forks import branches

    user = invoking_user()
    _show(
        lambda ctx: branches.reconcile(ctx, subject, effect, reverted, user, reason), subject, config, context, as_json
    )


@branch.command()
def authorise(subject: Branch, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Allow an edit that names a new object, or gives Pawl more objects or attempts."""
    from pawl.service.forks import branches

    _show(lambda ctx: branches.authorise(ctx, subject, invoking_user()), subject, config, context, as_json)


@branch.command()
def pin(subject: Branch, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Accept a configuration that differs from the checkpoint's."""
    from pawl.service.forks import branches

    _show(lambda ctx: branches.pin(ctx, subject, invoking_user()), subject, config, context, as_json)


@branch.command()
def discard(subject: Branch, config: NoConfig = None, as_json: AsJson = False) -> None:
    """End a branch for good, and withdraw its proposal. A change that it kept stays."""
    from pawl.cli.ledger_commands import confirm
    from pawl.service.forks import runs
    from pawl.service.views import IncidentView

    confirm(
        lambda ledger: IncidentView.of(runs.discard(ledger, subject, invoking_user())),
        lambda discarded: f"Discarded {discarded.id}.",
        as_json,
    )


def _show(
    use_case: Callable[["ForkContext"], "ForkReceipt"],
    subject: str,
    config: Path | None,
    context: str | None,
    as_json: bool,
) -> NoReturn:
    from pawl.cli.options import with_progress
    from pawl.interfaces.slack.delivery_check import slack_delivery_check
    from pawl.service.forks.context import open_fork_context

    with (
        with_progress(config, context) as options,
        open_fork_context(options, subject, slack_delivery_check) as ctx,
    ):
        found = use_case(ctx)
    _finish_with_receipt(found, as_json)


def _drive(
    use_case: Callable[["Options"], "Report"], config: Path | None, context: str | None, as_json: bool
) -> NoReturn:
    from pawl.cli.approval_prompt import prompt_for_approvals
    from pawl.cli.options import with_progress
    from pawl.cli.repair_output import finish

    with with_progress(config, context) as options:
        report = prompt_for_approvals(options, use_case(options))
    finish(report, as_json)


def _prompt(setting: str) -> tuple[str, str]:
    from pawl.config.files import expand_user
    from pawl.service.forks.edits import LONGEST_MESSAGE

    task, equals, path = setting.partition("=")
    if not equals:
        raise UsageError(f"--prompt takes TASK=FILE, not {setting[:80]!r}")
    try:
        with expand_user(path).open(encoding="utf-8-sig") as file:
            return task, file.read(2 * LONGEST_MESSAGE)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def _finish_with_receipt(receipt: "ForkReceipt", as_json: bool) -> NoReturn:
    from pawl.cli.terminal import err, plain, print_json
    from pawl.domain.forks import ReceiptState
    from pawl.service.forks.views import ReceiptView

    (print_json if as_json else _print_receipt)(ReceiptView.of(receipt))
    for note in receipt.notes:
        err.print(plain(note, "yellow"))
    passes = receipt.state in (ReceiptState.RESUME_READY, ReceiptState.VERIFIED)
    raise typer.Exit(0 if passes else 3 if receipt.branch else 2)


def _print_receipt(receipt: "ReceiptView") -> None:
    from pawl.cli.terminal import out, plain, print_table, state

    if receipt.edit:
        edited = ", ".join(receipt.edit.classes) or "unchanged"
        out.print(plain(receipt.branch, "bold") + plain(f" forks {receipt.parent} at {receipt.checkpoint}: {edited}"))
    print_table(
        "Gates", [(f"{g.number} {g.question}", plain(g.answer, GATE_STYLES[g.holds]), g.detail) for g in receipt.gates]
    )
    print_table(
        "Writes and messages since the checkpoint",
        [(e.id, e.kind, e.transaction or "", e.state, _why(e)) for e in receipt.effects],
    )
    out.print(plain("\n") + state(receipt.state) + plain(f": {receipt.state.meaning}"))
    if receipt.branch and receipt.fidelity.level != "full":
        out.print(plain(f"Note: {receipt.fidelity.detail}.", "yellow"))
    if receipt.started:
        out.print(plain(f"The branch is {receipt.outcome}: `pawl show {receipt.branch}` tells its story."))
    elif advice := NEXT_STEPS.get(receipt.state):
        out.print(plain(advice.format(parent=receipt.parent, branch=receipt.branch)))


def _print_run(run: "RunView") -> None:
    from pawl.cli.terminal import out, plain, print_table, short_time

    rows = [
        (
            each.id,
            short_time(each.at),
            f"after {each.node}" if each.node else "at the start",
            f"before {each.next}" if each.next else "at the end",
            _cost(each),
            each.gist[:100],
        )
        for each in run.items
    ]
    print_table(f"Checkpoints of {run.incident}", rows)
    if run.pause:
        out.print(plain(f"\nPaused by {run.pause.actor} until {short_time(run.pause.until)}."))


def _print_tree(tree: "TreeView") -> None:
    from pawl.cli.terminal import plain, print_table, state

    rows = [
        (
            f"{'  ' * (each.depth - 1)}└ {each.id}" if each.depth else each.id,
            state(each.outcome)
            if each.outcome and not each.discarded_by
            else plain("discarded" if each.discarded_by else "not started", "dim"),
            state(each.state) if each.state else "",
            f"{each.name}, by {each.made_by}" if each.parent else "",
        )
        for each in tree.items
    ]
    print_table("Branches", rows)


def _print_comparison(comparison: "ComparisonView") -> None:
    from pawl.cli.terminal import out, plain, print_table

    first = comparison.first_difference
    rows = [
        (plain(">" if n == first else "", "bold yellow"), plain(_cell(row.left)), plain(_cell(row.right)))
        for n, row in enumerate(comparison.rows)
    ]
    heading = [plain(f"{side} ({comparison.names[side]})", "bold") for side in (comparison.left, comparison.right)]
    print_table("Step by step", [("", *heading), *rows])
    out.print("\nThey do not differ." if first is None else "\n> marks where they first differ.")


def _why(effect: "SideEffect") -> str:
    return f"checked by {effect.decided_by}: {effect.detail}" if effect.decided_by else effect.detail


def _cost(step: "StepView") -> str:
    seconds = f"{step.seconds:.1f} s" if step.seconds else ""
    tokens = f"{step.tokens:,} tokens" if step.tokens else ""
    return ", ".join(filter(None, [seconds, tokens]))


def _cell(step: "StepView | None") -> str:
    return f"{step.node}: {step.gist}"[:60] if step else ""
