"""The commands for calibration, autonomy and circuit breakers."""

from enum import StrEnum
from typing import Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, Config, Context, NoConfig, Reason, invoking_user, namespace_option, only_namespace

app = Commands()
breakers = Commands()
autonomy = Commands()

Action = Annotated[str, typer.Argument(metavar="ACTION", help="One of `pawl actions`.")]
Namespace = Annotated[list[str], namespace_option("The namespace. It has no default.")]


class RightOrWrong(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"


@app.command()
def mark(
    subject: Annotated[str, typer.Argument(metavar="ID", help="An incident, or one of its diagnoses.")],
    word: Annotated[RightOrWrong, typer.Argument(metavar="right|wrong", case_sensitive=False)],
    cause: Annotated[str | None, typer.Option(metavar="KIND/NAME", help="What was really at fault.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What was wrong with it.")] = "",
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a diagnosis was right. Pawl remembers it."""
    from pawl.cli.ledger_commands import confirm
    from pawl.service import governance

    confirm(
        lambda ledger: governance.mark(ledger, subject, word is RightOrWrong.RIGHT, invoking_user(), cause, note),
        lambda marked: f"Marked {word}: {marked.summary}",
        as_json,
    )


@app.command()
def calibration(config: NoConfig = None, as_json: AsJson = False) -> None:
    """Show how often diagnoses were right. Beside it is how sure they were."""
    from pawl.cli.governance_output import print_calibration
    from pawl.cli.ledger_commands import report
    from pawl.service import governance

    report(governance.calibration, print_calibration, as_json)


@breakers.callback(invoke_without_command=True)
def list_breakers(invoked: typer.Context, config: NoConfig = None, as_json: AsJson = False) -> None:
    """List the open breakers, with their history."""
    if invoked.invoked_subcommand is None:
        from pawl.cli.governance_output import print_breakers
        from pawl.cli.ledger_commands import report
        from pawl.service import governance

        report(governance.open_breakers, print_breakers, as_json)


@breakers.command()
def reset(
    breaker: Annotated[str, typer.Argument(metavar="ID", help="One of `pawl breakers`.")],
    reason: Reason = "",
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Close a breaker, and start its counts afresh."""
    from pawl.cli.ledger_commands import confirm
    from pawl.service import governance

    confirm(
        lambda ledger: governance.reset_breaker(ledger, breaker, invoking_user(), reason),
        lambda done: f"Pawl may change {done.target} in {done.namespace} again.",
        as_json,
    )


@autonomy.callback(invoke_without_command=True)
def list_autonomy(invoked: typer.Context, config: Config = None, as_json: AsJson = False) -> None:
    """Show what may run without approval. Each action has its track record."""
    if invoked.invoked_subcommand is None:
        from pawl.cli.governance_output import print_autonomy
        from pawl.cli.ledger_commands import report
        from pawl.cli.options import options_of
        from pawl.service import governance

        rules = options_of(config).load_config().autonomy
        report(lambda ledger: governance.autonomy(ledger, rules), print_autonomy, as_json)


@autonomy.command()
def grant(
    action: Action,
    namespaces: Namespace,
    reason: Reason,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Let the service take this action here without approval, until it does harm."""
    from pawl.cli.ledger_commands import confirm
    from pawl.cli.options import options_of
    from pawl.service import governance
    from pawl.service.connections import clients_for, cluster_of

    options, namespace = options_of(config, context), only_namespace(namespaces) or ""
    rules, scope = options.load_config().autonomy, governance.autonomy_scope(cluster_of(options), namespace, action)
    confirm(
        lambda ledger: governance.grant(ledger, rules, scope, invoking_user(), reason, lambda: clients_for(context)[0]),
        lambda _: f"The service may now take {action} in {namespace} without approval, in cluster {scope.cluster}.",
        as_json,
    )


@autonomy.command()
def revoke(
    action: Action,
    namespaces: Namespace,
    reason: Reason = "",
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Take away what was granted or earned. The track record starts afresh."""
    from pawl.cli.ledger_commands import confirm
    from pawl.cli.options import options_of
    from pawl.service import governance
    from pawl.service.connections import cluster_of

    options, namespace = options_of(config, context), only_namespace(namespaces) or ""
    rules, scope = options.load_config().autonomy, governance.autonomy_scope(cluster_of(options), namespace, action)
    confirm(
        lambda ledger: governance.revoke(ledger, rules, scope, invoking_user(), reason),
        lambda _: f"{action} needs approval in {namespace} again, in cluster {scope.cluster}.",
        as_json,
    )
