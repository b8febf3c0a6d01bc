"""The commands that set Pawl up: `init`, `doctor`, `schema`, `completion` and `version`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, Config, Context, NoConfig, namespace_option
from pawl.cli.invocation import invocation
from pawl.domain.errors import UsageError

app = Commands()

Namespaces = Annotated[list[str] | None, namespace_option("Only this namespace. May be repeated. Default: all.")]
FORMATS = ("json", "yaml")


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


@app.command()
def init(
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            "--output",
            "-o",
            "--config",
            metavar="FILE",
            help="Where to write, or - to print. Default: pawl.yaml. Or a format: json or yaml.",
        ),
    ] = None,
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
    """Draft a configuration for this cluster. It has checks, and SLOs from the metrics that exist."""
    if (prometheus or label) and no_prometheus:
        raise UsageError(f"give either {'--prometheus' if prometheus else '--label'} or --no-prometheus")
    from pawl.cli.progress import Progress
    from pawl.cli.setup_output import print_draft, print_draft_json
    from pawl.config.files import expand_user
    from pawl.config.trust import NAME
    from pawl.service.init import draft as drafting
    from pawl.service.options import trusted_files

    formats, files = ([each for each in outputs or [] if (each in FORMATS) is wanted] for wanted in (True, False))
    as_json, output = invocation.choose_format(formats[-1] if formats else None, as_json), (files or [NAME])[-1]
    path = None if output == "-" else expand_user(output).absolute()
    given = drafting.endpoint_from(prometheus, token_file, ca_file, header or [])
    if path and not force:
        drafting.refuse_to_overwrite(path)
    with Progress("looking at the cluster and its metrics"):
        made = drafting.draft(context, namespaces or [], given, search=not no_prometheus, labels=label or [])
    if path:
        drafting.save(made, path, replace=force)
    if path and path.name == NAME:
        try:
            trusted_files().add(path, made.text)
        except UsageError as error:
            made.notes.append(f"name the file with --config, since Pawl {error}")
    if as_json:
        print_draft_json(made, path)
    elif path:
        print_draft(made, path)
    else:
        print(made.text, end="")


@app.command()
def doctor(
    namespaces: Namespaces = None, config: Config = None, context: Context = None, as_json: AsJson = False
) -> None:
    """Check everything that Pawl depends on. It says how to fix what is wrong, and changes nothing."""
    from pawl.cli.options import options_of
    from pawl.cli.progress import Progress
    from pawl.cli.setup_output import print_check, print_checks_json, print_counts
    from pawl.interfaces.doctor import INTERFACE_CHECKS
    from pawl.service.doctor.checklist import exit_code, run_checks

    checks = []
    with Progress("checking") as progress:
        for check in run_checks(options_of(config, context), namespaces or [], INTERFACE_CHECKS):
            checks.append(check)
            if not as_json:
                with progress.paused():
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


@app.command()
def version(config: NoConfig = None, as_json: AsJson = False) -> None:
    """Print Pawl's version."""
    from importlib import metadata

    if as_json:
        from pawl.cli.terminal import print_json

        print_json({"version": metadata.version("pawl-sre")})
    else:
        print(f"pawl {metadata.version('pawl-sre')}")
