"""The commands that set Pawl up: `init`, `doctor`, `schema` and `completion`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pawl.cli.flags import AsJson, Config, Context, NoConfig
from pawl.domain.errors import UsageError

app = typer.Typer()

Namespaces = Annotated[
    list[str] | None, typer.Option("--namespace", "-n", metavar="NS", help="Only this namespace. May be repeated.")
]


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


@app.command()
def init(
    output: Annotated[
        Path, typer.Option("--output", "-o", "--config", metavar="FILE", help="Where to write, or - to print.")
    ] = Path("pawl.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    namespaces: Namespaces = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A URL, or NAMESPACE/NAME:PORT. Default: look for it.")
    ] = None,
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Holds a bearer token for the URL.")] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The CA of the URL's certificate.")] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as a tenant's.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Marks this cluster's series, such as cluster=prod.")
    ] = None,
    no_prometheus: Annotated[bool, typer.Option("--no-prometheus", help="Do not look for one.")] = False,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Draft a configuration, with checks, and SLOs from the metrics that exist."""
    if (prometheus or label) and no_prometheus:
        raise UsageError(f"give either {'--prometheus' if prometheus else '--label'} or --no-prometheus")
    from pawl.cli.setup_output import print_draft, print_draft_json
    from pawl.config.files import expand_user
    from pawl.service.init import draft as drafting

    path = None if output == Path("-") else expand_user(output).absolute()
    given = drafting.endpoint_from(prometheus, token_file, ca_file, header or [])
    if path and not force:
        drafting.refuse_to_overwrite(path)
    made = drafting.draft(context, namespaces or [], given, search=not no_prometheus, labels=label or [])
    if path:
        drafting.save(made, path, replace=force)
    if as_json:
        print_draft_json(made, path)
    elif path:
        print_draft(made, path, context)
    else:
        print(made.text, end="")


@app.command()
def doctor(
    namespaces: Namespaces = None, config: Config = None, context: Context = None, as_json: AsJson = False
) -> None:
    """Check everything that Pawl depends on, and say how to fix it. Changes nothing."""
    from pawl.cli.setup_output import print_check, print_checks_json, print_counts
    from pawl.interfaces.doctor import INTERFACE_CHECKS
    from pawl.service.doctor.checklist import exit_code, run_checks
    from pawl.service.options import Options

    checks = []
    for check in run_checks(Options(config, context), namespaces or [], INTERFACE_CHECKS):
        checks.append(check)
        if not as_json:
            print_check(check)
    (print_checks_json if as_json else print_counts)(checks)
    raise typer.Exit(exit_code(checks))


@app.command()
def schema(config: NoConfig = None, as_json: AsJson = False) -> None:
    """Print the configuration's JSON Schema."""
    from pawl.cli.terminal import print_json
    from pawl.config.loader import json_schema

    print_json(json_schema())


@app.command()
def completion(shell: Shell, config: NoConfig = None) -> None:
    """Print a shell's completion script. For bash: eval "$(pawl completion bash)"."""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="pawl", complete_var="_PAWL_COMPLETE", shell=shell))
