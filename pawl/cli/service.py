"""`pawl serve`, the commands that steer it (`snooze`, `ack` and `look`), and `pawl mcp`."""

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
    describe_cluster,
    invoking_user,
    named_cluster,
    namespace_option,
    only_namespace,
    seconds_of,
)
from pawl.domain.errors import UsageError

app = Commands()


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(metavar="P", min=0, max=65_535, help="Default: 8080.")] = None,
    host: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Default: 127.0.0.1.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log every request and measurement.")] = False,
    config: Config = None,
    context: Context = None,
) -> None:
    """Take alerts, watch the cluster, and propose repairs."""
    from pawl.cli.options import options_of
    from pawl.interfaces import server

    server.serve(options_of(config, context), host, port, verbose)


@app.command()
def snooze(
    subject: Annotated[str | None, typer.Argument(metavar="[ID]", help="An incident.")] = None,
    namespaces: Annotated[list[str] | None, namespace_option("A whole namespace. It has no default.")] = None,
    span: Annotated[str | None, typer.Option("--for", metavar="TIME", help="Such as 30m or 2h. Default: 1h.")] = None,
    end: Annotated[bool, typer.Option("--end", help="Hand it back to Pawl now.")] = False,
    reason: Reason = "",
    cluster: Cluster = None,
    all_clusters: AllClusters = False,
    config: Config = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Take over an incident or a namespace. For a time, Pawl proposes and writes nothing there."""
    namespace = only_namespace(namespaces)
    if (subject is None) == (namespace is None):
        raise UsageError("give either an incident's id or -n NAMESPACE")
    if end and span:
        raise UsageError("give either --for or --end")
    named = named_cluster(cluster, all_clusters)
    if named and subject:
        raise UsageError("an incident has its own cluster: --cluster and --all-clusters go with -n")
    from pawl.cli.ledger_commands import confirm
    from pawl.cli.options import options_of
    from pawl.cli.terminal import err, plain, short_time
    from pawl.ledger.holds import Snooze
    from pawl.ledger.ledger import Ledger
    from pawl.service import oncall
    from pawl.service.connections import cluster_and_client, resolve_cluster

    options = options_of(config, context)
    seconds = options.load_config().service.take_over_for if span is None else seconds_of("--for", span)

    def hand_over(ledger: Ledger) -> Snooze:
        scope = (
            oncall.namespace_scope(resolve_cluster(options, ledger, named), namespace or "")
            if subject is None
            else oncall.incident_scope(ledger, subject)
        )
        if end:
            return oncall.end_snooze(ledger, scope, invoking_user())
        if not oncall.check_namespace(ledger, scope, lambda: cluster_and_client(options)):
            err.print(plain(f"Check the name: Pawl has never seen {scope.namespace}, and cannot ask its cluster."))
        return oncall.snooze(ledger, scope, seconds, invoking_user(), reason)

    def sentence(done: Snooze) -> str:
        where = done.incident or f"namespace {done.namespace} of {describe_cluster(done.cluster)}"
        return (
            f"Pawl is on call for {where} again."
            if end
            else f"Pawl keeps out of {where} until {short_time(done.until)}."
        )

    confirm(hand_over, sentence, as_json)


@app.command()
def ack(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Say that you have seen an incident. Its notice stops repeating."""
    from pawl.cli.ledger_commands import confirm
    from pawl.service import oncall
    from pawl.service.views import ItemList, all_redacted

    confirm(
        lambda ledger: ItemList(items=all_redacted(oncall.acknowledge(ledger, subject, invoking_user()))),
        lambda done: "Acknowledged." if done.items else "It was not calling for anyone.",
        as_json,
    )


@app.command()
def look(subject: Subject, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Have the service investigate an incident afresh. Use it after its proposal has expired."""
    from pawl.cli.ledger_commands import confirm
    from pawl.cli.terminal import err, plain
    from pawl.ledger.ledger import Ledger
    from pawl.service import oncall
    from pawl.service.views import IncidentView

    def ask(ledger: Ledger) -> IncidentView:
        incident = oncall.investigate_again(ledger, subject, invoking_user())
        if not ledger.jobs.is_served(incident.cluster):
            err.print(plain("No service is running, so nothing happens until `pawl serve` starts.", "yellow"))
        return IncidentView.of(incident)

    confirm(ask, lambda incident: f"The service will look at {incident.namespace} again: see `pawl status`.", as_json)


@app.command()
def mcp(config: Config = None, context: Context = None) -> None:
    """Serve other agents over MCP. On standard input and output, they can read and propose, and cannot approve."""
    from pawl.cli.options import options_of
    from pawl.interfaces.mcp import serve

    serve(options_of(config, context))
