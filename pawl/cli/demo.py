"""`pawl demo`."""

from typing import Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, NoConfig, namespace_option, only_namespace
from pawl.domain.errors import UsageError

app = Commands(any_context=False)


@app.command()
def demo(
    fault: Annotated[
        str, typer.Option(metavar="NAME", help="target-port, scaled-to-zero, bad-image or config-flag.")
    ] = "target-port",
    serve: Annotated[
        bool, typer.Option("--serve", help="Open the console on the incident, for you to approve.")
    ] = False,
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65_535, help="With --serve. Default: a free one.")] = 0,
    gitops: Annotated[
        bool, typer.Option("--gitops", help="Deploy it from Gitea, and repair it by a pull request.")
    ] = False,
    namespaces: Annotated[list[str] | None, namespace_option("In the lab. Default: shop.")] = None,
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Start the lab, break its shop, and watch the repair."""
    namespace = "shop" if namespaces is None else only_namespace(namespaces) or ""
    if port and not serve:
        raise UsageError("--port goes with --serve")
    if serve and gitops:
        raise UsageError("give either --serve or --gitops")
    if gitops:
        from pawl.cli.demo_gitops import run_gitops_demo

        run_gitops_demo(fault, namespace, as_json)
    elif serve:
        from pawl.cli.demo_script import serve_demo

        serve_demo(fault, namespace, port, as_json)
    else:
        from pawl.cli.demo_script import run_demo

        run_demo(fault, namespace, as_json)
