"""The commands that diagnose a cluster and change it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pawl.cli import forks
from pawl.cli.commands import Commands
from pawl.cli.flags import (
    AllNamespaces,
    Allow,
    AsJson,
    Config,
    Context,
    DryRun,
    Namespace,
    Namespaces,
    Objects,
    Selector,
    Subject,
    Yes,
    approver_for,
    only_namespace,
    seconds_of,
    targets_of,
)
from pawl.cli.invocation import invocation
from pawl.domain.errors import UsageError

if TYPE_CHECKING:
    from pawl.domain.reports import Report
    from pawl.service.selection import Targets

app = Commands()
Ask = Annotated[str | None, typer.Option(metavar="TEXT", help="What is wrong, in your own words.")]


@app.command()
def diagnose(
    objects: Objects = None,
    namespaces: Namespaces = None,
    everywhere: AllNamespaces = False,
    selectors: Selector = None,
    ask: Ask = None,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Say what is wrong, and why. Never writes."""
    # Nearly all that is read of one namespace is in use until the end, so a search for garbage finds none.
    with nullcontext() if everywhere else _without_garbage_collection():
        targets = targets_of(context, namespaces, everywhere, objects, selectors)
        from pawl.cli.options import with_progress
        from pawl.cli.repair_output import finish
        from pawl.service import diagnosis

        with with_progress(config, context, "examining the cluster") as options:
            report = diagnosis.diagnose(options, targets, ask)
        where = next((report.namespace or cause.namespace for cause in report.causes[:1] if cause.repairs), "")
        finish(report, as_json, _how_to_repair(targets, where) if where else "")


def _how_to_repair(targets: "Targets", *namespaces: str) -> str:
    narrowing = [*targets.words, *(["-l", targets.selector] if targets.selector else [])]
    command = invocation.command("run", *narrowing, *(word for name in namespaces for word in ("-n", name)))
    return f"Run `{command}`. It shows the repair, and asks before it changes anything."


@app.command()
def ask(
    subject: Subject,
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Ask a model about an incident. It answers from the evidence, and never writes."""
    from pawl.cli.options import with_progress
    from pawl.cli.repair_output import print_answer
    from pawl.cli.terminal import print_json
    from pawl.service.questions import answer_from_the_command_line

    with with_progress(config, context, "waiting for the model") as options:
        answer = answer_from_the_command_line(options, subject, question)
    (print_json if as_json else print_answer)(answer)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Or the next allocation would start a search of it all.
        gc.enable()


@app.command()
def changes(
    objects: Objects = None,
    namespaces: Namespaces = None,
    everywhere: AllNamespaces = False,
    selectors: Selector = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="How far back, such as 30m. Default: 24h.")] = None,
    minutes: Annotated[int | None, typer.Option(metavar="N", min=1, help="The same as --since Nm.")] = None,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """List what changed, when and by whom. It shows when the symptoms began, and never writes."""
    if since is not None and minutes:
        raise UsageError("give either --since or --minutes")
    seconds = 60 * (minutes or 1440) if since is None else seconds_of("--since", since)
    targets = targets_of(context, namespaces, everywhere, objects, selectors)
    from pawl.cli.options import with_progress
    from pawl.cli.repair_output import print_timelines
    from pawl.service.timeline import changes

    with with_progress(config, context, "reading the cluster") as options:
        timelines = changes(options, targets, seconds)
    print_timelines(timelines, len(targets.namespaces) != 1, as_json)


@app.command()
def run(
    objects: Objects = None,
    namespaces: Namespaces = None,
    selectors: Selector = None,
    branch: Annotated[str | None, typer.Option(metavar="ID", help="Run this branch, made by `pawl fork`.")] = None,
    ask: Ask = None,
    yes: Yes = False,
    allow: Allow = "routine",
    dry_run: DryRun = False,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the exchanges with the model.")] = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Play them back in place of the model.")] = None,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Detect, diagnose, repair and verify, once."""
    approver = approver_for(yes, allow)
    if branch is not None:
        if ask or dry_run or record or replay or objects or selectors:
            raise UsageError("--branch goes with none of KIND/NAME, -l, --ask, --dry-run, --record and --replay")
        forks.run_branch(branch, only_namespace(namespaces), approver, config, context, as_json)
    with _without_garbage_collection():  # What is imported stays in use until the end.
        targets = targets_of(context, namespaces, False, objects, selectors)
        namespace, *others = targets.namespaces
        if others and targets.is_narrowed:
            raise UsageError("KIND/NAME and -l go with one namespace")
        from pawl.cli.approval_prompt import prompt_for_approvals
        from pawl.cli.options import with_progress
        from pawl.cli.repair_output import finish
        from pawl.service import repair
        from pawl.service.connections import clients_for
        from pawl.service.selection import select
        from pawl.service.several_namespaces import callers_first, run_in_each
        from pawl.tools.cassettes import open_cassette

    with with_progress(config, context) as options:
        options = replace(options, cassette=open_cassette(record, replay, namespace))
        selected = select(clients_for(context)[0], targets)[namespace] if targets.is_narrowed else []

        def run_in(name: str) -> "Report":
            words = ask if name == namespace else None
            if dry_run:
                return repair.dry_run(options, name, ask=words, selected=selected, beside=targets.namespaces)
            return prompt_for_approvals(options, repair.run(options, name, approver, words, selected))

        report = run_in_each(callers_first(options, targets.namespaces), run_in)
    would_propose = dry_run and not ask and repair.NOTHING_CHANGED in report.reason
    finish(report, as_json, _how_to_repair(targets, *targets.namespaces) if would_propose else "")


@app.command()
def act(
    action: Annotated[str, typer.Argument(metavar="ACTION", help="One of `pawl actions`.")],
    target: Annotated[str, typer.Argument(metavar="KIND/NAME")],
    namespaces: Namespace = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A parameter.")] = None,
    yes: Yes = False,
    allow: Allow = "routine",
    dry_run: DryRun = False,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Make one change of your own, and keep it only if it helps."""
    from pawl.service.connections import find_kind
    from pawl.service.manual_actions import manual_plan, parse_parameters

    only_namespace(namespaces)
    [namespace] = targets_of(context, namespaces).namespaces
    plan = manual_plan(
        action, target, namespace, parse_parameters(settings or []), lambda word: find_kind(context, word)
    )
    approver = approver_for(yes, allow)

    from pawl.cli.approval_prompt import prompt_for_approvals
    from pawl.cli.options import with_progress
    from pawl.cli.repair_output import finish
    from pawl.service import repair

    with with_progress(config, context) as options:
        if dry_run:
            report = repair.dry_run(options, namespace, plan)
        else:
            report = prompt_for_approvals(options, repair.act(options, namespace, plan, approver))
    finish(report, as_json)


@app.command()
def actions(config: Config = None, as_json: AsJson = False) -> None:
    """List what Pawl can do."""
    from pawl.cli.options import options_of
    from pawl.cli.terminal import print_actions, print_json
    from pawl.service.manual_actions import list_actions

    (print_json if as_json else print_actions)(list_actions(options_of(config)))
